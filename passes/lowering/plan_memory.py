"""Places main's intermediate tensors in one arena, and reuses a place once its tensor is dead.

`graph.arena` on main is its size in bytes, and `graph.offset` on an allocation is a place in it. The others
come from the heap as the program runs: they outlive their function, or their size is not known at the start.
"""

from mlir import ir

from tilewright.dialects.attributes import DIM
from tilewright.dialects.functions import is_graph_function
from tilewright.dialects.graph import structure
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, operations
from tilewright.passes.lowering.aliases import (
    BORROWERS,
    VIEWS,
    direct_results,
    main_symbols,
    unpacked,
    viewed,
)
from tilewright.passes.lowering.stacking import stack
from tilewright.passes.registry import register
from tilewright.runtime.abi import ALIGNMENT
from tilewright.symbolic import Dim
from tilewright.value_types import is_direct

ARENA, OFFSET = "graph.arena", "graph.offset"


@register("plan-memory")
def plan_memory(module: Module) -> None:
    """Give main's intermediate tensors offsets in one arena, which may be symbolic."""
    main = functions(module).get("main")
    if main is None or not is_graph_function(main):
        return
    size, offsets = plan(main)
    main.attributes[ARENA] = DIM.encode(size)
    for op in operations(body(main)):
        if op in offsets:
            op.attributes[OFFSET] = DIM.encode(offsets[op])
        elif OFFSET in op.attributes:
            del op.attributes[OFFSET]


def is_planned(main: ir.Operation) -> bool:
    """Whether main has the plan that it would be given now."""
    if ARENA not in main.attributes or not is_graph_function(main):
        return False
    size, offsets = plan(main)
    written = {op: op.attributes[OFFSET] for op in operations(body(main)) if OFFSET in op.attributes}
    wanted = {op: DIM.encode(offset) for op, offset in offsets.items()}
    return (main.attributes[ARENA], written) == (DIM.encode(size), wanted)


def lifetimes(main: ir.Operation) -> dict[ir.Operation, tuple[int, int]]:
    """For each allocation that can go in the arena, the positions of its op and of its last use."""
    symbols, spans = main_symbols(main), {}
    escaped = {viewed(value) for value in direct_results(main).values()}
    for position, op in enumerate(operations(body(main))):
        if op.name == "graph.alloc" and is_direct(type_of(op.result), symbols):
            spans[op.result] = position, position
        if structure.is_tuple(op) or (op.name in VIEWS and isinstance(op.result.type, ir.RankedTensorType)):
            continue
        kept = [] if op.name in BORROWERS else list(op.operands)[op.name == "graph.branch" :]
        escaped.update(map(viewed, unpacked(kept)))
        for value in map(viewed, unpacked(list(op.operands))):
            if value in spans:
                spans[value] = spans[value][0], position
    return {value.owner.operation: span for value, span in spans.items() if value not in escaped}


def plan(main: ir.Operation) -> tuple[Dim, dict[ir.Operation, Dim]]:
    spans = lifetimes(main)
    offsets, size = stack(list(spans.values()), [type_of(op.result).nbytes for op in spans], ALIGNMENT)
    return size, dict(zip(spans, offsets, strict=True))
