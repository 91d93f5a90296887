"""Sums of terms `factor * exp(exponent)` that can't overflow: the running state of an online softmax.

The sum keeps the largest exponent so far, and rescales its factor whenever that grows. A reducer carries one
value, so the two float32 numbers are the halves of one int64.
"""

import numpy as np

from tilewright.dialects.loop.scalar import Scalar, apply, constant, reinterpreted, select
from tilewright.dialects.loop.tensors import reducer

_HALF = 32


def least_finite(dtype: str) -> Scalar:
    return constant(float(np.finfo(dtype).min), dtype)


def scaled(exponent: Scalar, factor: Scalar) -> Scalar:
    """The exponent must not be -inf: `least_finite` is the one for a term that counts for nothing."""
    high, low = (reinterpreted(each, "uint32").astype("int64") for each in (exponent, factor))
    return apply("shl", high, _HALF) | low


def factor_of(pair: Scalar) -> Scalar:
    return reinterpreted(pair.astype("int32"), "float32")


def _exponent_of(pair: Scalar) -> Scalar:
    return factor_of(apply("shr", pair, _HALF))


def _add(a: Scalar, b: Scalar) -> Scalar:
    (p, x), (q, y) = ((_exponent_of(pair), factor_of(pair)) for pair in (a, b))
    rises = q > p
    rescaled = select(rises, x, y) * apply("exp", -abs(p - q))
    return scaled(select(rises, q, p), select(rises, y, x) + rescaled)


def _nothing(dtype: str) -> Scalar:
    return constant(int(np.finfo("float32").min.view("int32")) << _HALF, dtype)


reduce_scaled = reducer(_add, _nothing)
