"""A row or more for each everyday op. The symbols are n and m."""

import numpy as np
from onnx import TensorProto, numpy_helper

from frontends.onnx_models import bools, each, floats, integers, op, weights

END, START = 2**63 - 1, -(2**63)
f32 = np.float32
SPECIAL = f32([np.nan, np.inf, -np.inf, 0, -2.5, 0.5, 1.5])
MATRIX, CUBE, IMAGE = floats("n", 5), floats("n", 3, "m"), floats("n", 4, "m", 7)
POSITIVE = floats("n", 5, low=0.1)


ELEMENTWISE = [
    each("Add Sub Mul Div Min Max Sum Mean Mod<fmod=1>", a=MATRIX, b=floats(5)),
    each("Add Sub Mul Div Min Max Mod Mod<fmod=1>", a=integers("n", 1), b=[-4, -1, 2, 3]),
    each(
        "Equal Less LessOrEqual Greater GreaterOrEqual", a=integers("n", 5, high=-6), b=integers(5, high=-6)
    ),
    each("Sum Mean Min Max", 8, a=MATRIX, b=floats(5), c=floats()),
    each("And Or Xor", 7, a=bools("n", 5), b=bools(5)),
    each("Abs Neg Floor Ceil Round Sign Exp Erf Sin Cos Tan", x=MATRIX),
    each("Log Sqrt Reciprocal Identity", 7, x=POSITIVE),
    each("Abs Neg Sign", x=integers("n", 5, dtype="int32")),
    each("IsNaN IsInf IsInf<detect_negative=0> IsInf<detect_positive=0> Round", x=SPECIAL),
    each("Cast<to=6> Cast<to=9> Cast<to=11>", x=MATRIX),
    op("Cast", bools("n"), to=TensorProto.FLOAT),
    op("CastLike", integers("n"), f32(0)),
    op("Not", bools("n", 5)),
    op("Where", bools("n", 1), MATRIX, f32(7)),
    op("Pow", POSITIVE, floats(5), opset=7),
    op("Pow", MATRIX, 3),
    op("Pow", integers("n", 4), [0, 1, 2, 5]),
    op("Clip", MATRIX, opset=7, min=-1.0, max=0.5),
    op("Clip", MATRIX, None, f32(1), opset=11),
    op("Clip", integers("n", 5), 4, 2),
    op("Dropout", MATRIX, opset=7, ratio=0.3),
    op("Dropout", MATRIX, f32(0.5), False, outputs=2),
]

ACTIVATIONS = [
    each("Relu Sigmoid Tanh Softplus Softsign Mish HardSwish Gelu Elu Selu Celu HardSigmoid", x=MATRIX),
    each("LeakyRelu<alpha=0.3> Elu<alpha=2.0> Celu<alpha=2.0> ThresholdedRelu<alpha=0.5>", x=MATRIX),
    op("Softplus", floats("n", 5, low=-200, high=200)),
    op("Gelu", MATRIX, approximate="tanh"),
    op("Swish", MATRIX, opset=24, alpha=1.5),
    op("PRelu", CUBE, weights(3, 1)),
    each("Softmax LogSoftmax<axis=0>", 11, x=CUBE),
    each("Softmax LogSoftmax<axis=1>", 13, x=CUBE),
]

CONTRACTIONS = [
    op("MatMul", floats("n", 1, 3, 4), floats(2, 4, "m")),
    op("MatMul", floats(4), floats("n", 4, 3)),
    op("MatMul", floats("n", 3, 4), weights(4)),
    op("MatMul", floats("m"), floats("m")),
    op("Gemm", MATRIX, weights(3, 5), weights(3), opset=7, transB=1),
    op("Gemm", floats(5, "n"), weights(5, 3), floats("n", 1), transA=1, alpha=0.5, beta=2.0),
]

WINDOWS = [
    op("Conv", IMAGE, weights(6, 4, 3, 3), weights(6), opset=7, pads=[1, 0, 2, 1], strides=[2, 1]),
    op("Conv", IMAGE, weights(6, 2, 2, 3), group=2, dilations=[1, 2], auto_pad="VALID"),
    op("Conv", IMAGE, weights(4, 1, 3, 2), group=4, strides=[2, 2], auto_pad="SAME_UPPER"),
    op("Conv", CUBE, weights(2, 3, 4), strides=[3], auto_pad="SAME_LOWER"),
    op("Conv", floats("n", 2, 3, 4, 4), weights(3, 2, 2, 2, 2), kernel_shape=[2, 2, 2]),
    op("MaxPool", IMAGE, opset=7, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]),
    op("MaxPool", IMAGE, kernel_shape=[2, 2], strides=[3, 2], pads=[0, 1, 1, 1], ceil_mode=1),
    op("MaxPool", CUBE, kernel_shape=[2], dilations=[2]),
    op("AveragePool", IMAGE, opset=7, kernel_shape=[2, 2]),
    op("AveragePool", IMAGE, kernel_shape=[3, 2], strides=[2, 2], auto_pad="SAME_LOWER"),
    op("AveragePool", IMAGE, kernel_shape=[3, 3], strides=[2, 3], pads=[1] * 4, ceil_mode=1),
    op("AveragePool", CUBE, kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1, count_include_pad=1),
    each("GlobalAveragePool GlobalMaxPool", x=IMAGE),
]

NORMALIZATIONS = [
    op(
        "BatchNormalization",
        IMAGE,
        weights(4),
        floats(4),
        floats(4),
        weights(4, low=0.1),
        opset=7,
        momentum=0.5,
    ),
    op("LayerNormalization", MATRIX, weights(5), floats(5), epsilon=0.1),
    op("LayerNormalization", floats("n", 3, 4), weights(4), axis=1, outputs=3),
    op("LayerNormalization", floats("n", 3, 4), weights(3, 1), weights(4)),
    op("RMSNormalization", MATRIX, weights(5), opset=23),
    op("InstanceNormalization", IMAGE, weights(4), floats(4)),
    op("GroupNormalization", floats(2, 4, 3), weights(4), floats(4), num_groups=2),
    each("LpNormalization LpNormalization<p=1,axis=1>", x=CUBE),
    op("LRN", IMAGE, size=3, alpha=0.5),
]

REDUCTIONS = [
    each("ReduceSum<axes=[1]> ReduceMean<axes=[0,-1],keepdims=0> ReduceMax ReduceMin<axes=[2]>", 11, x=CUBE),
    each("ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceProd<keepdims=0>", x=POSITIVE, axes=[-1]),
    each("ReduceMean ReduceMax ReduceProd", x=integers("n", 3), axes=[1]),
    op("ReduceLogSumExp", floats("n", 5, low=-500, high=500), [1]),
    op("ReduceSum", MATRIX, noop_with_empty_axes=1),
    each("ArgMax ArgMin<axis=-1,keepdims=0>", 11, x=CUBE),
    op("ArgMax", integers("n", "m", high=-6), axis=1, select_last_index=1),
    each("CumSum CumSum<exclusive=1> CumSum<reverse=1,exclusive=1>", x=integers("n", "m"), axis=-1),
]

MOVEMENT = [
    op("Reshape", CUBE, [0, -1], opset=7),
    op("Reshape", floats(0, 3), [3, 0], allowzero=1),
    each("Flatten Flatten<axis=0> Flatten<axis=-1> Flatten<axis=3>", x=CUBE),
    each("Squeeze<axes=[-1]> Unsqueeze<axes=[3,0]>", 11, x=floats("n", 1)),
    each("Squeeze Unsqueeze", x=floats("n", 1), axes=[-1]),
    op("Squeeze", floats(1, "m", 1)),
    each("Transpose Transpose<perm=[1,0,2]>", x=CUBE),
    op("Expand", floats("n", 1), [2, 1, 3]),
    op("Tile", floats("n", 2), [2, 3]),
    op("Concat", MATRIX, weights(0, 5), floats("m", 5), weights(1, 5), axis=-2),
    each('DepthToSpace<blocksize=2> DepthToSpace<blocksize=2,mode="CRD">', x=floats("n", 8, 2, 3)),
    op("SpaceToDepth", floats("n", 2, 4, 6), blocksize=2),
    each("Shape Shape<start=1> Shape<start=-9,end=-1> Size", x=CUBE),
    op("Constant", value_floats=[1.0, 2.5]),
    op("ConstantOfShape", [2, 30], value=numpy_helper.from_array(np.int32([7]))),
    op("Range", 10, -70, -2),
    op("Range", f32(0.5), f32(3), f32(0.75)),
]

INDEXING = [
    op("Slice", CUBE, opset=9, starts=[1, -2], ends=[1000, END], axes=[0, 2]),
    op("Slice", CUBE, [-1, 100], [START, 0], [2, 0], [-2, -1]),
    op("Slice", floats("m"), np.int32([-100]), np.int32([5]), None, np.int32([3]), opset=10),
    op("Slice", floats("m"), [3], [1]),
    op("Split", MATRIX, opset=11, outputs=2, axis=1, split=[2, 3]),
    op("Split", floats("n", 4), opset=13, outputs=2, axis=-1),
    op("Split", floats("m", 2), outputs=2, num_outputs=2),
    op("Gather", MATRIX, integers(2, "m", low=-5, high=5), axis=1),
    op("Gather", MATRIX, -1),
    op("GatherElements", MATRIX, integers("n", 2, low=-5, high=5, dtype="int32"), axis=-1),
    op("GatherND", floats("n", 3, 4), integers("n", 2, 1, low=-3, high=3), batch_dims=1),
    op("Pad", MATRIX, opset=7, pads=[1, 0, 0, 2], value=1.5),
    op("Pad", CUBE, [2, -1], f32(4), [-1]),
    each('Pad<mode="edge"> Pad<mode="reflect"> Pad<mode="wrap">', x=floats(2, "m"), pads=[0, 2, 0, 3]),
    op("Pad", floats(2, "m"), [0, -1, 0, 2], mode="reflect"),
    each("Trilu Trilu<upper=0>", x=CUBE, k=integers(low=1, high=2)),
]

CASES = [
    *ELEMENTWISE,
    *ACTIVATIONS,
    *CONTRACTIONS,
    *WINDOWS,
    *NORMALIZATIONS,
    *REDUCTIONS,
    *MOVEMENT,
    *INDEXING,
]
