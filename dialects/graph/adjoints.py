"""How an op's gradient is declared, beside its definition.

    @gradient_of(scale)
    def _(g: Term, y: Term, x: Term, *, factor: float) -> Gradients:
        return [g * factor]

A rule gets the gradient of the result, the result, the operands and the attributes. It gives the gradients of
the leading operands, with None for zero. The pass sums each down to its operand's shape, and removes those
that nothing needs. Rules build graph ops, so that they can be differentiated in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from mlir import ir

from tilewright.dialects.graph import constants
from tilewright.dialects.graph.declare import OPS, GraphOp
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import producer
from tilewright.symbolic import Dim, Expr
from tilewright.tensor_type import TensorType


def _operator(name: str, reflected: bool = False) -> Callable[[Term, Operand], Term]:
    # By name, since the files that define these ops import this one.
    return lambda a, b: emit(OPS[f"graph.{name}"], *((b, a) if reflected else (a, b)))


class Term:
    """A tensor of the IR, with Python's operators."""

    def __init__(self, value: ir.Value):
        self.value, self.type = value, type_of(value)
        self.shape, self.dtype, self.rank = self.type.shape, self.type.dtype, self.type.rank

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")
    __matmul__ = _operator("matmul")
    equals = _operator("equal")

    def __neg__(self) -> Term:
        return emit(OPS["graph.negative"], self)

    def astype(self, dtype: str) -> Term:
        return self if dtype == self.dtype else emit(OPS["graph.cast"], self, dtype=dtype)

    def reshape(self, shape: Sequence[Dim]) -> Term:
        return self if tuple(shape) == self.shape else emit(OPS["graph.reshape"], self, shape=shape)

    def broadcast_to(self, shape: Sequence[Dim]) -> Term:
        return self if tuple(shape) == self.shape else emit(OPS["graph.broadcast_to"], self, shape=shape)

    def transpose(self, axes: Sequence[int]) -> Term:
        """Of a transpose, it is one transpose or none."""
        if (view := self.made_by(OPS["graph.transpose"])) is not None:
            (source,), attributes = view
            return source.transpose([attributes["axes"][axis] for axis in axes])
        return self if list(axes) == sorted(axes) else emit(OPS["graph.transpose"], self, axes=axes)

    def swapped(self) -> Term:
        """With its last two axes exchanged."""
        return self.transpose([*range(self.rank - 2), self.rank - 1, self.rank - 2])

    def sum(self, axes: Sequence[int]) -> Term:
        """The axes stay, with size 1."""
        axes = [axis for axis in axes if self.shape[axis] != 1]
        return emit(OPS["graph.reduce_sum"], self, axes=axes) if axes else self

    def made_by(self, op: GraphOp) -> tuple[list[Term], dict[str, Any]] | None:
        """The operands and the attributes, if it is the result of that op."""
        source = producer(self.value)
        if source is None or OPS.get(source.name) is not op:
            return None
        return list(map(Term, source.operands)), op.attributes_of(source)


Operand: TypeAlias = Term | Expr | float
Gradients: TypeAlias = Sequence[Term | None]
_Function = TypeVar("_Function", bound=Callable[..., Any])

GRADIENTS: dict[GraphOp, Callable[..., Gradients]] = {}
# The ops whose gradient is zero wherever it exists.
FLAT: set[GraphOp] = set()
# The same result from other ops, which are differentiated in the op's place.
EXPANSIONS: dict[GraphOp, Callable[..., Term]] = {}


def emit(op: GraphOp, *operands: Operand, **attributes: Any) -> Term:
    """Build a graph op. Numbers among the operands take the element type of the last tensor."""
    dtypes = [each.dtype for each in operands if isinstance(each, Term)]
    terms = [each if isinstance(each, Term) else number(each, dtypes[-1]) for each in operands]
    return Term(op(*(term.value for term in terms), **attributes))


def number(value: Expr | float, dtype: str) -> Term:
    if isinstance(value, Expr):
        return emit(OPS["graph.size_value"], value=value).astype(dtype)
    return Term(constants.scalar(value, dtype))


def zeros(tensor: TensorType) -> Term:
    return number(0, tensor.dtype).broadcast_to(tensor.shape)


def is_zeros(x: Term) -> bool:
    source = x.made_by(OPS["graph.broadcast_to"])
    return constants.scalar_value((x if source is None else source[0][0]).value) == 0


def _entering(table: dict[GraphOp, Any], op: GraphOp) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        table[op] = function
        return function

    return register


def gradient_of(op: GraphOp) -> Callable[[_Function], _Function]:
    return _entering(GRADIENTS, op)


def expansion_of(op: GraphOp) -> Callable[[_Function], _Function]:
    """For an op that has no rule of its own. The function takes the operands and the attributes."""
    return _entering(EXPANSIONS, op)
