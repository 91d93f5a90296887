"""Layers of neural networks that keep their input's shape."""

from mlir import ir

from tilewright.dialects.graph import elementwise, modes, movement, reduction
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.ops import converted
from tilewright.dialects.types import type_of
from tilewright.graph.expr import operator
from tilewright.graph.ops.arguments import (
    Operand,
    as_axis,
    describe,
    reshaped,
    shape_of,
    tensor,
    tensors,
)
from tilewright.tensor_type import FLOATS, accumulator


@operator
def bias_add(x: ir.Value, bias: ir.Value, axis: int = -1) -> ir.Value:
    """Add a vector along one axis."""
    x, bias = tensors("bias_add", x, bias)
    shape, own = shape_of(x), shape_of(bias)
    axis = as_axis(axis, len(shape))
    fits = len(own) == 1 and (own[0] == shape[axis] or not isinstance(own[0] - shape[axis], int))
    expect(fits, f"can't add a bias of {describe(bias)} along axis {axis} of {describe(x)}")
    return elementwise.add(x, reshaped(bias, (shape[axis], *[1] * (len(shape) - axis - 1))))


@operator
def softmax(x: ir.Value, axis: int = -1) -> ir.Value:
    """exp(x), scaled so that it sums to 1 along the axis."""
    return reduction.softmax(x, axis=as_axis(axis, len(shape_of(x))))


@operator
def log_softmax(x: ir.Value, axis: int = -1) -> ir.Value:
    """The logarithm of `softmax`, which stays finite where that would round to 0."""
    return reduction.log_softmax(x, axis=as_axis(axis, len(shape_of(x))))


@operator
def layer_norm(x: ir.Value, scale: Operand = 1, bias: Operand = 0, epsilon: float = 1e-5) -> ir.Value:
    """Give the last axis mean 0 and variance 1, then scale and shift it by vectors or numbers."""
    row = shape_of(x)[-1:]
    x, *given = tensors("layer_norm", x, scale, bias)
    vectors = [each if shape_of(each) else movement.broadcast_to(each, shape=row) for each in given]
    return reduction.layer_norm(x, *vectors, epsilon=float(epsilon))


@operator
def dropout(x: ir.Value, rate: float = 0.5, training: bool = False, seed: Operand | None = None) -> ir.Value:
    """In training, zero each element with probability `rate` and scale the others up. Otherwise, `x`.

    A `Trainer` turns it on for its steps. With `training` it is always on, and the mask depends on `seed`
    alone, so pass an integer scalar that differs from call to call.
    """
    dtype = type_of(x).dtype
    expect(dtype in FLOATS, f"dropout is not defined on {dtype}, only on floats")
    expect(isinstance(rate, int | float) and 0 <= rate < 1, "the rate of dropout must be a number in [0, 1)")
    expect(isinstance(training, bool), "training must be True or False")
    if rate == 0:
        return x
    if not training:
        return modes.dropout(x, rate=float(rate), shared=())
    expect(seed is not None, "dropout in training needs a seed: an integer, or a scalar tensor of one")
    return modes.with_dropped(x, tensor(seed), rate)


@operator
def batch_norm(
    x: ir.Value,
    scale: ir.Value,
    bias: ir.Value,
    mean: ir.Value,
    variance: ir.Value,
    axis: int = 1,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
) -> ir.Value:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, with vectors along one axis.

    A `Trainer`'s steps use the batch's own statistics, and move `mean` and `variance` towards them.
    """
    dtype, axis = type_of(x := tensor(x)).dtype, as_axis(axis, len(shape_of(x)))
    wide = [converted(tensor(each), accumulator(dtype)) for each in (x, scale, bias, mean, variance)]
    return converted(
        modes.batch_norm(*wide, axis=axis, epsilon=float(epsilon), momentum=float(momentum)), dtype
    )
