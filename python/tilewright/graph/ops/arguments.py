"""How the public ops read their arguments: numbers as tensors, element types and axes."""

import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import constants, movement
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.ops import converted
from tilewright.dialects.graph.slices import python_cut
from tilewright.dialects.loop.scalar import is_value_of
from tilewright.dialects.types import type_of
from tilewright.errors import Error
from tilewright.symbolic import Dim, Shape, format_shape
from tilewright.tensor_type import FLOATS, check_dtype

Operand: TypeAlias = ir.Value | sym.Expr | float
Axes: TypeAlias = int | Sequence[int]
DType: TypeAlias = str | type | np.dtype[Any]


def as_dtype(dtype: DType) -> str:
    try:
        return check_dtype(dtype if isinstance(dtype, str) else np.dtype(dtype).name)
    except TypeError:
        raise Error(f'{dtype!r} is not an element type, such as "float32"') from None


def tensor(x: Operand, dtype: str | None = None) -> ir.Value:
    """A tensor stays as it is. A number or a symbolic size becomes a scalar of `dtype`."""
    if isinstance(x, ir.Value):
        return x
    if isinstance(x, sym.Expr):
        return converted(movement.size_value(value=x), dtype or "int64")
    if isinstance(x, np.generic):
        return constants.literal(np.asarray(x))
    expect(isinstance(x, int | float), f"expected a tensor or a number, not {type(x).__name__}")
    dtype = dtype or _default_dtype([x])
    if dtype not in FLOATS:
        expect(is_value_of(dtype, x), f"{x} is not a value of {dtype}; convert the tensor with astype")
    with np.errstate(over="ignore"):
        return constants.scalar(float(x) if dtype in FLOATS else x, dtype)


def _default_dtype(values: Sequence[Operand]) -> str:
    if all(isinstance(value, bool) for value in values):
        return "bool"
    return "float32" if any(isinstance(value, float) for value in values) else "int64"


def tensors(name: str, *operands: Operand) -> list[ir.Value]:
    """Tensors of one element type. Nothing is promoted: only Python's numbers adapt."""
    given = [tensor(x) if isinstance(x, np.generic) else x for x in operands]
    dtypes = list(dict.fromkeys(type_of(x).dtype for x in given if isinstance(x, ir.Value)))
    expect(len(dtypes) <= 1, f"{name} can't combine {' with '.join(dtypes)}; convert one with astype")
    return [tensor(x, dtypes[0] if dtypes else _default_dtype(given)) for x in given]


def shape_of(x: Operand) -> Shape:
    expect(isinstance(x, ir.Value), f"expected a tensor, not {type(x).__name__}")
    return type_of(x).shape


def reshaped(x: ir.Value, shape: Sequence[Dim]) -> ir.Value:
    return x if shape_of(x) == tuple(shape) else movement.reshape(x, shape=shape)


def flattened(x: ir.Value) -> ir.Value:
    return reshaped(x, [sym.product(shape_of(x))])


def without_axes(x: ir.Value, axes: Sequence[int]) -> ir.Value:
    return reshaped(x, [size for axis, size in enumerate(shape_of(x)) if axis not in axes])


def sliced(x: ir.Value, axis: int, start: Dim, size: Dim) -> ir.Value:
    shape = shape_of(x)
    starts, sizes = movement.with_axis((0,) * len(shape), axis, start), movement.with_axis(shape, axis, size)
    return movement.strided_slice(x, starts=starts, sizes=sizes, steps=[1] * len(shape))


def as_integer(value: object, name: str) -> int:
    if not isinstance(value, numbers.Integral):
        raise Error(f"{name} must be a Python integer, not {type(value).__name__}")
    return int(value)


def as_position(position: object) -> Dim:
    if isinstance(position, str):
        return sym.parse_dim(position)
    return position if isinstance(position, sym.Expr) else as_integer(position, "a position in a slice")


def as_cut(cut: slice, extent: Dim) -> tuple[Dim, Dim, int]:
    """The first position, the count and the step."""
    start, stop = (None if end is None else as_position(end) for end in (cut.start, cut.stop))
    return python_cut(extent, start, stop, 1 if cut.step is None else as_integer(cut.step, "a slice's step"))


def as_axis(axis: int, rank: int) -> int:
    """A negative axis counts from the end."""
    expect(-rank <= as_integer(axis, "an axis") < rank, f"a tensor of rank {rank} has no axis {axis}")
    return int(axis) % rank


def as_axes(axes: Axes, rank: int) -> list[int]:
    found = [as_axis(axis, rank) for axis in (axes if isinstance(axes, Sequence) else [axes])]
    expect(len(set(found)) == len(found), f"the axes {axes} name one axis twice")
    return found


def along_axis(x: ir.Value, axis: int | None) -> tuple[ir.Value, int]:
    """As in numpy, no axis means the one axis of the flattened tensor."""
    return (flattened(x), 0) if axis is None else (x, as_axis(axis, len(shape_of(x))))


def describe(x: ir.Value) -> str:
    return format_shape(shape_of(x))
