"""PyTorch's rules for arguments: numbers beside tensors, the precision of arithmetic, and axes."""

from collections.abc import Sequence

import numpy as np

from tilewright.errors import Error
from tilewright.frontends.arrays import axes_of, axis_of
from tilewright.frontends.torch.sizes import Number
from tilewright.frontends.values import Value, scalar
from tilewright.symbolic import Dim, Expr
from tilewright.tensor_type import FLOATS, INTEGERS, accumulator, itemsize


def as_value(x: Number, dtype: str) -> Value:
    """A tensor or a number, in an element type. Integers wrap around, and floats lose their fraction."""
    if isinstance(x, Value):
        narrows = x.dtype in FLOATS and dtype in INTEGERS and itemsize(dtype) < 4
        return (x.astype("int32") if narrows else x).astype(dtype)
    if isinstance(x, Expr):
        return scalar(x, "int64").astype(dtype)
    with np.errstate(all="ignore"):
        number = np.array(x).astype(dtype)
    return scalar(float(number) if dtype in FLOATS else int(number), dtype)


def promoted(dtype: str, *operands: Number) -> list[Value]:
    """The operands of an op that gives `dtype`, in the type that it computes in.

    Half precision computes in float32, and a number is not rounded to half precision first.
    """
    wide = "uint8" if dtype == "bool" else accumulator(dtype)
    return [
        as_value(x, dtype if isinstance(x, Value) or dtype == "bool" else wide).astype(wide) for x in operands
    ]


def widened(x: Value) -> Value:
    return x.astype(accumulator(x.dtype))


def with_axis(x: Value, dim: int) -> tuple[Value, int]:
    """PyTorch lets a scalar have the axis 0, of size 1."""
    x = x if x.rank else x.reshape([1])
    return x, axis_of(dim, x.rank)


def reduced_axes(x: Value, dims: Sequence[int] | int | None) -> list[int]:
    """No axes means all of them."""
    dims = [dims] if isinstance(dims, int) else dims
    return sorted(axes_of(dims, x.rank)) if dims and x.rank else list(range(x.rank))


def each_axis(numbers: Sequence[int] | int, count: int) -> list[int]:
    """One number stands for all the axes of a window."""
    numbers = [numbers] if isinstance(numbers, int) else numbers
    return list(numbers) * count if len(numbers) == 1 else list(numbers)


def static(size: Dim, name: str) -> int:
    if not isinstance(size, int):
        raise Error(f"{name} must be known at compile time, but is {size}: make that size static")
    return size
