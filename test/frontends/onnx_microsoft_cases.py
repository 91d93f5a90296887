"""Rows for the ops that ONNX Runtime's optimiser writes. The symbols are n and m."""

from functools import partial

import numpy as np

from frontends.onnx_models import floats, given, integers, op, program, weights

f32 = np.float32
fused = partial(op, domain="com.microsoft")
TOKENS, ROW = floats("n", "m", 8), weights(8)
MASK, PAST = integers("n", "m", low=0, high=2, dtype="int32"), floats("n", 2, 3, 4)
ANGLES = weights(20, 8, low=-3, high=3)
BYTES = np.random.default_rng(0).integers(0, 256, (3, 3, 8), "uint8")
CODES = BYTES.reshape(9, 8)[:8].view("int8") // 2

CASES = [
    fused("Gelu", TOKENS),
    fused("QuickGelu", TOKENS),
    fused("BiasGelu", TOKENS, ROW),
    fused("FastGelu", TOKENS, ROW),
    fused("FusedMatMul", floats(3, "n", 4), floats("n", "m", 4), alpha=0.5, transB=1, transBatchA=1),
    op("LayerNormalization", TOKENS, ROW, ROW, opset=12, epsilon=0.1),
    op("SimplifiedLayerNormalization", TOKENS, ROW, opset=14),
    program(
        "SkipLayerNormalization",
        """y0, , , y1 = com.microsoft.SkipLayerNormalization (x, skip, row, row, row)
           y2, , , y3 = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 0.1> (x, skip, row, row)""",
        x=TOKENS,
        skip=TOKENS,
        row=ROW,
    ),
    fused(
        "EmbedLayerNormalization",
        *(
            integers("n", "m", low=0, dtype="int32"),
            MASK,
            weights(9, 8),
            weights(12, 8),
            weights(2, 8),
            ROW,
            ROW,
            MASK,
        ),
        outputs=3,
    ),
    fused("Attention", TOKENS, weights(8, 24), weights(24), MASK, num_heads=2),
    fused(
        "Attention",
        floats(2, "m", 8),
        weights(8, 20),
        weights(20),
        given([3, 4], "int32"),
        num_heads=2,
        qkv_hidden_sizes=[8, 8, 4],
    ),
    fused(
        "Attention",
        TOKENS,
        weights(8, 24),
        weights(24),
        None,
        floats(2, "n", 2, 3, 4),
        num_heads=2,
        unidirectional=1,
        outputs=2,
    ),
    fused(
        "MultiHeadAttention",
        floats("n", 3, 8),
        TOKENS,
        TOKENS,
        weights(24),
        MASK,
        floats(1, 2, 3, "m"),
        num_heads=2,
        scale=0.3,
        mask_filter_value=-30.0,
    ),
    fused(
        "MultiHeadAttention",
        *[TOKENS] * 3,
        None,
        None,
        None,
        PAST,
        PAST,
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
    fused(
        "GroupQueryAttention",
        *(floats(2, 1, 32), floats(2, 1, 16), floats(2, 1, 16), floats(2, 1, 5, 16), floats(2, 1, 5, 16)),
        *(given([5, 3], "int32"), np.int32(6), np.cos(ANGLES), np.sin(ANGLES)),
        num_heads=2,
        kv_num_heads=1,
        do_rotary=1,
        local_window_size=3,
        outputs=3,
    ),
    program(
        "GroupQueryAttention-prompt",
        """s = Shape <start = 1, end = 2> (x)  total = Cast <to = 6> (s)  last = Sub (total, one)
           y0, y1, y2 = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2, softcap = 3.0>
               (x, , , past, past, last, total)""",
        x=floats(1, "m", 64),
        past=floats(1, 2, 0, 8),
        one=np.int32(1),
    ),
    fused("RotaryEmbedding", floats("n", "m", 32), [2], np.cos(ANGLES), np.sin(ANGLES)),
    fused(
        "RotaryEmbedding",
        floats("n", 2, 3, 16),
        integers("n", 3, low=0),
        np.cos(ANGLES),
        np.sin(ANGLES),
        interleaved=1,
    ),
    fused(
        "MatMulNBits",
        floats("n", 40),
        BYTES,
        weights(3, 3),
        BYTES[:, 0, :2],
        None,
        weights(3),
        K=40,
        N=3,
        bits=4,
        block_size=16,
    ),
    fused("DynamicQuantizeMatMul", floats("n", 8), CODES, weights(8, low=0), np.int8([0] * 8), ROW),
    fused(
        "MatMulIntegerToFloat",
        integers("n", 8, low=0, dtype="uint8"),
        CODES,
        f32([0.1]),
        f32([0.2]),
        np.uint8([3]),
    ),
    fused("QuantizeLinear", floats("n", 4), f32(0.1), np.uint16(9)),
    fused("DequantizeLinear", integers("n", 4, dtype="int16"), f32(0.1), np.int16(9)),
]
