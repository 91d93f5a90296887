"""What the way back has gathered so far."""

from collections.abc import Sequence

from mlir import ir

from tilewright.dialects.graph import structure
from tilewright.dialects.value_types import to_mlir, value_type
from tilewright.passes.graph.reverse.activity import Activity
from tilewright.passes.graph.reverse.cotangents import Cotangents
from tilewright.passes.graph.reverse.leaves import Leaf, leaves, type_of_leaf
from tilewright.value_types import TupleType, ValueType


class Gathered:
    """The gradients that each active leaf has got so far, in one function or region of the way back."""

    def __init__(self, activity: Activity, cotangents: Cotangents):
        self.activity, self.cotangents = activity, cotangents
        self.terms: dict[Leaf, list[ir.Value]] = {}

    def apart(self) -> "Gathered":
        return Gathered(self.activity, self.cotangents)

    def add(self, targets: Sequence[Leaf], gradients: Sequence[ir.Value]) -> None:
        for leaf, gradient in zip(targets, gradients, strict=True):
            if leaf in self.activity:
                self.terms.setdefault(leaf, []).append(gradient)

    def reaches(self, op: ir.Operation) -> bool:
        return any(leaf in self.terms for leaf in leaves(*op.results))

    def take(self, targets: Sequence[Leaf]) -> list[ir.Value]:
        """Their sums."""
        return [self.cotangents.total(self.terms.pop(leaf, []), type_of_leaf(leaf)) for leaf in targets]

    def types(self, targets: Sequence[Leaf]) -> TupleType:
        return TupleType(tuple(self.cotangents.type_of(type_of_leaf(leaf)) for leaf in targets))


def picked(candidates: Sequence[Leaf], positions: Sequence[int]) -> list[Leaf]:
    return [candidates[k] for k in positions]


def widened(value: ir.Value, extra: ValueType, place: ir.InsertionPoint) -> tuple[ir.Value, ir.Value]:
    """Make a result or an argument the pair of what it was and one more value, and return the two."""
    uses = [(use.owner, use.operand_number) for use in value.uses]
    value.set_type(to_mlir(TupleType((value_type(value), extra))))
    with place:
        before, added = structure.elements(value)
    for user, number in uses:
        user.operands[number] = before
    return before, added
