"""Scalar operations as arith and math ops. None of them has undefined behaviour."""

from collections.abc import Sequence

import numpy as np
from mlir import ir
from mlir.dialects import arith

from tilewright.dialects.loop import halves
from tilewright.dialects.loop.scalar import COMPARISONS
from tilewright.dialects.types import scalar_type
from tilewright.dialects.walk import constant, create
from tilewright.errors import Error
from tilewright.tensor_type import FLOATS, HALVES, SIGNED

_MATH = (
    *("exp", "log", "sqrt", "tanh", "erf", "sin", "cos", "floor", "ceil", "roundeven"),
    *("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh"),
)

# The op for floats, for signed integers, and for unsigned integers and bools.
_OPS: dict[str, tuple[str | None, str | None, str | None]] = {
    "add": ("arith.addf", "arith.addi", "arith.addi"),
    "sub": ("arith.subf", "arith.subi", "arith.subi"),
    "mul": ("arith.mulf", "arith.muli", "arith.muli"),
    "div": ("arith.divf", "arith.divsi", "arith.divui"),
    "rem": ("arith.remf", "arith.remsi", "arith.remui"),
    "min": ("arith.minimumf", "arith.minsi", "arith.minui"),
    "max": ("arith.maximumf", "arith.maxsi", "arith.maxui"),
    "and": (None, "arith.andi", "arith.andi"),
    "or": (None, "arith.ori", "arith.ori"),
    "xor": (None, "arith.xori", "arith.xori"),
    "shl": (None, "arith.shli", "arith.shli"),
    "shr": (None, "arith.shrsi", "arith.shrui"),
    "neg": ("arith.negf", None, None),
    "abs": ("math.absf", "math.absi", None),
    "fma": ("math.fma", None, None),
    "pow": ("math.powf", None, None),
    **{name: (f"math.{name}", None, None) for name in _MATH},
}


def emit_operation(
    name: str, dtype: str, operands: Sequence[ir.Value], **attributes: ir.Attribute
) -> ir.Value:
    """`dtype` is the operands' type."""
    if name in COMPARISONS:
        return _compare(name, dtype, *operands)
    if dtype not in FLOATS:
        if name == "neg":
            return arith.subi(constant(operands[0].type, 0), operands[0])
        if name == "abs" and dtype not in SIGNED:
            return operands[0]
    op = _OPS[name][0 if dtype in FLOATS else 1 if dtype in SIGNED else 2]
    if op is None:
        raise Error(f"{name} is not defined on {dtype}")
    if name in ("div", "rem") and dtype not in FLOATS:
        return _divide_integers(name, op, dtype, *operands)
    if name in ("shl", "shr"):
        return _shift(op, *operands)
    if name in ("min", "max") and dtype in FLOATS:
        # Telling -0.0 from 0.0 would triple the cost on x86. NaN still propagates.
        attributes["fastmath"] = fastmath("nsz")
    return create(op, operands[0].type, operands, **attributes)


def fastmath(flag: str) -> ir.Attribute:
    return ir.Attribute.parse(f"#arith.fastmath<{flag}>")


def _compare(name: str, dtype: str, a: ir.Value, b: ir.Value) -> ir.Value:
    if dtype in FLOATS:
        return arith.cmpf(arith.CmpFPredicate["UNE" if name == "ne" else f"O{name.upper()}"], a, b)
    sign = "" if name in ("eq", "ne") else "s" if dtype in SIGNED else "u"
    return arith.cmpi(arith.CmpIPredicate[sign + name], a, b)


def _divide_integers(name: str, op: str, dtype: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """The hardware traps on x/0 and on the lowest value over -1. As in numpy, they give 0 and wrap."""
    zero, one = constant(a.type, 0), constant(a.type, 1)
    special = {0: zero}
    if dtype in SIGNED:
        special[-1] = arith.subi(zero, a) if name == "div" else zero
    tests = {divisor: _compare("eq", dtype, b, constant(a.type, divisor)) for divisor in special}
    for test in tests.values():
        b = arith.select(test, one, b)
    result = create(op, a.type, [a, b])
    for divisor, value in special.items():
        result = arith.select(tests[divisor], value, result)
    return result


def _shift(op: str, a: ir.Value, amount: ir.Value) -> ir.Value:
    """LLVM gives poison for an amount outside the width. As in numpy, every bit is then shifted out."""
    most = constant(a.type, a.type.width - 1)
    shifted = create(op, a.type, [a, arith.minui(amount, most)])
    if op == "arith.shrsi":
        return shifted
    return arith.select(arith.cmpi(arith.CmpIPredicate.ugt, amount, most), constant(a.type, 0), shifted)


def emit_bitcast(value: ir.Value, target: str) -> ir.Value:
    result = scalar_type(target)
    return value if result == value.type else arith.bitcast(result, value)


def emit_cast(value: ir.Value, source: str, target: str) -> ir.Value:
    if source in HALVES:
        return emit_cast(halves.widen(value, source), "float32", target)
    if target in HALVES:
        # Through float64, which holds integers exactly up to 2**53, so that they are rounded once.
        return halves.narrow(value if source == "float32" else emit_cast(value, source, "float64"), target)
    result = scalar_type(target)
    if target == "bool":
        return _compare("ne", source, value, constant(value.type, 0))
    if source in FLOATS and target not in FLOATS:
        return _float_to_integer(value, source, target)
    if source not in FLOATS and target in FLOATS:
        return create("arith.sitofp" if source in SIGNED else "arith.uitofp", result, [value])
    if result.width == value.type.width:
        return value
    if result.width < value.type.width:
        return create("arith.truncf" if source in FLOATS else "arith.trunci", result, [value])
    widen = "arith.extf" if source in FLOATS else "arith.extsi" if source in SIGNED else "arith.extui"
    return create(widen, result, [value])


def _float_to_integer(value: ir.Value, source: str, target: str) -> ir.Value:
    """Saturate, with NaN as 0: out of range, LLVM's conversion gives poison."""
    limits, result = np.iinfo(target), scalar_type(target)
    converted = create("arith.fptosi" if target in SIGNED else "arith.fptoui", result, [value])
    for test, limit in ("le", limits.min), ("ge", limits.max):
        beyond = _compare(test, source, value, constant(value.type, limit))
        converted = arith.select(beyond, constant(result, limit), converted)
    return arith.select(_compare("ne", source, value, value), constant(result, 0), converted)
