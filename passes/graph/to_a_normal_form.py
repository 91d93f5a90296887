"""One way to write each graph.

MLIR's SSA is in A-normal form as it stands: every op has a name, and only names as operands. What is left
to choose is how often a constant or a tuple is named, and the order of the ops. This pass fixes both, so
that two functions that only differ in those come out structurally equal.
"""

from collections.abc import Hashable

from mlir import ir

from tilewright.dialects.functions import is_graph_function
from tilewright.dialects.graph import constants, structure
from tilewright.dialects.module import Module, functions
from tilewright.dialects.walk import body, nested, operations, producer, replace
from tilewright.passes.graph.dce import eliminate_dead_code, is_pure
from tilewright.passes.registry import register

_ATOMS = (*constants.NAMES, structure.TUPLE, "graph.get", "graph.shape")


@register("to-a-normal-form")
def to_a_normal_form(module: Module) -> None:
    """Name each constant and tuple once a block, and put each pure op just before it is first needed."""
    forward_elements(module)
    eliminate_dead_code(module)
    for function in filter(is_graph_function, functions(module).values()):
        for block in [body(op, k) for op in nested(function) for k in range(len(op.regions))]:
            _name_once(block)
            _order(block)


def forward_elements(module: Module) -> None:
    """Use the elements of a tuple that is built in plain sight directly."""
    for element in nested(module.mlir.operation, "graph.get"):
        if structure.is_tuple(producer(element.operands[0])):
            replace(element, structure.get(element.operands[0], element.attributes["index"].value))


def _name_once(block: ir.Block) -> None:
    seen: dict[Hashable, ir.Operation] = {}
    for op in operations(block):
        if op.name in _ATOMS and len(op.results) == 1:
            key = (op.name, op.result.type, *op.operands, *op.attributes.items())
            if (first := seen.setdefault(key, op)) is not op:
                replace(op, first.result)


def _order(block: ir.Block) -> None:
    """Ops only move down, so each stays after the checks and the bindings of sizes that it relies on."""
    steps = operations(block)
    waiting = set(filter(is_pure, steps))
    for anchor in [op for op in steps if op not in waiting]:
        stack = [(anchor, iter(_sources(anchor)))]
        while stack:
            op, sources = stack[-1]
            if (source := next((each for each in sources if each in waiting), None)) is not None:
                waiting.remove(source)
                stack.append((source, iter(_sources(source))))
            elif stack.pop()[0] is not anchor:
                op.move_before(anchor)


def _sources(op: ir.Operation) -> list[ir.Operation | None]:
    return [producer(value) for each in (nested(op) if len(op.regions) else [op]) for value in each.operands]
