"""Arithmetic, comparisons, logic and casts."""

import functools
import math

from tilewright.dialects.graph import elementwise
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.frontends.activations import is_infinite, sign
from tilewright.frontends.arrays import clip, full, item
from tilewright.frontends.broadcasting import aligned
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.training_marks import dropout_when_trained
from tilewright.frontends.values import Value, apply
from tilewright.frontends.wrappers import broadcasting, direct
from tilewright.tensor_type import FLOATS, accumulator


def _direct(op: GraphOp) -> Converter:
    return broadcasting(direct(op))


def _variadic(op: GraphOp) -> Converter:
    return lambda node, *operands: functools.reduce(functools.partial(apply, op), aligned(*operands))


def _swapped(op: GraphOp) -> Converter:
    return lambda node, a, b: apply(op, *aligned(b, a))


def _mean(node: Node, *operands: Value) -> Value:
    first, *rest = (x.astype(accumulator(x.dtype)) for x in aligned(*operands))
    return (sum(rest, first) / len(operands)).astype(operands[0].dtype)


def _mod(node: Node, a: Value, b: Value) -> Value:
    return apply(elementwise.fmod if node.flag("fmod") else elementwise.remainder, *aligned(a, b))


def _pow(node: Node, base: Value, exponent: Value) -> Value:
    if base.dtype in FLOATS or exponent.dtype in FLOATS:
        dtype = base.dtype if base.dtype in FLOATS and exponent.dtype != "float64" else "float64"
        dtype = dtype if dtype == exponent.dtype else accumulator(dtype)
    else:
        dtype = "int64"
    return apply(elementwise.power, *aligned(base.astype(dtype), exponent.astype(dtype))).astype(base.dtype)


def _shift(node: Node, x: Value, amount: Value) -> Value:
    is_left = node.choice("direction", "LEFT", "RIGHT") == "LEFT"
    return apply(elementwise.left_shift if is_left else elementwise.right_shift, *aligned(x, amount))


def _clip(node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if node.version < 11:
        return clip(x, *(node.real(name) if node.has(name) else None for name in ("min", "max")))
    return clip(x, low and item(low, "min"), high and item(high, "max"))


def _is_inf(node: Node, x: Value) -> Value:
    negative, positive = node.flag("detect_negative"), node.flag("detect_positive")
    if negative and positive:
        return is_infinite(x)
    if negative or positive:
        return apply(elementwise.equal, x, math.inf if positive else -math.inf)
    return full(x.shape, False, "bool")


def _dropout(node: Node, x: Value, *_: Value | None) -> list[Value]:
    if node.has("training_mode") and node.number("training_mode") != 0:
        expect(node.has("ratio") and node.number("ratio") == 0, "Dropout in training mode is not supported")
    node.ignore("seed")
    if not node.is_late("ratio"):
        x = dropout_when_trained(x, node.real("ratio") if node.has("ratio") else 0.5)
    if not node.wants_output(1):
        return [x]
    return [x, full(x.shape, 1, "bool" if node.version >= 10 else x.dtype)]


CONVERTERS: dict[str, Converter] = {
    "Abs": _direct(elementwise.absolute),
    "Acos": _direct(elementwise.acos),
    "Acosh": _direct(elementwise.acosh),
    "Add": _direct(elementwise.add),
    "And": _direct(elementwise.logical_and),
    "Asin": _direct(elementwise.asin),
    "Asinh": _direct(elementwise.asinh),
    "Atan": _direct(elementwise.atan),
    "Atanh": _direct(elementwise.atanh),
    "BitShift": _shift,
    "BitwiseAnd": _direct(elementwise.bitwise_and),
    "BitwiseNot": _direct(elementwise.bitwise_not),
    "BitwiseOr": _direct(elementwise.bitwise_or),
    "BitwiseXor": _direct(elementwise.bitwise_xor),
    "Ceil": _direct(elementwise.ceil),
    "Clip": _clip,
    "Cos": _direct(elementwise.cos),
    "Cosh": _direct(elementwise.cosh),
    "Div": _direct(elementwise.divide),
    "Dropout": _dropout,
    "Equal": _direct(elementwise.equal),
    "Erf": _direct(elementwise.erf),
    "Exp": _direct(elementwise.exp),
    "Expm1": _direct(elementwise.expm1),
    "Floor": _direct(elementwise.floor),
    "Greater": _swapped(elementwise.less),
    "GreaterOrEqual": _swapped(elementwise.less_equal),
    "Identity": lambda node, x: x,
    "IsInf": _is_inf,
    "IsNaN": _direct(elementwise.isnan),
    "Less": _direct(elementwise.less),
    "LessOrEqual": _direct(elementwise.less_equal),
    "Log": _direct(elementwise.log),
    "Log1p": _direct(elementwise.log1p),
    "Max": _variadic(elementwise.maximum),
    "Mean": _mean,
    "Min": _variadic(elementwise.minimum),
    "Mod": _mod,
    "Mul": _direct(elementwise.multiply),
    "Neg": _direct(elementwise.negative),
    "Not": _direct(elementwise.logical_not),
    "Or": _direct(elementwise.logical_or),
    "Pow": _pow,
    "Reciprocal": lambda node, x: 1 / x,
    "Round": _direct(elementwise.rint),
    "Sign": lambda node, x: sign(x),
    "Sin": _direct(elementwise.sin),
    "Sinh": _direct(elementwise.sinh),
    "Sqrt": _direct(elementwise.sqrt),
    "Sub": _direct(elementwise.subtract),
    "Sum": _variadic(elementwise.add),
    "Tan": _direct(elementwise.tan),
    "Where": _direct(elementwise.where),
    "Xor": _direct(elementwise.logical_xor),
}
