"""Changes of element type."""

from tilewright.dialects.graph import elementwise
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.loop.narrow import limits_of
from tilewright.frontends.arrays import clip, where
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.onnx.tensors import bit_width, dtype_of
from tilewright.frontends.values import Value, apply

_EXPONENT_ONLY = "float8_e8m0fnu"
_FRACTION_BITS = 52


def converted(x: Value, dtype: str, saturates: bool) -> Value:
    """Saturation only concerns 8-bit floats."""
    if not saturates or not dtype.startswith("float8") or dtype == x.dtype:
        return x.astype(dtype)
    largest = float(limits_of(dtype).max)
    return clip(x.astype("float64" if bit_width(x.dtype) == 64 else "float32"), -largest, largest).astype(
        dtype
    )


def _to_power_of_two(x: Value, rounding: str, saturates: bool) -> Value:
    size = apply(elementwise.absolute, x.astype("float64"))
    carry = {"up": 2**_FRACTION_BITS - 1, "nearest": 2 ** (_FRACTION_BITS - 1), "down": 0}[rounding]
    exponent = apply(
        elementwise.right_shift, apply(elementwise.bitcast, size, dtype="int64") + carry, _FRACTION_BITS
    )
    code = clip(exponent - (1023 - 127), 0, 254 if saturates else 255)
    code = where(apply(elementwise.isnan, size), 255, code)
    return apply(elementwise.bitcast, code.astype("uint8"), dtype=_EXPONENT_ONLY)


def _cast(node: Node, x: Value, like: Value | None = None) -> Value:
    dtype = like.dtype if like else dtype_of(node.integer("to"))
    rounding, saturates = node.choice("round_mode", "up", "down", "nearest"), node.flag("saturate")
    return (
        _to_power_of_two(x, rounding, saturates)
        if dtype == _EXPONENT_ONLY
        else converted(x, dtype, saturates)
    )


def _bit_cast(node: Node, x: Value) -> Value:
    dtype = dtype_of(node.integer("to"))
    expect(bit_width(dtype) == bit_width(x.dtype), f"can't read the bits of {x.dtype} as {dtype}")
    bits = x.astype("uint8") if x.dtype == "bool" else x
    return apply(elementwise.bitcast, bits, dtype="uint8" if dtype == "bool" else dtype).astype(dtype)


CONVERTERS: dict[str, Converter] = {"BitCast": _bit_cast, "Cast": _cast, "CastLike": _cast}
