"""Arithmetic, activations, comparisons and logic."""

import functools
import math
import operator
from collections.abc import Callable

from tilewright.dialects.graph import elementwise as ops
from tilewright.dialects.graph.declare import GraphOp
from tilewright.frontends.activations import clamped, erfc, is_infinite, softplus, truncated
from tilewright.frontends.arrays import equal, full, where
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import as_value, promoted
from tilewright.frontends.torch.sizes import Number
from tilewright.frontends.values import Value, apply
from tilewright.tensor_type import FLOATS, itemsize

Rule = Callable[..., Value]


def _arithmetic(op: GraphOp | Rule) -> Converter:
    """All the arguments are operands."""
    rule = functools.partial(apply, op) if isinstance(op, GraphOp) else op
    return lambda node, *operands: rule(*promoted(node.dtype, *operands))


def _rounding(rule: Rule) -> Converter:
    return lambda node, x: rule(x) if x.dtype in FLOATS else x


def _comparison(rule: Rule) -> Converter:
    def convert(node: Node, a: Number, b: Number) -> Value:
        dtype = node.common_dtype()
        return rule(*promoted(dtype, as_value(a, dtype), as_value(b, dtype)))

    return convert


def _logical(op: GraphOp) -> Converter:
    return lambda node, *operands: apply(op, *(as_value(x, "bool") for x in operands))


def _bitwise(on_integers: GraphOp, on_bools: GraphOp) -> Converter:
    return lambda node, *xs: (_logical(on_bools) if node.dtype == "bool" else _arithmetic(on_integers))(
        node, *xs
    )


def _scaled(rule: Rule) -> Converter:
    def convert(node: Node, a: Number, b: Number, alpha: Number = 1) -> Value:
        left, right = promoted(node.dtype, a, b)
        return rule(left, right if alpha == 1 else right * promoted(node.dtype, alpha)[0])

    return convert


def _divide(node: Node, a: Number, b: Number, rounding_mode: str | None = None) -> Value:
    left, right = promoted(node.dtype, a, b)
    if rounding_mode == "floor":
        return apply(ops.floor_divide, left, right)
    return truncated(left / right) if rounding_mode and node.dtype in FLOATS else left / right


def _power(node: Node, base: Number, exponent: Number) -> Value:
    x, y = promoted(node.dtype, base, exponent)
    if x.dtype not in FLOATS or exponent not in (0.5, -0.5, -1, -2):
        return apply(ops.power, x, y)
    magnitude = x if exponent == -1 else x * x if exponent == -2 else apply(ops.sqrt, x)
    return magnitude if exponent == 0.5 else 1 / magnitude


def _round_to(node: Node, x: Value, decimals: int) -> Value:
    x, scale = promoted(node.dtype, x, 10.0 ** abs(decimals))
    return apply(ops.rint, x * scale) / scale if decimals >= 0 else apply(ops.rint, x / scale) * scale


def _clamp(node: Node, x: Value, *limits: Number | None, is_flat_at_limits: bool = False) -> Value:
    low, high = (None if limit is None else promoted(node.dtype, limit)[0] for limit in limits)
    return clamped(promoted(node.dtype, x)[0], low, high, is_flat_at_limits)


def _ramp(x: Value) -> Value:
    return clamped(x + 3, 0, 6, is_flat_at_limits=True)


def _sinc(x: Value) -> Value:
    angle = where(is_zero := equal(x, 0), 1, x * math.pi)  # 0 / 0 would make the gradient NaN.
    return where(is_zero, 1, apply(ops.sin, angle) / angle)


def _softplus(x: Value, beta: Value, threshold: Value) -> Value:
    return where(x * beta > threshold, x, softplus(x * beta) / beta)


def _elu(x: Value, alpha: Value, scale: Value, input_scale: Value) -> Value:
    # An overflow on the side that is not chosen would make the gradient NaN.
    return where(x > 0, x * scale, apply(ops.expm1, where(x > 0, 0, x) * input_scale) * (alpha * scale))


def _is_infinite(node: Node, x: Value) -> Value:
    return is_infinite(x) if x.dtype in FLOATS else full(x.shape, False, "bool")


def _sign_bit(x: Value) -> Value:
    return (apply(ops.bitcast, x, dtype=f"int{8 * itemsize(x.dtype)}") if x.dtype in FLOATS else x) < 0


def _copy_sign(x: Value, signs: Value) -> Value:
    magnitude = apply(ops.absolute, x)
    return where(_sign_bit(signs), -magnitude, magnitude)


def _hypotenuse(a: Value, b: Value) -> Value:
    """Scaled by the longer side, whose square might overflow."""
    a, b = apply(ops.absolute, a), apply(ops.absolute, b)
    long, short = apply(ops.maximum, a, b), apply(ops.minimum, a, b)
    ratio = short / where(long > 0, long, 1)
    return where(equal(a, math.inf) | equal(b, math.inf), math.inf, long * apply(ops.sqrt, 1 + ratio * ratio))


def _skipping_nan(op: GraphOp) -> Rule:
    return lambda a, b: where(equal(a, a), where(equal(b, b), apply(op, a, b), a), b)


_DIRECT = {
    "abs": ops.absolute,
    "neg": ops.negative,
    "mul.Tensor|Scalar": ops.multiply,
    "floor_divide.default|Scalar": ops.floor_divide,
    "fmod.Tensor|Scalar": ops.fmod,
    "remainder.Tensor|Scalar|Scalar_Tensor": ops.remainder,
    "bitwise_left_shift.Tensor|Tensor_Scalar|Scalar_Tensor": ops.left_shift,
    "bitwise_right_shift.Tensor|Tensor_Scalar|Scalar_Tensor": ops.right_shift,
    "__lshift__.Tensor|Scalar": ops.left_shift,
    "__rshift__.Tensor|Scalar": ops.right_shift,
    **{op.name: op for op in (ops.maximum, ops.minimum, ops.relu, ops.sigmoid, ops.sqrt, ops.erf)},
    **{op.name: op for op in (ops.exp, ops.expm1, ops.log, ops.log1p)},
    **{op.name: op for op in (ops.sin, ops.cos, ops.tan, ops.asin, ops.acos, ops.atan, ops.atan2)},
    **{op.name: op for op in (ops.sinh, ops.cosh, ops.tanh, ops.asinh, ops.acosh, ops.atanh)},
}

CONVERTERS: dict[str, Converter] = {
    **{key: _arithmetic(op) for key, op in _DIRECT.items()},
    "add.Tensor|Scalar": _scaled(operator.add),
    "sub.Tensor|Scalar": _scaled(operator.sub),
    "div.Tensor|Scalar|Tensor_mode|Scalar_mode": _divide,
    "pow.Tensor_Tensor|Tensor_Scalar|Scalar": _power,
    "reciprocal": _arithmetic(lambda x: 1 / x),
    "rsqrt": _arithmetic(lambda x: 1 / apply(ops.sqrt, x)),
    "exp2": _arithmetic(lambda x: apply(ops.power, 2, x)),
    # In float64, so that a power of the base gives a whole number.
    "log2": _arithmetic(lambda x: apply(ops.log, x.astype("float64")) / math.log(2)),
    "log10": _arithmetic(lambda x: apply(ops.log, x.astype("float64")) / math.log(10)),
    "erfc": _arithmetic(lambda x: erfc(x, "float64")),
    "sinc": _arithmetic(_sinc),
    "hypot": _arithmetic(_hypotenuse),
    "fmax": _arithmetic(_skipping_nan(ops.maximum)),
    "fmin": _arithmetic(_skipping_nan(ops.minimum)),
    "copysign.Tensor|Scalar": _arithmetic(_copy_sign),
    "signbit": lambda node, x: _sign_bit(*promoted(x.dtype, x)),
    "sign": _arithmetic(lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)),
    "floor": _rounding(functools.partial(apply, ops.floor)),
    "ceil": _rounding(functools.partial(apply, ops.ceil)),
    "round": _rounding(functools.partial(apply, ops.rint)),
    "trunc": _rounding(truncated),
    "round.decimals": _round_to,
    "clamp.default|Tensor": _clamp,
    "hardtanh": functools.partial(_clamp, is_flat_at_limits=True),
    "hardsigmoid": _arithmetic(lambda x: _ramp(x) / 6),
    "hardswish": _arithmetic(lambda x: x * _ramp(x) / 6),
    "leaky_relu": _arithmetic(lambda x, slope: where(x > 0, x, x * slope)),
    "elu": _arithmetic(_elu),
    "softplus": _arithmetic(_softplus),
    "gelu": lambda node, x, approximate: apply(ops.gelu_tanh if approximate == "tanh" else ops.gelu, x),
    "eq.Tensor|Scalar": _comparison(equal),
    "ne.Tensor|Scalar": _comparison(lambda a, b: ~equal(a, b)),
    "lt.Tensor|Scalar": _comparison(operator.lt),
    "le.Tensor|Scalar": _comparison(operator.le),
    "gt.Tensor|Scalar": _comparison(operator.gt),
    "ge.Tensor|Scalar": _comparison(operator.ge),
    "isnan": lambda node, x: apply(ops.isnan, x) if x.dtype in FLOATS else full(x.shape, False, "bool"),
    "isinf": _is_infinite,
    "logical_and": _logical(ops.logical_and),
    "logical_or": _logical(ops.logical_or),
    "logical_xor": _logical(ops.logical_xor),
    "logical_not": _logical(ops.logical_not),
    "bitwise_and.Tensor|Scalar|Scalar_Tensor": _bitwise(ops.bitwise_and, ops.logical_and),
    "bitwise_or.Tensor|Scalar|Scalar_Tensor": _bitwise(ops.bitwise_or, ops.logical_or),
    "bitwise_xor.Tensor|Scalar|Scalar_Tensor": _bitwise(ops.bitwise_xor, ops.logical_xor),
    "bitwise_not": _bitwise(ops.bitwise_not, ops.logical_not),
    "where.self": lambda node, mask, *sides: where(
        mask.astype("bool"), *(as_value(x, node.dtype) for x in sides)
    ),
}
