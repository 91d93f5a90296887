"""Tensors defined point by point: what op definitions and `tilewright.loop` are written in."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tilewright import symbolic as sym
from tilewright.dialects.loop import scalar
from tilewright.dialects.loop.scalar import Scalar, ScalarLike
from tilewright.errors import Error
from tilewright.symbolic import Dim, Expr, Shape
from tilewright.tensor_type import TensorType


@dataclass(frozen=True, eq=False)
class Reduction:
    operation: str
    source: Scalar
    axes: tuple[Expr, ...]
    init: Scalar


class Tensor:
    """An input. Index it to read an element."""

    def __init__(self, tensor_type: TensorType, name: str):
        self.type, self.name = tensor_type, name
        self.shape, self.dtype, self.rank = tensor_type.shape, tensor_type.dtype, tensor_type.rank

    def __getitem__(self, key: Dim | Sequence[Dim]) -> Scalar:
        indices = tuple(key) if isinstance(key, Sequence) else (key,)
        if len(indices) != self.rank:
            raise Error(
                f"{self.name} has the shape {sym.format_shape(self.shape)}, but {len(indices)} indices"
            )
        if 0 in self.shape:
            # Only code that never runs can read an empty tensor.
            return scalar.constant(0, self.dtype)
        return self._read(tuple(map(_as_index, indices)))

    def _read(self, indices: Shape) -> Scalar:
        return Scalar("load", (self, indices), self.dtype)


class Computed(Tensor):
    """A tensor that becomes a block."""

    def __init__(self, shape: Shape, rule: Callable[..., ScalarLike | Reduction], name: str):
        self.rule = rule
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


def _as_index(index: Dim) -> Dim:
    try:
        return index if isinstance(index, Expr) else operator.index(index)
    except TypeError:
        raise Error(f"expected an integer or an expression of axes, not {type(index).__name__}") from None


def _as_size(size: Dim | str) -> Dim:
    size = sym.parse_dim(size) if isinstance(size, str) else _as_index(size)
    if any(leaf.kind != "symbol" for leaf in sym.leaves(size)):
        raise Error("a size can't depend on an axis")
    if isinstance(size, int) and size < 0:
        raise Error(f"a size can't be negative, as {size} is")
    return size


def placeholder(shape: Iterable[Dim | str], dtype: str = "float32", name: str = "input") -> Tensor:
    """An input of a loop function. A string in the shape, such as "n", is a symbolic size."""
    return Tensor(TensorType(tuple(map(_as_size, shape)), dtype), name)


def compute(
    shape: Iterable[Dim | str], rule: Callable[..., ScalarLike | Reduction], name: str = "compute"
) -> Tensor:
    """The tensor whose element at (i, j, ...) is `rule(i, j, ...)`."""
    return Computed(tuple(map(_as_size, shape)), rule, name)


def reduce_axis(extent: Dim | str) -> Expr:
    """An axis over [0, extent) for `sum`, `max` or `min` to run along."""
    return sym.variable(_as_size(extent), "k")


def axis_extent(axis: Expr) -> Dim:
    atom = sym.sole_atom(axis)
    if atom is None or atom.kind != "variable" or atom.name != "k":
        raise Error(f"{axis} is not a reduction axis: make one with reduce_axis")
    return atom.args[0]


def _reducer(
    operation: str, identity: Callable[[str], Scalar]
) -> Callable[[ScalarLike, Expr | Sequence[Expr]], Reduction | Scalar]:
    def reduce(source: ScalarLike, axis: Expr | Sequence[Expr]) -> Reduction | Scalar:
        """Combine `source` over one reduction axis or several. It must be the whole rule of a `compute`."""
        axes = tuple(axis) if isinstance(axis, Sequence) else (axis,)
        if len(set(axes)) != len(axes):
            raise Error("a reduction can't run along one axis twice")
        value = scalar.as_scalar(source)
        if 0 in map(axis_extent, axes):
            return identity(value.dtype)
        return Reduction(operation, value, axes, identity(value.dtype)) if axes else value

    return reduce


reduce_sum = _reducer("add", lambda dtype: scalar.constant(0, dtype))
reduce_max = _reducer("max", scalar.lowest)
reduce_min = _reducer("min", scalar.highest)
