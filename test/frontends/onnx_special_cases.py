"""Rows for control flow, sequences, recurrences, images, searches and quantisation."""

import numpy as np

from frontends.onnx_models import bools, each, floats, given, integers, op, program, weights

f32 = np.float32
MATRIX, IMAGE, BYTES = (
    floats("n", 5),
    floats("n", 2, "m", 5),
    integers("n", 4, low=0, high=255, dtype="uint8"),
)

CONTROL = [
    program(
        "if-of-sizes-that-differ",
        """s = ReduceSum <keepdims = 0> (x)  c = Less (s, zero)
           y = If <then_branch = a () => (t) { t = Concat <axis = 0> (x, x) },
                   else_branch = b () => (e) { e = MatMul (x, w) }> (c)""",
        x=MATRIX,
        zero=f32(0),
        w=weights(5, 5),
    ),
    program(
        "loop-until-a-condition",
        """y0, y1 = Loop <body = b (int64 i, bool c, float[?,5] v) => (bool go, float[?,5] w, int64 k) {
               w = Concat <axis = 0> (v, x)  k = Size (w)  go = Less (k, most) }> ("", yes, x)""",
        x=MATRIX,
        most=50,
        yes=True,
    ),
    program(
        "counted-loop",
        """s = Shape (x)  rows = Gather (s, zero)  trips = Sub (rows, one)
           y0, y1 = Loop <body = b (int64 i, bool c, float[5] v) => (bool d, float[5] w, float[5] o) {
               d = Identity (c)  r = Gather (x, i)  w = Add (v, r)  o = Neg (w) }> (trips, yes, start)""",
        x=MATRIX,
        start=floats(5),
        zero=0,
        one=1,
        yes=True,
    ),
    program(
        "scan",
        """y0, y1 = Scan <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                          scan_output_axes = [1], scan_output_directions = [1],
                          body = b (float[2] v, float[2] r) => (float[2] w, float[2] o) {
               w = Sub (r, v)  o = Mul (w, r) }> (start, x)""",
        x=floats(2, "m"),
        start=weights(2),
    ),
]

SEQUENCES = [
    program(
        "sequence-of-any-length",
        """s = SplitToSequence <keepdims = 0> (x)  t = SequenceInsert (s, row, at)
           y0 = SequenceErase (t, first)  y1 = SequenceAt (t, at)  y2 = SequenceLength (t)
           y3 = ConcatFromSequence <axis = -1, new_axis = 1> (t)""",
        x=floats("m", 3),
        row=floats(3),
        at=given(-2),
        first=0,
    ),
    program(
        "sequence-of-known-length",
        """s = SequenceConstruct (x, z)  t = SequenceInsert (s, z, first)  u = SequenceErase (t)
           y0 = ConcatFromSequence <axis = 0> (u)  e = SequenceEmpty ()  y1 = SequenceInsert (e, x)""",
        x=MATRIX,
        z=floats("m", 5),
        first=0,
    ),
    program(
        "sequence-map",
        """s = SplitToSequence (x, size)
           y = SequenceMap <body = b (float[?,3] a, float[3] r) => (float[?,3] o) {
               o = Add (a, r) }> (s, row)""",
        x=floats("m", 3),
        row=floats(3),
        size=4,
    ),
    program(
        "optional", "o = Optional (x)  y0 = OptionalHasElement (o)  y1 = OptionalGetElement (o)", x=MATRIX
    ),
]

STEPS, LENGTHS = floats("m", 3, 4), given([4, 0, 2], "int32")
RECURRENT = [
    op(
        "LSTM",
        *(STEPS, weights(2, 20, 4), weights(2, 20, 5), weights(2, 40), LENGTHS),
        *(floats(2, 3, 5), floats(2, 3, 5), weights(2, 15)),
        outputs=3,
        hidden_size=5,
        direction="bidirectional",
    ),
    op(
        "LSTM",
        floats("m", "n", 4),
        weights(1, 8, 4),
        weights(1, 8, 2),
        hidden_size=2,
        input_forget=1,
        clip=0.7,
    ),
    op(
        "GRU", STEPS, weights(1, 6, 4), weights(1, 6, 2), weights(1, 12), hidden_size=2, linear_before_reset=1
    ),
    op(
        "GRU",
        *(STEPS, weights(1, 6, 4), weights(1, 6, 2), weights(1, 12), LENGTHS),
        outputs=2,
        hidden_size=2,
        direction="reverse",
        activations=["HardSigmoid", "LeakyRelu"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
    ),
    op("RNN", STEPS, weights(1, 2, 4), weights(1, 2, 2), weights(1, 4), opset=7, hidden_size=2, outputs=2),
]

ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
ALIGNMENTS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
IMAGES = [
    each(
        " ".join(
            f'Resize<axes=[2,3],nearest_mode="{name}",coordinate_transformation_mode="asymmetric">'
            for name in ROUNDINGS
        ),
        x=IMAGE,
        roi=f32([]),
        scales=f32([2, 0.6]),
    ),
    program(
        "Resize-alignments",
        " ".join(
            f'y{k} = Resize <mode = "linear", axes = [2, 3], coordinate_transformation_mode = "{name}"> '
            "(x, , , sizes)"
            for k, name in enumerate(ALIGNMENTS)
        ),
        x=IMAGE,
        sizes=[7, 1],
    ),
    op("Resize", IMAGE, None, f32([1, 1, 1.7, 0.5]), mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
    op("Resize", floats(1, 1, "m", 12), None, None, [1, 1, 3, 5], mode="linear", antialias=1),
    op("Resize", IMAGE, f32([1, 1, 1.5, 0.6]), opset=10),
    op("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 1.5], mode="linear"),
    each(
        'GridSample GridSample<padding_mode="border",align_corners=1> GridSample<padding_mode="reflection"> '
        'GridSample<mode="nearest"> GridSample<mode="cubic",padding_mode="reflection",align_corners=1>',
        x=IMAGE,
        grid=floats("n", 3, 4, 2, low=-2, high=2),
    ),
    op("AffineGrid", floats(2, 2, 3), [2, 1, 1, 4]),
    op(
        "RoiAlign",
        floats(2, 3, 6, "m"),
        given(f32([[-2, 0.5, 3, 7], [1, 1, 1.2, 4], [2.5, -1, 11, 2]])),
        [1, 0, 1],
        output_width=2,
    ),
    op(
        "DeformConv",
        floats("n", 4, 4, 3),
        weights(2, 2, 2, 2),
        floats("n", 16, 3, 2),
        group=2,
        offset_group=2,
        opset=19,
    ),
    op(
        "ConvTranspose",
        IMAGE,
        weights(2, 3, 3, 2),
        weights(3),
        strides=[2, 3],
        pads=[1, 0, 2, 1],
        output_padding=[1, 2],
    ),
    op("ConvTranspose", IMAGE, weights(2, 2, 3, 4), group=2, strides=[2, 1], auto_pad="SAME_LOWER"),
    op("ConvTranspose", floats("n", 2, 4), weights(2, 1, 3), dilations=[2], strides=[2], output_shape=[8]),
    op("Col2Im", floats("n", 8, 6), [4, 4], [2, 2], strides=[1, 2], pads=[0, 1, 0, 0]),
    op(
        "MaxPool",
        IMAGE,
        kernel_shape=[3, 2],
        strides=[2, 2],
        pads=[1] * 4,
        dilations=[1, 2],
        ceil_mode=1,
        outputs=2,
    ),
    program(
        "MaxUnpool",
        """p, at = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
           y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (p, at)""",
        x=floats("n", 2, 4, 6),
    ),
    each("LpPool<kernel_shape=[2,3],p=3,pads=[1,0,0,1]> GlobalLpPool", x=IMAGE),
]

TIED = integers("n", "m", high=-6)
SEARCHES = [
    op("TopK", TIED, [3], outputs=2),
    op("TopK", floats("m", 3), [2], outputs=2, axis=-2, largest=0),
    op("TopK", integers(2, 300), [200], outputs=2),
    op("NonZero", bools("n", 2, "m")),
    op("NonZero", floats("n", low=0, high=0)),
    op("Compress", floats("n", "m"), bools("m"), axis=-1),
    op("Unique", TIED, outputs=4, sorted=0),
    op("Unique", integers(2, "n", high=-6), outputs=4, axis=-1),
    op("Hardmax", MATRIX, axis=0),
    op("NonMaxSuppression", floats(2, "n", 4), floats(2, 3, "n"), [5], f32([0.2]), f32([-1])),
    op("OneHot", integers("n", 2, low=-6, high=6), 4, f32([2, 7]), axis=1),
    each(
        'ScatterElements<axis=-1,reduction="add"> ScatterElements<axis=1,reduction="min">',
        x=MATRIX,
        at=integers("n", 7, low=-5, high=5),
        new=floats("n", 7),
    ),
    op("ScatterND", floats(3, "m"), [[-1], [0]], floats(2, "m")),
    op("ScatterND", floats("m", 2), integers("n", 2, low=-2, high=2), floats("n"), reduction="mul"),
    op("TensorScatter", floats(2, "m", 3), floats(2, 2, 3), [3, 1], mode="circular", opset=24),
    op("ReverseSequence", floats("m", 3, 2), [4, 1, 2]),
]

SCALE, ZERO = f32(0.03), np.uint8(100)
CODES = integers(4, 3, low=-60, high=60, dtype="int8").sample({}, np.random.default_rng(0))
QUANTIZED = [
    op("QuantizeLinear", floats("n", 4), f32([0.01, 0.5, 0.25, 2]), np.int8([0, 100, -3, 7]), axis=-1),
    op("QuantizeLinear", f32([0.5, 1.5, 2.5, -0.5, 1e9, -1e9, np.inf]), f32(1), ZERO),
    op("DequantizeLinear", integers(2, 5, dtype="int8"), weights(2, 3), axis=1, block_size=2),
    op("DynamicQuantizeLinear", MATRIX, outputs=3),
    op("MatMulInteger", BYTES, CODES, ZERO, np.int8([1, -2, 3])),
    op("QLinearMatMul", BYTES, SCALE, ZERO, CODES, f32(0.07), np.int8(0), f32(0.31), ZERO),
    op(
        "ConvInteger",
        integers("n", 3, "m", low=0, dtype="uint8"),
        np.uint8(CODES[..., None]),
        ZERO,
        pads=[1, 0],
    ),
    op(
        "QLinearConv",
        *(integers("n", 1, "m", low=0, high=255, dtype="uint8"), SCALE, ZERO),
        *(
            CODES[:, None],
            f32([0.1, 0.07, 0.05, 0.02]),
            np.int8([0] * 4),
            f32(0.37),
            ZERO,
            np.int32([9, 0, -500, 1]),
        ),
    ),
]

OTHERS = [
    each("Acos Asin Atan Atanh Asinh Cosh Sinh Shrink<bias=0.1>", x=floats("n", 5, low=-1, high=1)),
    op("Acosh", floats("n", low=1)),
    each("BitwiseAnd BitwiseOr BitwiseXor", a=integers("n", 1), b=integers(3)),
    op("BitShift", BYTES, np.uint8([0, 1, 4, 7]), direction="LEFT"),
    op("Einsum", floats("n", 3, "m"), floats("m", 4), weights(4, 3), equation="bij,jk,ki->kb"),
    op("Det", floats("n", 4, 4)),
    op("EyeLike", floats("n", "m"), k=-1),
    op("DFT", floats("n", "m", 2), 5, -2, inverse=1),
    op("STFT", floats("n", 12, 1), 3, weights(4), opset=17),
    op("MeanVarianceNormalization", floats("n", 2, 3, "m")),
    op("CenterCropPad", floats("n", "m"), [3, 7]),
    op(
        "Attention",
        floats("n", 3, 8),
        floats("n", 3, 4),
        floats("n", 3, 4),
        None,
        floats("n", 2, "m", 2),
        floats("n", 2, "m", 2),
        opset=23,
        outputs=3,
        q_num_heads=4,
        kv_num_heads=2,
        is_causal=1,
        softcap=2.0,
    ),
    op(
        "RotaryEmbedding",
        floats("n", 2, 3, 6),
        weights(9, 2),
        weights(9, 2, low=0),
        integers("n", 3, low=0),
        opset=23,
        interleaved=1,
        rotary_embedding_dim=4,
    ),
]

CASES = [*CONTROL, *SEQUENCES, *RECURRENT, *IMAGES, *SEARCHES, *QUANTIZED, *OTHERS]
