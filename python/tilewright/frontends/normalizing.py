"""Means, norms and the normalisations that are made of them."""

from collections.abc import Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, modes, reduction, window
from tilewright.frontends.arrays import axis_of, equal, per_channel, where
from tilewright.frontends.sliding import Slide, pooled
from tilewright.frontends.values import Value, apply
from tilewright.tensor_type import FLOATS, accumulator


def mean(x: Value, axes: Sequence[int]) -> Value:
    if x.dtype in FLOATS:
        return apply(reduction.reduce_mean, x, axes=axes)
    return (total(x.astype("int64"), axes) / sym.product(x.shape[axis] for axis in axes)).astype(x.dtype)


def total(x: Value, axes: Sequence[int]) -> Value:
    return apply(reduction.reduce_sum, x, axes=axes)


def l1_norm(x: Value, axes: Sequence[int]) -> Value:
    return total(apply(elementwise.absolute, x), axes)


def l2_norm(x: Value, axes: Sequence[int]) -> Value:
    return root(total(x * x, axes))


def root(x: Value, order: float = 2) -> Value:
    """A norm from its sum. At 0 it passes on no gradient, since the infinite slope there would give NaN."""
    x = where(equal(x, 0), 0, x)
    return apply(elementwise.sqrt, x) if order == 2 else apply(elementwise.power, x, 1 / order)


def root_mean_square(x: Value, axes: Sequence[int], epsilon: float) -> Value:
    return apply(elementwise.sqrt, mean(x * x, axes) + epsilon)


def standardized(x: Value, axes: Sequence[int], epsilon: float) -> Value:
    centred = x - mean(x, axes)
    return centred / root_mean_square(centred, axes, epsilon)


def batch_normalized(
    x: Value, axis: int, statistics: Sequence[Value], epsilon: float, momentum: float = 0.1
) -> Value:
    """`statistics` are the scale, the bias, the mean and the variance. `momentum` is a new batch's share."""
    wide = [each.astype(accumulator(x.dtype)) for each in (x, *statistics)]
    for vector in statistics:
        per_channel(vector, x, "each statistic", axis)
    y = apply(modes.batch_norm, *wide, axis=axis, epsilon=float(epsilon), momentum=float(momentum))
    return y.astype(x.dtype)


def response_normalized(x: Value, axis: int, size: int, bias: float, alpha: float, beta: float) -> Value:
    slides = [Slide()] * x.rank
    slides[axis_of(axis, x.rank)] = Slide(size, before=(size - 1) // 2, after=size // 2)
    return x / apply(elementwise.power, pooled(window.window_sum, x * x, slides) * alpha + bias, beta)
