"""Tensors defined point by point: what op definitions and `tilewright.loop` are written in."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tilewright import symbolic as sym
from tilewright.dialects.loop import scalar
from tilewright.dialects.loop.scalar import Scalar, ScalarLike
from tilewright.errors import Error
from tilewright.symbolic import Dim, Expr, Shape
from tilewright.tensor_type import HALVES, INTEGERS, NARROW, TensorType


@dataclass(frozen=True, eq=False)
class Reduction(scalar.Unfinished):
    # A name from `arithmetic.py`, or a function of the running value and a term.
    combine: str | Callable[[Scalar, Scalar], ScalarLike]
    source: Scalar
    axes: tuple[Expr, ...]
    init: Scalar


Index: TypeAlias = Dim | Scalar
_REDUCTION = "reduction"


class Tensor:
    """Index it, with axes or with integer data, to read an element."""

    # Python would otherwise iterate by indexing, for ever.
    __iter__ = None

    def __init__(self, tensor_type: TensorType, name: str):
        if not isinstance(name, str) or not name:
            raise Error(f"a tensor's name must be a string that is not empty, not {name!r}")
        self.type, self.name = tensor_type, name
        self.shape, self.dtype, self.rank = tensor_type.shape, tensor_type.dtype, tensor_type.rank

    def __getitem__(self, key: Index | Sequence[Index]) -> Scalar:
        indices, from_data = self._indices(key)
        # Only code that never runs can read an empty tensor.
        value = scalar.constant(0, self.dtype) if 0 in self.shape else self._read(indices)
        for axis in from_data:
            value = scalar.checked(value, indices[axis], self.shape[axis])
        return value

    def _indices(self, key: Index | Sequence[Index]) -> tuple[Shape, list[int]]:
        """The indices as expressions, and the axes where they come from data."""
        given = tuple(key) if isinstance(key, Sequence) else (key,)
        if len(given) != self.rank:
            raise Error(f"{self.name} has the shape {sym.format_shape(self.shape)}, but {len(given)} indices")
        from_data = [axis for axis, each in enumerate(given) if scalar.as_dim(each) is None]
        return tuple(map(as_expression, given)), from_data

    def _read(self, indices: Shape) -> Scalar:
        return Scalar("load", (self, indices), self.dtype)


class Computed(Tensor):
    """A tensor that becomes a block."""

    def __init__(
        self,
        shape: Shape,
        rule: Callable[..., ScalarLike | Reduction],
        name: str,
        axis_names: Sequence[str] = (),
    ):
        self.rule, self.axis_names = rule, tuple(axis_names)
        self.axes = tuple(sym.variable(extent) for extent in shape)
        value = rule(*(0 if extent == 1 else axis for axis, extent in zip(self.axes, shape, strict=True)))
        self.value = value if isinstance(value, Reduction) else scalar.as_scalar(value)
        dtype = self.value.source.dtype if isinstance(self.value, Reduction) else self.value.dtype
        super().__init__(TensorType(shape, dtype), name)


class _Inlined(Tensor):
    def __init__(self, tensor: Computed):
        super().__init__(tensor.type, tensor.name)
        # Equal reads share one node, so a value used twice is computed once.
        self._rule = functools.cache(tensor.rule)

    def _read(self, indices: Shape) -> Scalar:
        value = self._rule(*indices)
        assert not isinstance(value, Reduction)
        return scalar.as_scalar(value)


def inlined(tensor: Tensor) -> Tensor:
    """The same values, computed where they are read. A reduction stays a block."""
    return _Inlined(tensor) if isinstance(tensor, Computed) and isinstance(tensor.value, Scalar) else tensor


def as_expression(value: object) -> Dim:
    """An index or a loop bound. Data becomes an unknown."""
    if (dim := scalar.as_dim(value)) is not None:
        return dim
    if not isinstance(value, Scalar) or value.dtype not in INTEGERS:
        found = value.dtype if isinstance(value, Scalar) else type(value).__name__
        raise Error(f"expected an integer or an expression of integers, not {found}")
    return sym.unknown(value.astype("int64"))


def as_size(size: object) -> Dim:
    size = sym.parse_dim(size) if isinstance(size, str) else as_expression(size)
    if any(leaf.kind != "symbol" for leaf in sym.leaves(size)):
        raise Error("a size can't depend on an axis or on data")
    if isinstance(size, int) and size < 0:
        raise Error(f"a size can't be negative, as {size} is")
    return size


def as_shape(shape: Iterable[Dim | str]) -> Shape:
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        raise Error(f"a shape is a tuple of sizes, such as (4, 'n'), not {shape!r}")
    return tuple(map(as_size, shape))


def compute(
    shape: Iterable[Dim], rule: Callable[..., ScalarLike | Reduction], name: str = "compute"
) -> Tensor:
    """The tensor whose element at (i, j, ...) is `rule(i, j, ...)`."""
    return Computed(as_shape(shape), rule, name)


def reduce_axis(extent: Dim, name: str = "k") -> Expr:
    return sym.Atom("variable", (extent,), name, _REDUCTION).expr


def reduction_axis(axis: object) -> sym.Atom:
    dim = scalar.as_dim(axis)
    atom = None if dim is None else sym.sole_atom(dim)
    if atom is None or atom.payload is not _REDUCTION:
        raise Error("a reduction must run along axes that reduce_axis made")
    return atom


Reducer: TypeAlias = Callable[[ScalarLike, Index | Sequence[Index]], Reduction | Scalar]


def reducer(
    combine: str | Callable[[Scalar, Scalar], ScalarLike], identity: Callable[[str], Scalar]
) -> Reducer:
    def reduce(source: ScalarLike, axis: Index | Sequence[Index]) -> Reduction | Scalar:
        """Combine `source` over one reduction axis or several. It must be the whole rule of a `compute`."""
        axes = [reduction_axis(each) for each in (axis if isinstance(axis, Sequence) else [axis])]
        if len(set(axes)) != len(axes):
            raise Error("a reduction can't run along one axis twice")
        value = scalar.as_scalar(source)
        if value.dtype in HALVES or value.dtype in NARROW:
            raise Error(f'a reduction can\'t accumulate in {value.dtype}: convert with astype("float32")')
        if any(each.args == (0,) for each in axes):
            return identity(value.dtype)
        return (
            Reduction(combine, value, tuple(each.expr for each in axes), identity(value.dtype))
            if axes
            else value
        )

    return reduce


reduce_sum = reducer("add", lambda dtype: scalar.constant(0, dtype))
reduce_prod = reducer("mul", lambda dtype: scalar.constant(1, dtype))
reduce_max = reducer("max", scalar.lowest)
reduce_min = reducer("min", scalar.highest)
