"""exp, tanh, erf and log in float32, as straight-line arithmetic that any vector unit has.

The formulas are accurate whether or not a target fuses their multiply-adds, and need no rounding
instruction, which SSE2 lacks. A NaN passes every clamp and is carried to the result by the polynomial.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith

from tilewright.dialects.loop.arithmetic import fastmath
from tilewright.dialects.module import Module
from tilewright.dialects.walk import constant, create, nested, replace
from tilewright.passes.registry import register

# From tools/fit_math.py, lowest power first.
_EXP = (0.9999998, 0.50000554, 0.1666117, 0.04191104, 0.0077968678, 0.0019467658)
_EXPM1 = (0.49999997, 0.16666546, 0.04166744, 0.008366257, 0.001387032)
_LOG1P = (-0.4999999, 0.33333945, -0.25001776, 0.1996224, -0.16570313, 0.14916356, -0.14307725, 0.087387964)
_ERF = (
    0.14104739,
    0.089525454,
    0.024528014,
    0.0034428495,
    0.001171842,
    0.00044788743,
    -8.5324355e-05,
    3.3974397e-05,
)

_MANTISSA_BITS = 23
_SIGN_BIT = 1 << 31
_SQRT_HALF_BITS = 0x3F3504F3
_SMALLEST_NORMAL = 2.0**-126

# Adding this rounds to a whole number n, and leaves n plus the exponent's bias in the sum's low bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + 127

_LN2 = math.log(2)
# So few bits that its product with any exponent is exact.
_LN2_HIGH = math.floor(_LN2 * 2**15) / 2**15
_LN2_LOW = _LN2 - _LN2_HIGH


@register("expand-math")
def expand_math(module: Module) -> None:
    """Replace exp, tanh, erf and log on float32 scalars and vectors by branch-free arithmetic."""
    formulas = {"math.exp": _exp, "math.tanh": _tanh, "math.erf": _erf, "math.log": _log}
    for op in nested(module.mlir.operation, *formulas):
        operand = op.operands[0]
        if operand.type == _with_element(operand.type, ir.F32Type.get()):
            with ir.InsertionPoint(op), op.location:
                result = formulas[op.name](_Lanes(operand))
            replace(op, result.value)


def _exp(x: _Lanes) -> _Lanes:
    """2^n exp(r), with r in [0, ln 2).

    Rounding n down makes 2^n zero just where the result would be subnormal, which is slow to compute,
    and infinite just where it overflows.
    """
    x = x.at_least(-88.0).at_most(89.0)
    # A hair under a half, so that 0 is no tie and exp(0) is exactly 1.
    rounded = x.mul_add(1 / _LN2, 2**-25 - 0.5) + _ROUNDER
    n = rounded - _ROUNDER
    r = n.mul_add(-_LN2_LOW, n.mul_add(-_LN2_HIGH, x))
    return _polynomial(r, (1.0, *_EXP)) * _power_of_two(rounded)


def _tanh(x: _Lanes) -> _Lanes:
    """e / (e + 2), with e = exp(2|x|) - 1 = 2^n (exp(r) - 1) + (2^n - 1), which never cancels near 0."""
    size = x.magnitude().at_most(10.0)
    twice = size + size
    rounded = twice.mul_add(1 / _LN2, _ROUNDER)
    # One word of ln 2 is enough: tanh flattens much faster than the error grows with n.
    r = (rounded - _ROUNDER).mul_add(-_LN2, twice)
    scale = _power_of_two(rounded)
    e = scale.mul_add((r * r).mul_add(_polynomial(r, _EXPM1), r), scale - 1.0)
    return (e / (e + 2.0)).with_sign_of(x)


def _erf(x: _Lanes) -> _Lanes:
    """1 - (1 + u)^-8 for a polynomial u in |x|, as w / (w + 1) with w = (1 + u)^8 - 1.

    Nothing is subtracted, so it is accurate near 0, and the quotient reaches 1 but never passes it.
    """
    size = x.magnitude().at_most(4.0)
    w = size * _polynomial(size, _ERF)
    for _ in range(3):
        w = w.mul_add(w, w + w)
    return (w / (w + 1.0)).with_sign_of(x)


def _log(x: _Lanes) -> _Lanes:
    """n ln 2 + log(1 + f), with 1 + f in [sqrt(1/2), sqrt(2))."""
    is_subnormal = x.compare("OLT", _SMALLEST_NORMAL)
    offset = is_subnormal.select(x * 2.0**_MANTISSA_BITS, x).bits().apply("subi", _SQRT_HALF_BITS)
    n = offset.apply("shrsi", _MANTISSA_BITS).convert("sitofp", ir.F32Type.get())
    n = is_subnormal.select(n - _MANTISSA_BITS, n)
    f = offset.apply("andi", 2**_MANTISSA_BITS - 1).apply("addi", _SQRT_HALF_BITS).floats() - 1.0
    log1p = (f * f).mul_add(_polynomial(f, _LOG1P), f)
    result = n.mul_add(_LN2_HIGH, n.mul_add(_LN2_LOW, log1p))
    result = x.compare("OLT", math.inf).select(result, x)
    result = x.compare("OEQ", 0.0).select(x.like(-math.inf), result)
    return x.compare("OLT", 0.0).select(x.like(math.nan), result)


def _polynomial(x: _Lanes, coefficients: Sequence[float]) -> _Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.mul_add(x, coefficient)
    return total


def _power_of_two(rounded: _Lanes) -> _Lanes:
    """2^n from n + _ROUNDER. It is 0 for n = -127, and infinite for n = 128."""
    return rounded.bits().apply("shli", _MANTISSA_BITS).floats()


def _with_element(shape: ir.Type, element: ir.Type) -> ir.Type:
    if isinstance(shape, ir.VectorType):
        return ir.VectorType.get(shape.shape, element, scalable=shape.scalable_dims)
    return element


@dataclass(frozen=True)
class _Lanes:
    """A scalar or a vector whose methods emit arith ops. A Python number stands for itself in every lane."""

    value: ir.Value

    def like(self, other: _Lanes | float) -> _Lanes:
        return other if isinstance(other, _Lanes) else _Lanes(constant(self.value.type, other))

    def apply(self, name: str, other: _Lanes | float, **attributes: ir.Attribute) -> _Lanes:
        operands = [self.value, self.like(other).value]
        return _Lanes(create(f"arith.{name}", self.value.type, operands, **attributes))

    def convert(self, name: str, element: ir.Type) -> _Lanes:
        return _Lanes(create(f"arith.{name}", _with_element(self.value.type, element), [self.value]))

    def __add__(self, other: _Lanes | float) -> _Lanes:
        return self.apply("addf", other)

    def __sub__(self, other: _Lanes | float) -> _Lanes:
        return self.apply("subf", other)

    def __mul__(self, other: _Lanes | float) -> _Lanes:
        return self.apply("mulf", other)

    def __truediv__(self, other: _Lanes | float) -> _Lanes:
        return self.apply("divf", other)

    def mul_add(self, factor: _Lanes | float, term: _Lanes | float) -> _Lanes:
        """One instruction where the target has it. math.fma would be a library call where it hasn't."""
        contract = fastmath("contract")
        return self.apply("mulf", factor, fastmath=contract).apply("addf", term, fastmath=contract)

    def compare(self, predicate: str, other: _Lanes | float) -> _Lanes:
        return _Lanes(arith.cmpf(arith.CmpFPredicate[predicate], self.value, self.like(other).value))

    def select(self, if_true: _Lanes, if_false: _Lanes) -> _Lanes:
        return _Lanes(arith.select(self.value, if_true.value, if_false.value))

    # In this form a clamp keeps NaN and is one instruction on x86, which arith.minimumf is not.
    def at_most(self, limit: float) -> _Lanes:
        bound = self.like(limit)
        return self.compare("OGT", bound).select(bound, self)

    def at_least(self, limit: float) -> _Lanes:
        bound = self.like(limit)
        return self.compare("OLT", bound).select(bound, self)

    def bits(self) -> _Lanes:
        return self.convert("bitcast", ir.IntegerType.get_signless(32))

    def floats(self) -> _Lanes:
        return self.convert("bitcast", ir.F32Type.get())

    def magnitude(self) -> _Lanes:
        return self.bits().apply("andi", _SIGN_BIT - 1).floats()

    def with_sign_of(self, other: _Lanes) -> _Lanes:
        """For a value whose own sign bit is clear."""
        return self.bits().apply("ori", other.bits().apply("andi", _SIGN_BIT)).floats()
