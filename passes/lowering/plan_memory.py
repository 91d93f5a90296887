"""Gives each kernel's result a slot of one arena, and reuses a slot once its value is dead.

`graph.slots` on the function lists the slots' sizes in bytes, and on a call the slot of each result.
"""

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIMS, INTS
from tilewright.dialects.functions import is_graph_function
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, operations
from tilewright.passes.lowering.fuse import KERNEL, viewed
from tilewright.passes.registry import register
from tilewright.symbolic import Dim

SLOTS = "graph.slots"
CALLERS_MEMORY = -1

# Only for choosing among free slots. The sizes in the plan stay symbolic.
_TYPICAL_SIZE = 64


@register("plan-memory")
def plan_memory(module: Module) -> None:
    """Assign intermediate tensors to reusable slots, whose sizes may be symbolic."""
    for function in functions(module).values():
        if is_graph_function(function) and KERNEL not in function.attributes:
            function.attributes[SLOTS] = DIMS.encode(_plan(operations(body(function))))


def is_planned(function: ir.Operation) -> bool:
    """Whether each result of each call has a slot that the function lists, or is returned."""
    if SLOTS not in function.attributes or not is_graph_function(function):
        return False
    *steps, end = operations(body(function))
    listed, returned = range(len(DIMS.decode(function.attributes[SLOTS]))), set(map(viewed, end.operands))
    for call in (op for op in steps if op.name == "func.call"):
        slots = INTS.decode(call.attributes[SLOTS]) if SLOTS in call.attributes else ()
        if len(slots) != len(call.results) or not all(
            slot == CALLERS_MEMORY if result in returned else slot in listed
            for result, slot in zip(call.results, slots, strict=True)
        ):
            return False
    return True


def _plan(block_ops: list[ir.Operation]) -> list[Dim]:
    last_use = {result: op for op in block_ops for result in op.results}
    last_use |= {viewed(operand): op for op in block_ops for operand in op.operands}
    returned = {viewed(value) for value in block_ops[-1].operands}
    sizes: list[Dim] = []
    free: list[int] = []
    slot_of: dict[ir.Value, int] = {}
    for op in block_ops:
        if op.name == "func.call":
            for result in op.results:
                if result not in returned:
                    slot_of[result] = _take_slot(type_of(result).nbytes, sizes, free)
            op.attributes[SLOTS] = INTS.encode(slot_of.get(result, CALLERS_MEMORY) for result in op.results)
        # Only now, since a kernel reads its operands while it writes its results.
        for value in [*map(viewed, op.operands), *op.results]:
            if value in slot_of and last_use[value] == op:
                free.append(slot_of.pop(value))
    return sizes


def _take_slot(needed: Dim, sizes: list[Dim], free: list[int]) -> int:
    """The tightest fit, or else the slot that has to grow least. Among equals, the one still in cache."""
    if not free:
        sizes.append(needed)
        return len(sizes) - 1
    spare = {slot: _estimate(sizes[slot]) - _estimate(needed) for slot in reversed(free)}
    slot = min(spare, key=lambda slot: (spare[slot] < 0, abs(spare[slot])))
    free.remove(slot)
    sizes[slot] = sym.maximum(sizes[slot], needed)
    return slot


def _estimate(size: Dim) -> int:
    return sym.evaluate(size, dict.fromkeys(sym.symbol_names(size), _TYPICAL_SIZE))
