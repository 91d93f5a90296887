"""Places main's intermediate tensors in one arena, and reuses a place once its tensor is dead.

`graph.slots` on main lists the slots' sizes in bytes, and `graph.slot` on an allocation names one. The others
come from the heap as the program runs: they outlive their function, or their size is not known at the start.
"""

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIMS, INT
from tilewright.dialects.functions import is_graph_function
from tilewright.dialects.graph import structure
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, operations
from tilewright.passes.lowering.aliases import VIEWS, direct_results, main_symbols, unpacked, viewed
from tilewright.passes.registry import register
from tilewright.symbolic import Dim
from tilewright.value_types import is_direct

SLOTS, SLOT = "graph.slots", "graph.slot"

# These read or write their operands and keep no hold on them.
_BORROWERS = ("graph.launch", "graph.launch_extern", "graph.check_indices", "graph.tensor_to_shape")
# Only for choosing among free slots. The sizes in the plan stay symbolic.
_TYPICAL_SIZE = 64


@register("plan-memory")
def plan_memory(module: Module) -> None:
    """Assign main's intermediate tensors to reusable slots, whose sizes may be symbolic."""
    main = functions(module).get("main")
    if main is None or not is_graph_function(main):
        return
    sizes, slots = plan(main)
    main.attributes[SLOTS] = DIMS.encode(sizes)
    for op in operations(body(main)):
        if op in slots:
            op.attributes[SLOT] = INT.encode(slots[op])
        elif SLOT in op.attributes:
            del op.attributes[SLOT]


def is_planned(main: ir.Operation) -> bool:
    """Whether main has the plan that it would be given now."""
    if SLOTS not in main.attributes or not is_graph_function(main):
        return False
    written = {op: INT.decode(op.attributes[SLOT]) for op in operations(body(main)) if SLOT in op.attributes}
    return (list(DIMS.decode(main.attributes[SLOTS])), written) == plan(main)


def lifetimes(main: ir.Operation) -> dict[ir.Operation, tuple[int, int]]:
    """For each allocation that can go in the arena, the positions of its op and of its last use."""
    symbols, spans = main_symbols(main), {}
    escaped = {viewed(value) for value in direct_results(main).values()}
    for position, op in enumerate(operations(body(main))):
        if op.name == "graph.alloc" and is_direct(type_of(op.result), symbols):
            spans[op.result] = position, position
        if structure.is_tuple(op) or (op.name in VIEWS and isinstance(op.result.type, ir.RankedTensorType)):
            continue
        kept = [] if op.name in _BORROWERS else list(op.operands)[op.name == "graph.branch" :]
        escaped.update(map(viewed, unpacked(kept)))
        for value in map(viewed, unpacked(list(op.operands))):
            if value in spans:
                spans[value] = spans[value][0], position
    return {value.owner.operation: span for value, span in spans.items() if value not in escaped}


def plan(main: ir.Operation) -> tuple[list[Dim], dict[ir.Operation, int]]:
    """The largest tensors choose first, so that smaller ones fill the gaps in their slots' time."""
    spans, sizes = lifetimes(main), list[Dim]()
    busy: list[int] = []  # For each slot, a bit for each position.
    slots = {}
    for op in sorted(spans, key=lambda op: -_estimate(type_of(op.result).nbytes)):
        first, last = spans[op]
        wanted = (1 << last + 1) - (1 << first)
        slots[op] = slot = next((k for k, taken in enumerate(busy) if not taken & wanted), len(busy))
        if slot == len(busy):
            busy.append(0)
            sizes.append(0)
        busy[slot] |= wanted
        sizes[slot] = sym.maximum(sizes[slot], type_of(op.result).nbytes)
    return sizes, slots


def _estimate(size: Dim) -> int:
    return sym.evaluate(size, dict.fromkeys(sym.symbol_names(size), _TYPICAL_SIZE))
