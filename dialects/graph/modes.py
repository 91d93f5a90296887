"""Layers that act differently in training. Each is defined as it evaluates, and `set-mode` picks the form."""

from mlir import ir

from tilewright.dialects.attributes import Float, Int, Ints
from tilewright.dialects.graph import constants, elementwise
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_axes,
    expect_dtype,
    require_shape,
)
from tilewright.dialects.graph.random import random_uniform
from tilewright.dialects.loop.scalar import Scalar, apply
from tilewright.dialects.loop.tensors import Tensor, compute
from tilewright.dialects.types import type_of
from tilewright.symbolic import Dim, format_shape
from tilewright.tensor_type import FLOATS, accumulator


@declare(Kind.INJECTIVE)
def dropout(x: Tensor, *, rate: Float, shared: Ints) -> Tensor:
    """`x`. In training, elements become 0 at this rate, with one draw for all along the `shared` axes."""
    expect_dtype("dropout", FLOATS, x)
    expect_axes(x, *shared)
    expect(0 <= rate <= 1, f"the rate of dropout must be from 0 to 1, not {rate}")
    return compute(x.shape, lambda *i: x[i], "dropout")


def with_dropped(x: ir.Value, seed: ir.Value, rate: float, shared: tuple[int, ...] = ()) -> ir.Value:
    """`dropout` as it trains. What is kept is scaled up, so that the mean stays."""
    dtype, shape = type_of(x).dtype, [1 if k in shared else n for k, n in enumerate(type_of(x).shape)]
    dropped = elementwise.less(random_uniform(seed, shape=shape), constants.scalar(rate, "float32"))
    factor = constants.scalar(0 if rate == 1 else 1 / (1 - rate), accumulator(dtype))
    scaled = elementwise.multiply(elementwise.cast(x, dtype=accumulator(dtype)), factor)
    return elementwise.where(dropped, constants.scalar(0, dtype), elementwise.cast(scaled, dtype=dtype))


@declare(Kind.INJECTIVE)
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    axis: Int,
    epsilon: Float,
    momentum: Float,
) -> Tensor:
    """With vectors along `axis`. Training uses the batch's statistics, and moves these towards them."""
    expect_dtype("batch_norm", ("float32", "float64"), x, scale, bias, mean, variance)
    expect_axes(x, axis)
    for vector in scale, bias, mean, variance:
        shapes = format_shape(x.shape), format_shape(vector.shape)
        problem = f"can't normalise axis {axis} of {shapes[0]} with a {vector.name} of {shapes[1]}"
        require_shape((x.shape[axis],), vector.shape, problem)

    def element(*i: Dim) -> Scalar:
        k = i[axis]
        factor = scale[k] / apply("sqrt", variance[k] + epsilon)
        return x[i] * factor + (bias[k] - mean[k] * factor)

    return compute(x.shape, element, "batch_norm")
