"""Conversions to and from the element types of 8 bits or fewer. Each element is the low bits of a byte."""

import math
from typing import Any

import numpy as np

from tilewright.dialects.loop.scalar import Scalar, apply, reinterpreted, select
from tilewright.tensor_type import FLOATS, HALVES, NARROW_FLOATS, NARROW_INTEGERS

_EXPONENT_ONLY = "float8_e8m0fnu"


def limits_of(dtype: str) -> Any:
    """numpy's `iinfo` or `finfo`, for narrow types too."""
    import ml_dtypes  # It takes half a second, which most compiles can do without.

    describe: Any = ml_dtypes.finfo if "float" in dtype else ml_dtypes.iinfo
    return describe(dtype)


def converted(value: Scalar, dtype: str) -> Scalar:
    """As in ml_dtypes. Out of range, a float becomes the integer 0, or else infinity, NaN or the largest."""
    if value.dtype in NARROW_INTEGERS:
        spare = 8 - limits_of(value.dtype).bits
        byte = reinterpreted(value, "uint8" if value.dtype.startswith("u") else "int8")
        return apply("shr", apply("shl", byte, spare), spare).astype(dtype)
    if value.dtype in NARROW_FLOATS:
        return _decoded(reinterpreted(value, "uint8").astype("int32"), value.dtype).astype(dtype)
    if dtype in NARROW_INTEGERS:
        limits, whole = limits_of(dtype), value.astype("int64")
        if value.dtype in FLOATS:
            whole = select((whole < limits.min) | (whole > limits.max), 0, whole)
        code = whole & (2**limits.bits - 1)
    else:
        code = _encoded(value.astype("float32" if value.dtype in (*HALVES, "float32") else "float64"), dtype)
    return reinterpreted(code.astype("uint8"), dtype)


def _code(number: float, dtype: str) -> int:
    return int(np.array(number, dtype).view("uint8"))


def _decoded(code: Scalar, dtype: str) -> Scalar:
    if dtype == _EXPONENT_ONLY:
        power = reinterpreted(select(code == 0, 1 << 22, apply("shl", code, 23)), "float32")
        return select(code == 255, math.nan, power)
    info = limits_of(dtype)
    sign = 1 << (info.bits - 1)
    size = code & (sign - 1)
    normal = reinterpreted(apply("shl", size, 23 - info.nmant) + ((126 + info.minexp) << 23), "float32")
    value = select(size < 1 << info.nmant, size.astype("float32") * float(info.smallest_subnormal), normal)
    value = select(size > _code(info.max, dtype), math.nan, value)
    if np.isinf(np.array(math.inf, dtype)):
        value = select(size == _code(math.inf, dtype), math.inf, value)
    value = select((code & sign) != 0, -value, value)
    return select(code == sign, math.nan, value) if dtype.endswith("fnuz") else value


def _encoded(value: Scalar, dtype: str) -> Scalar:
    info, wide = limits_of(dtype), np.finfo(value.dtype)
    word, dropped = f"int{wide.bits}", wide.nmant - info.nmant
    bits = reinterpreted(abs(value), word)
    if dtype == _EXPONENT_ONLY:
        power = apply("shr", bits + (1 << (dropped - 1)), dropped) - (wide.maxexp - 128)
        return select((value > 0) & (power < 255), select(value < 1.5 * 2.0**-127, 0, power), 255)
    # To the nearest, and to the even one in a tie.
    rounded = apply("shr", bits + ((1 << (dropped - 1)) - 1) + (apply("shr", bits, dropped) & 1), dropped)
    normal = rounded - ((info.minexp - wide.minexp) << info.nmant)
    tiny = apply("roundeven", abs(value) / float(info.smallest_subnormal)).astype(word)
    size = select(abs(value) < float(info.smallest_normal), tiny, normal)
    size = select(size > _code(info.max, dtype), _code(math.inf, dtype), size)
    is_negative, nan, sign = reinterpreted(value, word) < 0, _code(math.nan, dtype), 1 << (info.bits - 1)
    if dtype.endswith("fnuz"):
        is_negative = is_negative & (size != 0)
    return select(value != value, nan, select(is_negative, size | sign, size))
