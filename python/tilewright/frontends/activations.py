"""Elementwise functions that frameworks define alike, and that take a few graph ops each."""

import math

from tilewright.dialects.graph import elementwise
from tilewright.frontends.arrays import clip, equal, where
from tilewright.frontends.training_marks import without_gradient
from tilewright.frontends.values import Operand, Value, apply, scalar
from tilewright.tensor_type import FLOATS, SIGNED


def sign(x: Value) -> Value:
    if x.dtype in FLOATS:
        return where(x > 0, 1, where(x < 0, -1, without_gradient(x)))
    return clip(x, -1 if x.dtype in SIGNED else None, 1)


def truncated(x: Value) -> Value:
    return where(x < 0, apply(elementwise.ceil, x), apply(elementwise.floor, x))


def is_infinite(x: Value) -> Value:
    return equal(apply(elementwise.absolute, x), math.inf)


def clamped(x: Value, low: Operand | None, high: Operand | None, is_flat_at_limits: bool = False) -> Value:
    """`clip`, whose gradient at a limit is 1, or else 0, where that of `maximum` would be a half."""
    if x.dtype not in FLOATS:
        return clip(x, low, high)
    precedes = elementwise.less_equal if is_flat_at_limits else elementwise.less
    for limit, order in (low, 1), (high, -1):
        if limit is not None:
            limit = limit if isinstance(limit, Value) else scalar(limit, x.dtype)
            x = where(apply(precedes, *(x, limit)[::order]) | apply(elementwise.isnan, limit), limit, x)
    return x


def leaky_relu(x: Value, slope: Operand) -> Value:
    return where(x <= 0, x * slope, x)  # In each framework, the gradient at 0 is the slope.


def hard_sigmoid(x: Value, slope: float, offset: float) -> Value:
    return clip(x * slope + offset, 0, 1)


def elu(x: Value, alpha: float = 1) -> Value:
    # An overflow on the side that is not chosen would make the gradient NaN.
    return where(x < 0, apply(elementwise.expm1, clip(x, None, 0)) * alpha, x)


def selu(x: Value) -> Value:
    return elu(x, 1.6732632423543772) * 1.0507009873554805


def softplus(x: Value) -> Value:
    # log(1 + exp(x)) as written overflows. Unlike relu, maximum gives the right gradient at 0.
    tail = apply(elementwise.exp, -apply(elementwise.absolute, x))
    return apply(elementwise.maximum, x, 0) + apply(elementwise.log1p, tail)


def softsign(x: Value) -> Value:
    return x / (apply(elementwise.absolute, x) + 1)


def erfc(x: Value, precision: str) -> Value:
    """1 - erf(x) in `precision`, but in the tail, where that has no digits, Laplace's continued fraction."""
    # Near 0 the fraction divides by 0, and would make the gradient NaN though it is not chosen.
    fraction = far = where(is_far := x > 2, x, 2)
    for k in range(60 if x.dtype == "float64" else 12, 0, -1):
        fraction = far + (k / 2) / fraction
    tail = apply(elementwise.exp, -(far * far)) / (fraction * math.sqrt(math.pi))
    return where(is_far, tail, (1 - apply(elementwise.erf, x.astype(precision))).astype(x.dtype))
