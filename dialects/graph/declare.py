"""How a graph op is declared: one Python function, from which everything else follows.

    @declare(Kind.ELEMENTWISE)
    def scale(x: Tensor, *, factor: Float) -> Tensor:
        return compute(x.shape, lambda *i: x[i] * factor)

The positional parameters are the operands, and the keyword parameters the attributes. The body is the
op's loop definition. Run on placeholders, it is also the shape rule. The decorated name builds the op.

An op that computes sees float16 and bfloat16 operands as float32, and its result is rounded once.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import AttributeKind
from tilewright.dialects.declare import OpSignature
from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.loop.scalar import Scalar
from tilewright.dialects.loop.tensors import Tensor, compute, inlined
from tilewright.dialects.types import to_mlir, type_of
from tilewright.errors import Error
from tilewright.symbolic import Dim, Shape
from tilewright.tensor_type import FLOATS, HALVES, TensorType


class Kind(Enum):
    """What fusion may do with an op."""

    ELEMENTWISE = auto()  # Each element from the same place in operands that broadcast.
    STRIDED = auto()  # Each element is one of the operand's, at an affine index.
    INJECTIVE = auto()  # Each element from a few others, at any index.
    REDUCTION = auto()  # Reads each input element about once.
    ANCHOR = auto()  # Reads each input element many times.


@dataclass(frozen=True)
class Requirement:
    """A fact about sizes that has to wait for run time. `relation` is "==" or "<="."""

    left: Dim
    relation: str
    right: Dim


@dataclass
class Obligations:
    """What an op needs checked before it runs. `index_extents` bound its last operand's values, in turn."""

    requirements: list[Requirement] = field(default_factory=list)
    index_extents: Shape = ()


_obligations: ContextVar[Obligations | None] = ContextVar("obligations", default=None)
OPS: dict[str, GraphOp] = {}


class _Widened(Tensor):
    """A half-precision tensor, read as float32."""

    def __init__(self, source: Tensor):
        super().__init__(TensorType(source.shape, "float32"), source.name)
        self.source = source

    def _read(self, indices: Shape) -> Scalar:
        return self.source[indices].astype("float32")


def _in_float32(definition: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def widened(*operands: Tensor, **attributes: Any) -> Tensor:
        floats = {x.dtype for x in operands if x.dtype in FLOATS}
        if len(floats) != 1 or (half := floats.pop()) not in HALVES:
            return definition(*operands, **attributes)  # A mixture is for the definition to refuse.
        result = definition(*(_Widened(x) if x.dtype == half else x for x in operands), **attributes)
        if result.dtype != "float32":
            return result
        wide = inlined(result)
        return compute(wide.shape, lambda *i: wide[i].astype(half), "rounded")

    return widened


class GraphOp:
    def __init__(self, name: str, kind: Kind, definition: Callable[..., Tensor], widens: bool = True):
        self.name, self.kind = name, kind
        computes = widens and kind not in (Kind.STRIDED, Kind.INJECTIVE)
        self.definition = _in_float32(definition) if computes else definition
        parameters = inspect.signature(definition).parameters.values()
        hints = typing.get_type_hints(definition, include_extras=True)
        self.operands = tuple(p.name for p in parameters if p.kind != p.KEYWORD_ONLY)
        self.attributes: dict[str, AttributeKind] = {
            p.name: hints[p.name].__metadata__[0] for p in parameters if p.kind == p.KEYWORD_ONLY
        }

    @property
    def signature(self) -> OpSignature:
        return OpSignature(self.name, self.operands, attributes=self.attributes)

    def __call__(self, *operands: ir.Value, **attributes: Any) -> ir.Value:
        """Build the op at the current insertion point and location."""
        plain = {key: tuple(v) if isinstance(v, list | range) else v for key, v in attributes.items()}
        with errors_at(ir.Location.current):
            result, _ = self.infer(map(type_of, operands), plain)
        encoded = {key: kind.encode(plain[key]) for key, kind in self.attributes.items()}
        return ir.Operation.create(f"graph.{self.name}", [to_mlir(result)], list(operands), encoded).result

    def infer(
        self, operands: Iterable[TensorType], attributes: dict[str, Any]
    ) -> tuple[TensorType, Obligations]:
        return _infer(self, tuple(operands), tuple(attributes.items()))

    def attributes_of(self, op: ir.Operation) -> dict[str, Any]:
        return {key: kind.decode(op.attributes[key]) for key, kind in self.attributes.items()}


@lru_cache(maxsize=1 << 12)
def _infer(
    op: GraphOp, operands: tuple[TensorType, ...], attributes: tuple[tuple[str, Any], ...]
) -> tuple[TensorType, Obligations]:
    obligations = Obligations()
    token = _obligations.set(obligations)
    try:
        placeholders = [Tensor(t, name) for t, name in zip(operands, op.operands, strict=True)]
        result = op.definition(*placeholders, **dict(attributes)).type
        for size in result.shape:
            require_at_most(0, size, f"{op.name} would give a negative size")
        return result, obligations
    finally:
        _obligations.reset(token)


def declare(
    kind: Kind, name: str | None = None, *, widens: bool = True
) -> Callable[[Callable[..., Tensor]], GraphOp]:
    """With `widens` off, the definition gets half-precision operands as they are."""

    def register(definition: Callable[..., Tensor]) -> GraphOp:
        op = GraphOp(name or definition.__name__, kind, definition, widens)
        OPS[f"graph.{op.name}"] = op
        return op

    return register


def expect(holds: bool, problem: str) -> None:
    if not holds:
        raise Error(problem)


def expect_dtype(op: str, dtypes: tuple[str, ...], *tensors: Tensor) -> None:
    """The tensors have one element type, and it is among `dtypes`."""
    found = list(dict.fromkeys((x.source if isinstance(x, _Widened) else x).dtype for x in tensors))
    expect(
        len({x.dtype for x in tensors}) == 1,
        f"{op} needs operands of one element type, not {' and '.join(found)}",
    )
    expect(found[0] in dtypes, f"{op} is not defined on {found[0]}, only on {', '.join(dtypes)}")


def expect_axes(x: Tensor, *axes: int) -> None:
    for axis in axes:
        expect(0 <= axis < x.rank, f"the shape {sym.format_shape(x.shape)} has no axis {axis}")
    expect(len(set(axes)) == len(axes), f"the axes {list(axes)} name one axis twice")


def require_equal(a: Dim, b: Dim, problem: str) -> Dim:
    """Refuse now if the sizes must differ, or check at run time if they may. Return the simpler one."""
    if a != b:
        expect(not (sym.prove_less(a, b) or sym.prove_less(b, a)), f"{problem}: {a} != {b}")
        _defer(Requirement(a, "==", b))
    return min(
        a,
        b,
        key=lambda size: (not isinstance(size, int), sym.sole_atom(size) is None, len(str(size)), str(size)),
    )


def require_shape(shape: Shape, wanted: Shape, problem: str) -> None:
    expect(len(shape) == len(wanted), problem)
    for sizes in zip(shape, wanted, strict=True):
        require_equal(*sizes, problem)


def require_at_most(a: Dim, b: Dim, problem: str) -> None:
    if not sym.prove_nonnegative(b - a):
        expect(not sym.prove_less(b, a), f"{problem}: {a} > {b}")
        _defer(Requirement(a, "<=", b))


def require_indices_within(*extents: Dim) -> None:
    if (obligations := _obligations.get()) is not None:
        obligations.index_extents = extents


def _defer(requirement: Requirement) -> None:
    if (obligations := _obligations.get()) is not None:
        obligations.requirements.append(requirement)
