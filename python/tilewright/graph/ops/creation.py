"""Tensors made from numbers and sizes."""

import math
from typing import Any

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, movement
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.ops import converted
from tilewright.errors import Error
from tilewright.graph.expr import as_dims, operator
from tilewright.graph.ops.arguments import DType, Operand, as_dtype, as_integer, tensor
from tilewright.symbolic import Dim


def _filled(shape: Any, value: Operand, dtype: DType | None) -> ir.Value:
    name = None if dtype is None else as_dtype(dtype)
    element = tensor(value) if name is None else converted(tensor(value, name), name)
    return movement.broadcast_to(element, shape=as_dims(shape))


@operator
def full(shape: Any, fill_value: Operand, dtype: DType | None = None) -> ir.Value:
    """One value everywhere. By default a Python float gives float32, and an int gives int64."""
    return _filled(shape, fill_value, dtype)


@operator
def zeros(shape: Any, dtype: DType = "float32") -> ir.Value:
    """0 everywhere."""
    return _filled(shape, 0, dtype)


@operator
def ones(shape: Any, dtype: DType = "float32") -> ir.Value:
    """1 everywhere."""
    return _filled(shape, 1, dtype)


@operator
def arange(
    start: Dim | str | float,
    stop: Dim | str | float | None = None,
    step: float = 1,
    dtype: DType | None = None,
) -> ir.Value:
    """From `start` up to `stop`, or from 0 up to `start`. The ends of a range of integers may be symbolic."""
    first, last = map(_as_end, (0, start) if stop is None else (start, stop))
    expect(step != 0, "the step of a range can't be 0")
    length: Dim
    if isinstance(first, float) or isinstance(last, float) or isinstance(step, float):
        if (
            isinstance(first, sym.Expr)
            or isinstance(last, sym.Expr)
            or not math.isfinite((last - first) / step)
        ):
            raise Error(f"can't tell the length of the range from {first} to {last} in steps of {step}")
        length, exact, default = max(math.ceil((last - first) / step), 0), "float64", "float32"
    else:
        step = as_integer(step, "the step of a range")
        length = sym.maximum(sym.ceildiv(last - first if step > 0 else first - last, abs(step)), 0)
        exact = default = "int64"
    steps = elementwise.multiply(converted(movement.iota(length=length), exact), tensor(step, exact))
    return converted(
        elementwise.add(steps, tensor(first, exact)), default if dtype is None else as_dtype(dtype)
    )


def _as_end(end: Dim | str | float) -> Dim | float:
    if isinstance(end, str):
        return sym.parse_dim(end)
    return end if isinstance(end, sym.Expr | float) else as_integer(end, "the end of a range")
