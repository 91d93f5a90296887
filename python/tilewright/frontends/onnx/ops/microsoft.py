"""The fused and quantised ops that ONNX Runtime's optimiser writes into transformer exports."""

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, reduction
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.frontends.arrays import moved, positions, sliced, take, with_new_axis
from tilewright.frontends.broadcasting import aligned
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.onnx.ops import quantization
from tilewright.frontends.onnx.ops.contraction import matmul
from tilewright.frontends.onnx.ops.normalization import layer_norm, rms_norm
from tilewright.frontends.onnx.schemas import Schema, written_schema
from tilewright.frontends.values import Value, apply


def _total(first: Value, *rest: Value | None) -> Value:
    head, *others = aligned(first, *(x for x in rest if x is not None))
    return sum(others, head)


def _biased(op: GraphOp) -> Converter:
    return lambda node, x, bias=None: apply(op, _total(x, bias))


def _skip_layer_norm(
    node: Node, x: Value, skip: Value, scale: Value, shift: Value | None = None, bias: Value | None = None
) -> list[Value | None]:
    total = _total(x, bias, skip)
    return [*[*layer_norm(node, total, scale, shift), None, None][:3], total]


def _skip_rms_norm(
    node: Node, x: Value, skip: Value, scale: Value, bias: Value | None = None
) -> list[Value | None]:
    total = _total(x, bias, skip)
    return [rms_norm(node, total, scale), None, None, total]


def _embed_layer_norm(
    node: Node, ids: Value, segments: Value | None, words: Value, *rest: Value | None
) -> list[Value | None]:
    place_table, segment_table, scale, shift, mask, places = (*rest, None, None)[:6]
    assert place_table is not None and scale is not None
    expect(ids.rank == 2 and (mask is None or mask.rank == 2), "input_ids and mask need two axes")
    node.ignore("mask_index_type")
    found = [take(words, ids, 0), take(place_table, places or positions(ids.shape[1]), 0)]
    total = _total(*found, segments and segment_table and take(segment_table, segments, 0))
    is_seen = (ids * 0 if mask is None else mask > 0).astype("int32")
    lengths = apply(reduction.reduce_sum, is_seen, axes=[1]).reshape(is_seen.shape[:1])
    return [layer_norm(node, total, scale, shift)[0], lengths, total]


def _fused_matmul(node: Node, a: Value, b: Value) -> Value:
    def arranged(x: Value, side: str) -> Value:
        batch_moves, transposes = node.flag(f"transBatch{side}"), node.flag(f"trans{side}")
        x = moved(x, 0, -2) if batch_moves and x.rank > 2 else x
        return moved(x, -1, -2) if transposes and x.rank > 1 else x

    product, alpha = matmul(node, arranged(a, "A"), arranged(b, "B")), node.real("alpha")
    return product if alpha == 1 else product * alpha


def _unpacked(data: Value, bits: int) -> Value:
    """The fields of each byte along the last axis, from the lowest on."""
    expect(data.dtype == "uint8", f"packed data must be uint8, not {data.dtype}")
    shifts = (positions(8 // bits) * bits).astype("uint8")
    fields = apply(
        elementwise.bitwise_and, apply(elementwise.right_shift, with_new_axis(data, -1), shifts), 2**bits - 1
    )
    return fields.reshape((*data.shape[:-1], data.shape[-1] * (8 // bits)))


def _matmul_n_bits(
    node: Node,
    a: Value,
    b: Value,
    scales: Value,
    zeros: Value | None = None,
    _: None = None,
    bias: Value | None = None,
) -> Value:
    node.refuse("g_idx")
    # It allows less precision, and doesn't ask for it.
    node.ignore("accuracy_level")
    depth, columns, bits, block = (node.integer(name) for name in ("K", "N", "bits", "block_size"))
    expect(
        bits in (2, 4, 8) and min(depth, columns, block) > 0,
        "K, N and block_size must be positive, and bits 2, 4 or 8",
    )
    blocks = (columns, sym.ceildiv(depth, block))
    codes = _unpacked(b.reshape((*blocks, block * bits // 8)), bits).astype("float32")
    if zeros is not None and zeros.dtype == "uint8":
        packed = zeros.reshape((columns, sym.ceildiv(blocks[1] * bits, 8)))
        zeros = sliced(_unpacked(packed, bits), {1: (0, blocks[1], 1)})
    centred = codes - (2 ** (bits - 1) if zeros is None else zeros.reshape((*blocks, 1)).astype("float32"))
    weights = (centred * scales.reshape((*blocks, 1)).astype("float32")).reshape((columns, blocks[1] * block))
    return _total(matmul(node, a, moved(sliced(weights, {1: (0, depth, 1)}).astype(a.dtype), 0, 1)), bias)


def _matmul_integer_to_float(
    node: Node, a: Value, b: Value, a_scale: Value, b_scale: Value, *rest: Value | None
) -> Value:
    a_zero, b_zero, bias = (*rest, None, None, None)[:3]
    total = quantization.matmul_integer(node, a, b, a_zero, b_zero)
    return _total(
        (total.astype("float32") * (a_scale * b_scale).astype("float32")).astype(a_scale.dtype), bias
    )


def _dynamic_quantize_matmul(node: Node, a: Value, b: Value, b_scale: Value, *rest: Value | None) -> Value:
    codes, a_scale, a_zero = quantization.dynamic_quantize(node, a)
    return _matmul_integer_to_float(node, codes, b, a_scale, b_scale, a_zero, *rest)


def _row(
    name: str, converter: Converter, inputs: str, outputs: int = 1, /, **attributes: object
) -> tuple[Schema, Converter]:
    return written_schema(f"com.microsoft.{name}", inputs, outputs, **attributes), converter


_FUSED_NORM = {"epsilon": 1e-12, "axis": -1}
_NORM = {"epsilon": 1e-5, "axis": -1, "stash_type": 1}
OPS: list[tuple[Schema, Converter]] = [
    _row("BiasGelu", _biased(elementwise.gelu), "*A *B"),
    _row("DequantizeLinear", quantization.dequantize, "x *x_scale x_zero_point?", axis=1),
    _row("DynamicQuantizeMatMul", _dynamic_quantize_matmul, "*A #B *b_scale #b_zero_point? *bias?"),
    _row(
        "EmbedLayerNormalization",
        _embed_layer_norm,
        "#input_ids #segment_ids? *word_embedding *position_embedding *segment_embedding? "
        "*gamma *beta #mask? #position_ids?",
        3,
        **_FUSED_NORM,
        mask_index_type=0,
    ),
    _row("FastGelu", _biased(elementwise.gelu_tanh), "*X *bias?"),
    _row("FusedMatMul", _fused_matmul, "*A *B", alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0),
    _row("Gelu", _biased(elementwise.gelu), "*X"),
    _row(
        "MatMulIntegerToFloat",
        _matmul_integer_to_float,
        "#A #B *a_scale *b_scale #a_zero_point? #b_zero_point? *bias?",
    ),
    _row(
        "MatMulNBits",
        _matmul_n_bits,
        "*A #B *scales zero_points? g_idx? *bias?",
        K=0,
        N=0,
        bits=4,
        block_size=0,
        accuracy_level=0,
    ),
    _row("QuantizeLinear", quantization.quantize, "*x *y_scale y_zero_point?", axis=1),
    _row(
        "QuickGelu", lambda node, x: x * apply(elementwise.sigmoid, x * node.real("alpha")), "*X", alpha=1.702
    ),
    _row("SkipLayerNormalization", _skip_layer_norm, "*input *skip *gamma *beta? *bias?", 4, **_FUSED_NORM),
    _row("SkipSimplifiedLayerNormalization", _skip_rms_norm, "*input *skip *gamma *bias?", 4, **_FUSED_NORM),
    # The optimiser puts these two in the standard domain, whatever the opset.
    (written_schema("LayerNormalization", "*X *Scale *B?", 3, **_NORM), layer_norm),
    (written_schema("SimplifiedLayerNormalization", "*X scale", 2, **_NORM), rms_norm),
]
