"""Finds layer norm and GELU where an exporter has spelled them out. Run `simplify` and `graph-cse` first."""

import math
from collections.abc import Iterator

from mlir import ir

from tilewright.dialects.graph import constants, ops
from tilewright.dialects.graph.declare import GraphOp
from tilewright.dialects.graph.elementwise import (
    add,
    divide,
    erf,
    exp,
    gelu,
    gelu_tanh,
    log,
    maximum,
    multiply,
    sqrt,
    subtract,
    tanh,
)
from tilewright.dialects.graph.movement import broadcast_to, reshape
from tilewright.dialects.graph.reduction import layer_norm, log_softmax, reduce_max, reduce_mean, reduce_sum
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import users
from tilewright.passes.graph.rewrite import Sweep, rewrite
from tilewright.passes.registry import register

_TANH_SCALE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715
_PRODUCT_DEPTH = 4
_TOLERANCES = {"bfloat16": 8e-3, "float16": 1e-3, "float32": 3e-7, "float64": 1e-15}


@register("recognize")
def recognize(module: Module) -> None:
    """Replace decomposed layer norms, log-softmaxes and GELUs by single ops."""
    norms = [([divide], _layer_norm), ([multiply], _layer_norm_by_inverse), ([multiply, add], _absorb_vector)]
    rewrite(module, [*norms, ([subtract], _log_softmax), ([multiply, divide], _gelu)])


def _either_order(value: ir.Value, kind: GraphOp = add) -> Iterator[tuple[ir.Value, ir.Value]]:
    """The operands of a sum or a product, both ways round."""
    if (op := ops.produced_by(value, kind)) is not None:
        a, b = op.operands
        yield from ((a, b), (b, a))


def _factors(value: ir.Value, depth: int = 0) -> tuple[float, list[ir.Value]]:
    """A product, however it is bracketed, as a number and the other factors. A shared value stays whole."""
    if (number := constants.scalar_value(value)) is not None:
        return number, []
    op = ops.produced_by(value, multiply, divide)
    if op is not None and (depth == 0 or (depth < _PRODUCT_DEPTH and len(users(value)) == 1)):
        if ops.declaration(op) is multiply:
            (a, left), (b, right) = (_factors(operand, depth + 1) for operand in op.operands)
            return a * b, left + right
        if ops.declaration(op) is divide and (divisor := constants.scalar_value(op.operands[1])):
            number, rest = _factors(op.operands[0], depth + 1)
            return number / divisor, rest
    return 1, [value]


def _is_product(value: ir.Value, number: float, factors: list[ir.Value]) -> bool:
    found, rest = _factors(value)
    return _is_close(found, number, value) and rest == factors


def _is_close(found: float, expected: float, value: ir.Value) -> bool:
    """Within the rounding of a few constants of the value's type."""
    return math.isclose(found, expected, rel_tol=_TOLERANCES.get(type_of(value).dtype, 0))


def _one_plus(value: ir.Value) -> ir.Value | None:
    return next((b for a, b in _either_order(value) if constants.scalar_value(a) == 1), None)


def _gelu(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """x * (1 + erf(x / sqrt(2))) / 2, or the same with tanh of a cubic."""
    half, factors = _factors(op.result)
    if half != 0.5 or len(factors) != 2:
        return None
    for x, gate in factors, factors[::-1]:
        inner = _one_plus(gate)
        curve = inner and ops.produced_by(inner, erf, tanh)
        if curve is None:
            continue
        if ops.declaration(curve) is erf and _is_product(curve.operands[0], math.sqrt(0.5), [x]):
            return gelu(x)
        if ops.declaration(curve) is tanh and _is_gelu_cubic(curve.operands[0], x):
            return gelu_tanh(x)
    return None


def _is_gelu_cubic(value: ir.Value, x: ir.Value) -> bool:
    """scale * (x + c*x*x*x), or scale * x * (1 + c*x*x)."""
    scale, factors = _factors(value)
    others = [factor for factor in factors if factor != x]
    if not _is_close(scale, _TANH_SCALE, value) or len(others) != 1:
        return False
    if len(factors) == 1:
        return any(a == x and _is_product(b, _TANH_CUBIC, [x] * 3) for a, b in _either_order(others[0]))
    square = _one_plus(others[0])
    return len(factors) == 2 and square is not None and _is_product(square, _TANH_CUBIC, [x] * 2)


def _mean_of(value: ir.Value) -> ir.Value | None:
    """What `value` is the mean of, along the last axis."""
    op = ops.produced_by(value, reduce_mean)
    return (
        op.operands[0]
        if op is not None and ops.attributes(op)["axes"] == (type_of(value).rank - 1,)
        else None
    )


def _is_variance(value: ir.Value, centred: ir.Value) -> bool:
    """mean(centred**2). Keras takes the square of mean(centred) from it, and keeps it from going below 0."""
    for corrected, floor in _either_order(value, maximum):
        difference = ops.produced_by(corrected, subtract)
        if difference is not None and constants.scalar_value(floor) == 0:
            means = (a for a, b in _either_order(difference.operands[1], multiply) if a == b)
            if any((each := _mean_of(mean)) is not None and each == centred for mean in means):
                value = difference.operands[0]
    squares = _mean_of(value)
    return squares is not None and _is_product(squares, 1, [centred] * 2)


def _normalised(centred: ir.Value, deviation: ir.Value) -> ir.Value | None:
    """A bare layer norm, if these are x - mean(x) and sqrt(variance + epsilon)."""
    difference, root = ops.produced_by(centred, subtract), ops.produced_by(deviation, sqrt)
    if difference is None or root is None:
        return None
    x, averaged = difference.operands[0], _mean_of(difference.operands[1])
    if averaged is None or averaged != x:
        return None
    for variance, small in _either_order(root.operands[0]):
        if (epsilon := constants.scalar_value(small)) is not None and _is_variance(variance, centred):
            tensor = type_of(x)
            scale, bias = (
                broadcast_to(constants.scalar(n, tensor.dtype), shape=tensor.shape[-1:]) for n in (1, 0)
            )
            return layer_norm(x, scale, bias, epsilon=epsilon)
    return None


def _layer_norm(op: ir.Operation, _: Sweep) -> ir.Value | None:
    return _normalised(*op.operands)


def _layer_norm_by_inverse(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """centred * (1 / deviation), where the second may already hold the scale."""
    for centred, factor in _either_order(op.result, multiply):
        for inverse, scale in (factor, None), *_either_order(factor, multiply):
            quotient = ops.produced_by(inverse, divide)
            if quotient is None or constants.scalar_value(quotient.operands[0]) != 1:
                continue
            if (y := _normalised(centred, quotient.operands[1])) is not None:
                return y if scale is None else multiply(y, scale)
    return None


def _log_softmax(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """s - log(sum(exp(s))), where s is x - max(x)."""
    shifted, value = op.operands
    chain = []
    for step in log, reduce_sum, exp, subtract:
        if (found := ops.produced_by(value, step)) is None:
            return None
        chain.append(found)
        value = found.operands[0]
    top, axes = ops.produced_by(chain[-1].operands[1], reduce_max), ops.attributes(chain[1])["axes"]
    if top is None or chain[-1].result != shifted or top.operands[0] != value or len(axes) != 1:
        return None
    return log_softmax(value, axis=axes[0]) if ops.attributes(top)["axes"] == axes else None


def _is_filled_with(value: ir.Value, number: float) -> bool:
    op = ops.produced_by(value, broadcast_to)
    return op is not None and constants.scalar_value(op.operands[0]) == number


def _absorb_vector(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """The scale and then the bias that follow a bare layer norm."""
    for normalised, vector in list(op.operands), list(op.operands)[::-1]:
        norm = ops.produced_by(normalised, layer_norm)
        if norm is None or len(users(normalised)) != 1:
            continue
        x, scale, bias = norm.operands
        row = type_of(x).shape[-1:]
        if (
            type_of(vector).shape[-1:] != row
            or type_of(vector).size != row[0]
            or not _is_filled_with(bias, 0)
        ):
            continue
        flat = vector if type_of(vector).rank == 1 else reshape(vector, shape=row)
        if ops.declaration(op) is add:
            return ops.rebuild(norm, x, scale, flat)
        if _is_filled_with(scale, 1):
            return ops.rebuild(norm, x, flat, bias)
    return None
