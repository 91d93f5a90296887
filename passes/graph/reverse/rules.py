"""Takes a gradient back through one op that computes, by the user's rule or the op's own."""

from collections.abc import Mapping, Sequence

from mlir import ir

from tilewright.dialects.functions import callee_name
from tilewright.dialects.graph import ops
from tilewright.dialects.graph.adjoints import EXPANSIONS, GRADIENTS, Term, emit, number
from tilewright.dialects.graph.elementwise import where
from tilewright.dialects.graph.in_place import WRITE
from tilewright.dialects.graph.movement import collapse_sum, padded, strided_slice
from tilewright.dialects.module import Module
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import nested, replace
from tilewright.errors import Error
from tilewright.passes.graph.reverse.activity import Activity
from tilewright.passes.graph.reverse.centring import centring_gradients
from tilewright.passes.graph.reverse.custom import find_rule
from tilewright.passes.graph.reverse.gathered import Gathered
from tilewright.passes.graph.reverse.leaves import assembled, leaves, type_of_leaf
from tilewright.tensor_type import TensorType
from tilewright.value_types import sizes_of


def expand(module: Module, activity: Activity, defined: Mapping[str, ir.Operation]) -> bool:
    """Replace the active ops that are differentiated as other ops, and say whether there were any."""
    found = nested(module.mlir.operation, *(f"graph.{op.name}" for op in EXPANSIONS))
    found = [op for op in found if activity.is_active(op) and find_rule(op, defined) is None]
    for op in found:
        declared = ops.declaration(op)
        assert declared is not None
        with ir.InsertionPoint(op), op.location:
            result = EXPANSIONS[declared](*map(Term, op.operands), **ops.attributes(op))
            replace(op, result.broadcast_to(Term(op.result).shape).value)
    return bool(found)


def apply_rule(
    op: ir.Operation, gathered: Gathered, module: Module, defined: Mapping[str, ir.Operation]
) -> None:
    found = _gradients(op, gathered, module, defined)
    for position, leaf in enumerate(leaves(*op.operands)):
        if leaf not in gathered.activity:
            continue
        if position >= len(found):
            which = f" for its operand {position}" if found else ""
            raise Error(f"{_described(op)} has no gradient{which}: {_advice(op)}")
        if (gradient := found[position]) is not None:
            tensor = type_of_leaf(leaf)
            assert isinstance(tensor, TensorType)
            gathered.add([leaf], [collapse_sum(gradient, tensor.shape).value])


def _gradients(
    op: ir.Operation, gathered: Gathered, module: Module, defined: Mapping[str, ir.Operation]
) -> Sequence[Term | None]:
    given = gathered.take(leaves(*op.results))
    if (custom := find_rule(op, defined)) is not None:
        built = custom.build(op, module, assembled(value_type(op.result), iter(given)))
        return [None if each is None else Term(each) for each in built]
    if op.name == WRITE:
        return _write_gradient(op, Term(given[0]))
    if (declared := ops.declaration(op)) is None or declared not in GRADIENTS:
        return []
    if (found := centring_gradients(Term(given[0]), Term(op.result))) is not None:
        return found
    return GRADIENTS[declared](*map(Term, (*given, op.result, *op.operands)), **ops.attributes(op))


def _write_gradient(op: ir.Operation, g: Term) -> list[Term]:
    sizes, starts = Term(op.operands[1]).shape, sizes_of(value_type(op.operands[2]))
    margins = {k: (start, g.shape[k] - start - sizes[k]) for k, start in enumerate(starts)}
    is_written = padded(number(1, "bool").broadcast_to(sizes), margins)
    return [
        emit(where, is_written, 0, g),
        emit(strided_slice, g, starts=starts, sizes=sizes, steps=[1] * g.rank),
    ]


def _described(op: ir.Operation) -> str:
    if op.name == "graph.call_extern":
        return f'the external function "{op.attributes["name"].value}"'
    return (
        op.name.removeprefix("graph.")
        if op.name not in ("graph.call_dps", "func.call")
        else f"the loop function @{callee_name(op)}"
    )


def _advice(op: ir.Operation) -> str:
    if op.name == "func.call" or "winograd" in op.name:
        return "differentiate the module before it is optimized and lowered"
    return "give it one with graph.register_gradient, or put its operands through graph.stop_gradient"
