"""Conversions between half precision and wider floats. Those of bfloat16 are integer arithmetic."""

from mlir import ir
from mlir.dialects import arith, math

from tilewright.dialects.types import scalar_type
from tilewright.dialects.walk import constant

_QUIET_NAN = 0x7FC0


def widen(value: ir.Value, dtype: str) -> ir.Value:
    """To float32, which is exact."""
    single, word = scalar_type("float32"), scalar_type("int32")
    if dtype == "float16":
        return arith.extf(single, value)
    return arith.bitcast(single, arith.shli(arith.extui(word, value), constant(word, 16)))


def narrow(value: ir.Value, dtype: str) -> ir.Value:
    """From float32 or float64, to the nearest value, and to the even one in a tie."""
    half, word = scalar_type(dtype), scalar_type("int32")
    if value.type.width == 64:
        value = _round_to_odd(value)
    if dtype == "float16":
        return arith.truncf(half, value)
    bits, shift = arith.bitcast(word, value), constant(word, 16)
    odd = arith.andi(arith.shrui(bits, shift), constant(word, 1))
    rounded = arith.shrui(arith.addi(bits, arith.addi(odd, constant(word, 0x7FFF))), shift)
    is_nan = arith.cmpf(arith.CmpFPredicate.UNO, value, value)
    return arith.trunci(half, arith.select(is_nan, constant(word, _QUIET_NAN), rounded))


def _round_to_odd(value: ir.Value) -> ir.Value:
    """A float32 whose last bit says if anything was lost, so that a second rounding meets no false tie."""
    single, word = scalar_type("float32"), scalar_type("int32")
    nearest = arith.truncf(single, value)
    back = arith.extf(value.type, nearest)
    overshot = arith.cmpf(arith.CmpFPredicate.OGT, math.absf(back), math.absf(value))
    inexact = arith.cmpf(arith.CmpFPredicate.ONE, back, value)
    truncated = arith.subi(arith.bitcast(word, nearest), arith.extui(word, overshot))
    return arith.bitcast(single, arith.ori(truncated, arith.extui(word, inexact)))
