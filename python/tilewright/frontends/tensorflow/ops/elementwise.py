"""Arithmetic, comparisons, logic, activations and casts."""

import math

from tilewright.dialects.graph import constants, elementwise, ops
from tilewright.dialects.graph.declare import GraphOp
from tilewright.frontends.activations import (
    clamped,
    elu,
    erfc,
    is_infinite,
    leaky_relu,
    selu,
    sign,
    softplus,
    softsign,
    truncated,
)
from tilewright.frontends.arrays import along, clip, equal, expect_rank, per_channel, where
from tilewright.frontends.tensorflow.node import Converter, Node
from tilewright.frontends.training_marks import without_gradient
from tilewright.frontends.values import Value, apply, from_ir
from tilewright.frontends.wrappers import broadcasting, direct, widened
from tilewright.tensor_type import FLOATS, itemsize

_DIRECT: dict[str, GraphOp] = {
    "Abs": elementwise.absolute,
    "Acos": elementwise.acos,
    "Acosh": elementwise.acosh,
    "Add": elementwise.add,
    "AddV2": elementwise.add,
    "Asin": elementwise.asin,
    "Asinh": elementwise.asinh,
    "Atan": elementwise.atan,
    "Atan2": elementwise.atan2,
    "Atanh": elementwise.atanh,
    "BitwiseAnd": elementwise.bitwise_and,
    "BitwiseOr": elementwise.bitwise_or,
    "BitwiseXor": elementwise.bitwise_xor,
    "Ceil": elementwise.ceil,
    "Cos": elementwise.cos,
    "Cosh": elementwise.cosh,
    "Div": elementwise.divide,
    "Erf": elementwise.erf,
    "Exp": elementwise.exp,
    "Expm1": elementwise.expm1,
    "Floor": elementwise.floor,
    "FloorMod": elementwise.remainder,
    "Invert": elementwise.bitwise_not,
    "IsNan": elementwise.isnan,
    "Less": elementwise.less,
    "LessEqual": elementwise.less_equal,
    "Log": elementwise.log,
    "Log1p": elementwise.log1p,
    "LogicalAnd": elementwise.logical_and,
    "LogicalNot": elementwise.logical_not,
    "LogicalOr": elementwise.logical_or,
    "Maximum": elementwise.maximum,
    "Minimum": elementwise.minimum,
    "Mod": elementwise.fmod,
    "Mul": elementwise.multiply,
    "Neg": elementwise.negative,
    "Pow": elementwise.power,
    "RealDiv": elementwise.divide,
    "Relu": elementwise.relu,
    "Rint": elementwise.rint,
    "SelectV2": elementwise.where,
    "Sigmoid": elementwise.sigmoid,
    "Sin": elementwise.sin,
    "Sinh": elementwise.sinh,
    "Sqrt": elementwise.sqrt,
    "Sub": elementwise.subtract,
    "Tan": elementwise.tan,
    "Tanh": elementwise.tanh,
    "TruncateMod": elementwise.fmod,
}


def _floor_divide(node: Node, a: Value, b: Value) -> Value:
    return apply(elementwise.floor, a / b) if a.dtype in FLOATS else apply(elementwise.floor_divide, a, b)


def _truncate_divide(node: Node, a: Value, b: Value) -> Value:
    return truncated(a / b) if a.dtype in FLOATS else a / b


def _equal(node: Node, a: Value, b: Value) -> Value:
    # Shapes that don't broadcast are refused either way.
    node.ignore("incompatible_shape_error")
    return equal(a, b)


def _shift(op: GraphOp) -> Converter:
    return lambda node, x, count: apply(op, x, clip(count, 0, 8 * itemsize(x.dtype) - 1))


def _erfc(node: Node, x: Value) -> Value:
    if (turned := _gelu_argument(x)) is not None:
        return 1 + apply(elementwise.erf, turned)
    return erfc(x, x.dtype)


def _gelu_argument(x: Value) -> Value | None:
    """-x, if x is `-y / sqrt(2)` as tf.nn.gelu writes it. GELU is then recognized, and needs no tail."""
    product = ops.produced_by(x.mlir, elementwise.multiply)
    negated = product and ops.produced_by(product.operands[0], elementwise.negative)
    if product is None or negated is None:
        return None
    factor = constants.scalar_value(product.operands[1])
    is_gelu = factor is not None and math.isclose(factor, math.sqrt(0.5), rel_tol=1e-6)
    return from_ir(negated.operands[0]) * from_ir(product.operands[1]) if is_gelu else None


def _select(node: Node, condition: Value, a: Value, b: Value) -> Value:
    """A vector chooses whole rows."""
    return where(along(condition, 0, a.rank) if condition.rank == 1 else condition, a, b)


def _bias_add(node: Node, x: Value, bias: Value) -> Value:
    expect_rank(x, 2)
    return x + per_channel(
        bias, x, "the bias", 1 if node.get("data_format", "NHWC") == "NCHW" else x.rank - 1
    )


def _unchanged(node: Node, x: Value) -> Value:
    node.ignore("message")
    return x


_BROADCASTING: dict[str, Converter] = {
    **{name: direct(op) for name, op in _DIRECT.items()},
    **dict.fromkeys(["CheckNumerics", "EnsureShape", "Snapshot"], _unchanged),
    **dict.fromkeys(
        ["PreventGradient", "StopGradient"], lambda node, x: without_gradient(_unchanged(node, x))
    ),
    "Bitcast": lambda node, x: apply(elementwise.bitcast, x, dtype=node["type"]),
    "Cast": lambda node, x: x.astype(node["DstT"]),
    "ClipByValue": lambda node, x, low, high: clamped(clamped(x, None, high), low, None),
    "DivNoNan": lambda node, a, b: where(equal(b, 0), 0, a / b),
    "Elu": lambda node, x: elu(x),
    "Equal": _equal,
    "Erfc": widened(_erfc),
    "FloorDiv": _floor_divide,
    "Greater": lambda node, a, b: a > b,
    "GreaterEqual": lambda node, a, b: a >= b,
    "Inv": lambda node, x: 1 / x,
    "IsFinite": lambda node, x: apply(elementwise.absolute, x) < math.inf,
    "IsInf": lambda node, x: is_infinite(x),
    "LeakyRelu": lambda node, x: leaky_relu(x, node["alpha"]),
    "LeftShift": _shift(elementwise.left_shift),
    "MulNoNan": lambda node, a, b: where(equal(b, 0), 0, a * b),
    "NotEqual": lambda node, a, b: ~_equal(node, a, b),
    "Reciprocal": lambda node, x: 1 / x,
    "Relu6": lambda node, x: clamped(x, 0, 6, is_flat_at_limits=True),
    "RightShift": _shift(elementwise.right_shift),
    "Round": lambda node, x: apply(elementwise.rint, x) if x.dtype in FLOATS else x,
    "Rsqrt": widened(lambda node, x: 1 / apply(elementwise.sqrt, x)),
    "Selu": widened(lambda node, x: selu(x)),
    "Sign": lambda node, x: sign(x),
    "Softplus": widened(lambda node, x: softplus(x)),
    "Softsign": widened(lambda node, x: softsign(x)),
    "Square": lambda node, x: x * x,
    "SquaredDifference": lambda node, a, b: (gap := a - b) * gap,
    "TruncateDiv": _truncate_divide,
    "Xdivy": lambda node, a, b: where(equal(a, 0), 0, a / b),
    "Xlog1py": lambda node, a, b: where(equal(a, 0), 0, a * apply(elementwise.log1p, b)),
    "Xlogy": lambda node, a, b: where(equal(a, 0), 0, a * apply(elementwise.log, b)),
}
CONVERTERS: dict[str, Converter] = {
    **{name: broadcasting(converter) for name, converter in _BROADCASTING.items()},
    "AddN": lambda node, first, *rest: sum(rest, first),
    "BiasAdd": _bias_add,
    "Select": _select,
}
