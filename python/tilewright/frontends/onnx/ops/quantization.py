"""Linear quantisation, and the products on quantised integers."""

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, reduction
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.loop.narrow import limits_of
from tilewright.frontends.arrays import (
    along,
    axis_of,
    clip,
    equal,
    expect_broadcasts_to,
    positions,
    take,
    where,
)
from tilewright.frontends.broadcasting import stretched
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.onnx.ops.casts import converted
from tilewright.frontends.onnx.ops.contraction import matmul
from tilewright.frontends.onnx.ops.window import conv
from tilewright.frontends.onnx.tensors import dtype_of
from tilewright.frontends.values import Value, apply, require_equal
from tilewright.tensor_type import FLOATS, accumulator


def _on_axis(parameter: Value, axis: int, rank: int) -> Value:
    """A scale or a zero point for the whole tensor, or for each place along an axis."""
    if parameter.type.size == 1:
        return parameter.reshape(())
    return along(parameter, axis_of(axis, rank), rank) if parameter.rank == 1 else parameter


def _fitted(parameter: Value, x: Value) -> Value:
    """A symbolic length may turn out to be 1, which is one number for the whole tensor."""
    expect_broadcasts_to(parameter := stretched(parameter, x.shape), x.shape)
    return parameter


def _spread(node: Node, parameter: Value, x: Value) -> Value:
    axis, block = node.attribute("axis", 1), node.attribute("block_size", 0)
    expect(block >= 0, "block_size can't be negative")
    if block and parameter.type.size != 1:
        axis, problem = axis_of(axis, x.rank), f"{parameter.type} doesn't cover {x.type} in blocks of {block}"
        expect(parameter.rank == x.rank, problem)
        require_equal(parameter.shape[axis], sym.ceildiv(x.shape[axis], block), problem)
        parameter = take(parameter, positions(x.shape[axis]) / block, axis)
    else:
        parameter = _on_axis(parameter, axis, x.rank)
    return _fitted(parameter, x)


def _stated_type(node: Node, name: str) -> str | None:
    return dtype_of(code) if (code := node.attribute(name, 0)) else None


def _rounded(ratio: Value, zero: Value | None, dtype: str) -> Value:
    whole = apply(elementwise.rint, ratio.astype(accumulator(ratio.dtype)))
    limits = limits_of(dtype)
    return clip(whole if zero is None else whole + zero.astype(whole.dtype), limits.min, limits.max).astype(
        dtype
    )


def quantize(node: Node, x: Value, scale: Value, zero: Value | None = None) -> Value:
    stated, saturates = _stated_type(node, "output_dtype"), node.flag("saturate")
    dtype = zero.dtype if zero else stated or "uint8"
    expect(stated in (None, dtype), f"output_dtype is {stated}, but the zero point is {dtype}")
    expect(dtype not in (*FLOATS, "bool"), f"can't quantise to {dtype}")
    precision = _stated_type(node, "precision") or (scale.dtype if scale.dtype == x.dtype else "float32")
    precision = precision if precision in FLOATS else "float64"
    ratio = x.astype(precision) / _spread(node, scale, x).astype(precision)
    zero = zero and _spread(node, zero, x)
    if "int" in dtype:
        return _rounded(ratio, zero, dtype)
    if zero is not None:
        # Adding a zero would turn -0 into 0.
        offset = zero.astype(precision)
        ratio = (
            ratio + offset
            if not dtype.startswith("float8")
            else where(equal(offset, 0), ratio, ratio + offset)
        )
    return converted(ratio, dtype, saturates)


def dequantize(node: Node, x: Value, scale: Value, zero: Value | None = None) -> Value:
    dtype = _stated_type(node, "output_dtype") or (scale.dtype if scale.dtype in FLOATS else "float32")
    expect(dtype in FLOATS, f"can't dequantise to {dtype}")
    wide = x.astype(accumulator(dtype))
    centred = wide if zero is None else wide - _spread(node, zero, x).astype(wide.dtype)
    return (centred * _spread(node, scale, x).astype(wide.dtype)).astype(dtype)


def dynamic_quantize(node: Node, x: Value) -> list[Value]:
    low, high = (
        apply(op, x, axes=range(x.rank)).reshape(()) for op in (reduction.reduce_min, reduction.reduce_max)
    )
    low, high = clip(low, None, 0), clip(high, 0, None)
    scale = where(equal(high, low), 1, (high - low) / 255)
    zero = _rounded(-low / scale, None, "uint8")
    return [_rounded(x / scale, zero, "uint8"), scale, zero]


def _centred(x: Value, zero: Value | None, axis: int) -> Value:
    wide = x.astype("int32" if "int" in x.dtype else "float32")
    if zero is None:
        return wide
    return wide - _fitted(_on_axis(zero, axis, x.rank), x).astype(wide.dtype)


def matmul_integer(
    node: Node, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    left, right = _centred(a, a_zero, -2), _centred(b, b_zero, -1)
    dtype = left.dtype if left.dtype == right.dtype else "float32"
    return matmul(node, left.astype(dtype), right.astype(dtype))


def _requantized(total: Value, a_scale: Value, b_scale: Value, y_scale: Value, y_zero: Value) -> Value:
    a, b, y = (
        _fitted(x, total).astype("float32") for x in (a_scale, b_scale, _on_axis(y_scale, -2, total.rank))
    )
    ratio, zero = total.astype("float32") * (a * b / y), _fitted(_on_axis(y_zero, -2, total.rank), total)
    if "int" in zero.dtype:
        return _rounded(ratio, zero, zero.dtype)
    return converted(ratio + zero.astype("float32"), zero.dtype, True)


def _qlinear_matmul(node: Node, *inputs: Value) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    scales = _on_axis(a_scale, -2, a.rank), _on_axis(b_scale, -1, b.rank)
    return _requantized(matmul_integer(node, a, b, a_zero, b_zero), *scales, y_scale, y_zero)


def _conv_integer(
    node: Node,
    x: Value,
    w: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    return conv(node, _centred(x, x_zero, 1), _centred(w, w_zero, 0), bias)


def _qlinear_conv(node: Node, *inputs: Value) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    total = _conv_integer(node, x, w, x_zero, w_zero, *bias)
    return _requantized(total, x_scale, _on_axis(w_scale, 1, total.rank), y_scale, y_zero)


CONVERTERS: dict[str, Converter] = {
    "ConvInteger": _conv_integer,
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLinear": dynamic_quantize,
    "MatMulInteger": matmul_integer,
    "QLinearConv": _qlinear_conv,
    "QLinearMatMul": _qlinear_matmul,
    "QuantizeLinear": quantize,
}
