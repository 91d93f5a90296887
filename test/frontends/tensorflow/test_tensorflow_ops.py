"""Each op against TensorFlow. A test packs a family into one model, and stacks results of one shape."""

import re
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from frontends.tensorflow.against_tensorflow import assert_matches, check, noise, tf
from tilewright.frontends.tensorflow.ops import CONVERTERS

raw = tf.raw_ops


def each(names, *operands):
    return [getattr(raw, name)(**dict(zip("xy", operands, strict=False))) for name in names.split()]


def test_elementwise():
    def code(a, b, m, n):
        unary = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Neg Inv "
        unary += "Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh"
        binary = "Add AddV2 Atan2 DivNoNan FloorDiv FloorMod Maximum Minimum Mod Mul MulNoNan Pow RealDiv "
        binary += "SquaredDifference Sub TruncateDiv Xdivy Xlog1py Xlogy"
        whole = "BitwiseAnd BitwiseOr BitwiseXor Div FloorDiv FloorMod Mod TruncateDiv TruncateMod"
        nn = [tf.nn.elu, tf.nn.selu, tf.nn.relu, tf.nn.relu6, tf.nn.softplus, tf.nn.softsign, tf.nn.gelu]
        tests = each("Equal Greater GreaterEqual Less LessEqual NotEqual", a, b)
        tests += each("IsFinite IsInf IsNan", a / b) + each("LogicalAnd LogicalOr", a > 0, ~(b > 0))
        others = [tf.nn.leaky_relu(a, 0.3), tf.add_n([a, b, a]), tf.where(a > b, a, 7.0), tf.stop_gradient(a)]
        others += [raw.ClipByValue(t=a, clip_value_min=-1.0, clip_value_max=b[0, 1]), tf.nn.bias_add(a, b[0])]
        others += [raw.Select(condition=a[:, 0] > 0, x=a, y=b), tf.ensure_shape(a, (2, 4))]
        integers = [*each(whole, m, n), *each("LeftShift RightShift", m, n), *each("Invert Sign", m)]
        return {
            "unary": tf.stack(each(unary, a)),
            "binary": tf.stack(each(binary, a, b)),
            "activations": tf.stack([function(a * 40) for function in nn] + [tf.nn.gelu(a)] + others),
            "tail": tf.math.log(tf.math.erfc(a * 3)),
            "wide_tail": tf.math.log(tf.math.erfc(tf.cast(a, "float64") * 9)),
            "tests": tf.stack(tests),
            "integers": tf.stack([*integers, tf.cast(a * 3, "int32"), tf.bitcast(a, "int32")]),
            "half": tf.nn.softplus(tf.cast(a, "float16")),
        }

    a = np.array([[-2.5, -1.5, -0.5, 0], [0.5, 1, 1.5, 2.75]], "float32")
    b = np.array([[-2.5, 2, 0.3, 0], [0.75, 1, -4, 0]], "float32")
    m = np.array([[-7, -3, 0, 1], [2, 3, 8, 100]], "int32")
    check(code, [a, b, m, np.array([[2, -2, 5, 40], [-3, 3, 3, 7]], "int32")])


def test_shapes_and_slices_with_symbolic_sizes():
    def code(x):
        batch, rows = tf.shape(x)[0], tf.shape(x)[1]
        left, right = tf.split(x, [1, -1], axis=2)
        joined = tf.concat([right, *tf.split(x, 2, -1)[::-1], left], -1)
        return {
            "joined": tf.reverse(tf.transpose(joined, tf.math.invert_permutation([1, 2, 0])), [0, -1]),
            "reshaped": tf.squeeze(tf.reshape(tf.expand_dims(x, -2), [batch, -1, 1, 2]), [2]),
            "backwards": x[::-1, None, -2:0:-1, -3::2],
            "dots": x[..., -1][:, rows // 2 :],
            "beyond": x[-9:9, 5:2, None],
            "last": tf.stack(tf.unstack(x[:, -1], axis=1)[1:3], -1),
            "slice": tf.tile(tf.slice(x, [0, 1, 1], [-1, rows - 1, 2]), [1, 2, batch]),
            "padded": tf.add_n(
                [tf.pad(x, [[0, 0], [1, 0], [2, 3]], mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")]
            ),
            "filled": tf.pad(
                tf.fill([batch, 2], 3.0) + tf.ones_like(x[:, 0, :1]), [[1, 0], [0, 1]], constant_values=9
            ),
            "sizes": tf.stack(
                [tf.size(x), tf.rank(x), *tf.unstack(tf.broadcast_dynamic_shape([batch, 1], [rows]))]
            ),
            "ranges": tf.concat([tf.range(rows, 0, -2), tf.cast(tf.range(0.5, 2.0, 0.4) * 10, "int32")], 0),
            "band": tf.linalg.band_part(tf.broadcast_to(x[:, :1], tf.shape(x)), 1, -1) + tf.eye(4)[1],
            "stretched": x - x[:, -1:] * x[:1],
            "rolled": tf.roll(x, [1, -5], [1, 2]),
        }

    check(code, [noise(2, 5, 4)], [noise(1, 2, 4)], shapes=[(None, None, 4)])


def test_sizes_that_come_from_data():
    def code(x, n):
        return {
            "row": x[n],
            "from": x[n:, 1],
            "reshaped": tf.reshape(x, [-1, tf.abs(n)]),
            "range": tf.range(n, 4),
            "masked": tf.boolean_mask(x, x[:, 0] > 0),
            "unique": tf.unique_with_counts(tf.cast(x[0] * 2, "int32")),
            "unique_nans": tf.unique_with_counts(tf.sqrt(tf.sign(tf.reshape(x, [-1])))),
        }

    x = noise(4, 6)
    function = tf.function(code, input_signature=[tf.TensorSpec(x.shape), tf.TensorSpec((), "int32")])
    model = tw.compile(tw.from_tensorflow(function))
    for n in np.int32(2), np.int32(-3):
        assert_matches(model, [x, n], function(x, n))
    with pytest.raises(tw.Error, match=r"strided_slice.*out of range"):
        model(x, np.int32(6))


def test_reductions_gathers_and_scatters():
    def code(x, at):
        reducers = tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod
        rows, new = at[:, :1], x[:, 0] * 2
        scatters = [tf.tensor_scatter_nd_update, tf.tensor_scatter_nd_sub, tf.tensor_scatter_nd_max]
        return {
            "reduced": tf.stack([f(x, [0, -1]) for f in (*reducers, tf.math.reduce_euclidean_norm)]),
            "no_axes": tf.reduce_sum(x, []) + tf.reduce_max(x, 1, keepdims=True),
            "whole": tf.reduce_mean(at - 2),
            "truth": tf.stack([tf.reduce_all(x > -1, 2), tf.reduce_any(x > 1, 2)]),
            "searched": tf.argmax(x, -1, "int32") * 10 + tf.cast(tf.argmin(x, 2), "int32"),
            "running": tf.cumsum(x, 1, exclusive=True, reverse=True) + tf.math.cumprod(x, -1, exclusive=True),
            "softmax": tf.nn.softmax(x) + tf.nn.log_softmax(x, 1),
            "top": tf.math.top_k(tf.round(x), 3),
            "gathered": tf.gather(x, at, axis=1),
            "batched": tf.gather(x, at, axis=2, batch_dims=1),
            "by_rows": tf.gather_nd(x, at),
            "scattered": tf.stack(
                [f(x[0], rows, new) for f in scatters] + [tf.scatter_nd(rows, new, (3, 4))]
            ),
            "segments": tf.math.unsorted_segment_sum(x[0], [1, -1, 1], 2),
            "one_hot": tf.one_hot(at - 1, 2, 5.0, -1.0, axis=1),
            "reversed": tf.reverse_sequence(x, at[:, 1] + 1, seq_axis=1),
        }

    check(code, [noise(2, 3, 4), np.array([[1, 2], [0, 1]], "int32")])


def test_windows_and_images():
    w, depthwise, up = noise(3, 2, 4, 6), noise(2, 3, 4, 2), noise(3, 2, 3, 4)
    vectors = [np.abs(noise(4, seed=seed)) for seed in range(4)]

    def code(x):
        pads, volume = [[0, 0], [2, 0], [1, 3], [0, 0]], x[:, None]
        legacy = [{"align_corners": True}, {"half_pixel_centers": True}, {}]
        resizes = raw.ResizeBilinear, raw.ResizeNearestNeighbor, raw.ResizeBicubic
        norm = tf.compat.v1.nn.fused_batch_norm
        return {
            "same": tf.nn.conv2d(x, w, [2, 3], "SAME"),
            "explicit": tf.nn.conv2d(x, w, 1, pads, dilations=[2, 1]),
            "grouped": tf.nn.conv2d(x, w[:, :, :2], 1, "VALID"),
            "depthwise": tf.nn.depthwise_conv2d(x, depthwise, [1] * 4, "SAME", dilations=[2, 2]),
            "volume": tf.nn.avg_pool3d(tf.nn.conv3d(volume, w[None], [1] * 5, "SAME"), 2, 2, "SAME"),
            "up": tf.nn.conv2d_transpose(x, up, [2, 11, 16, 3], 2, "SAME"),
            "up_valid": tf.nn.conv2d_transpose(x, up, [2, 14, 16, 3], 2, "VALID"),
            "pooled": tf.nn.max_pool2d(x, 3, 2, "SAME") + tf.nn.avg_pool2d(x, [3, 2], 2, "SAME"),
            "max_explicit": tf.nn.max_pool2d(x, 4, 2, pads),
            "resized": tf.stack([f(images=x, size=[4, 11], **how) for f in resizes for how in legacy]),
            "blocks": tf.nn.depth_to_space(tf.nn.space_to_depth(x, 2)[..., ::-1], 2),
            "norms": norm(x, *vectors, is_training=False)[0] + norm(x, *vectors[:2])[0],
            "patches": tf.image.extract_patches(x, [1, 3, 2, 1], [1, 2, 3, 1], [1, 1, 2, 1], "SAME"),
            "lrn": tf.nn.local_response_normalization(x, 1, 2.0, 0.5, 0.75),
        }

    check(code, [noise(2, 6, 8, 4)])


def test_channels_first_with_a_symbolic_image():
    """Not every build of TensorFlow runs NCHW on a CPU, so it runs the NHWC twin."""
    w, depthwise, bias = noise(3, 2, 4, 4), noise(3, 3, 4, 1), noise(4)

    def network(x, layout):
        steps = [1, 1, 2, 2] if layout == "NCHW" else [1, 2, 2, 1]
        x = tf.nn.bias_add(tf.nn.conv2d(x, w, steps, "SAME", layout), bias, layout)
        x = tf.compat.v1.nn.fused_batch_norm(
            x, bias, bias, bias, bias**2, data_format=layout, is_training=False
        )[0]
        x = tf.nn.depthwise_conv2d(x, depthwise, [1] * 4, "SAME", layout)
        return tf.nn.avg_pool2d(tf.nn.max_pool2d(x, 2, 1, "VALID", layout), 3, steps, "SAME", layout)

    model = tw.compile(tw.from_tensorflow(lambda x: network(x, "NCHW"), shape=("n", 4, "h", "w")))
    for x in noise(2, 9, 8, 4), noise(1, 4, 11, 4):
        expected = tf.transpose(network(x, "NHWC"), [0, 3, 1, 2])
        assert_matches(model, [x.transpose(0, 3, 1, 2)], expected)


def products(a, b):
    flags = [(left, right) for left in (False, True) for right in (False, True)]
    flat = [tf.matmul(a[0], b[0], left, right) for left, right in flags]
    shared = tf.matmul(a, b[0], transpose_a=True)
    return [*flat, shared] + [tf.matmul(a, b, adjoint_a=left, adjoint_b=right) for left, right in flags]


@pytest.mark.parametrize("use_dense", [False, True])
def test_transposed_products(use_dense):
    check(products, [noise(2, 5, 5), noise(2, 5, 5, seed=1)], use_dense=use_dense)


@pytest.mark.parametrize(("left", "right"), [((6, 4), (8, 6)), ((3, 6, 4), (3, 8, 6)), ((3, 6, 4), (8, 6))])
def test_a_transposed_operand_is_not_copied(left, right):
    def kernels(**flags):
        shapes = {"a": left, "b": right}
        if not flags:
            shapes = {name: (*shape[:-2], shape[-1], shape[-2]) for name, shape in shapes.items()}
        module = tw.from_tensorflow(lambda a, b: tf.matmul(a, b, **flags), shape=shapes)
        return re.findall(r"call @(\w+)", str(tw.passes.run(module, "optimize,fuse")))

    assert 0 < len(kernels(transpose_a=True, transpose_b=True)) <= len(kernels())


def test_use_dense_chooses_the_op():
    def imported(transpose_b, use_dense):
        def code(x, w):
            return tf.matmul(x, w, transpose_b=transpose_b)

        shapes = {"x": (2, 3), "w": (4, 3) if transpose_b else (3, 4)}
        return re.findall(r'"graph\.(\w+)"', str(tw.from_tensorflow(code, shape=shapes, use_dense=use_dense)))

    assert imported(False, False) == ["matmul"]
    assert imported(True, False) == ["transpose", "matmul"]
    assert imported(True, True) == ["dense"]
    assert imported(False, True) == ["transpose", "dense"]


def test_a_symbol_that_turns_out_to_be_1_broadcasts():
    def code(a, b):
        stretched = tf.broadcast_to(b, tf.shape(a + b)), tf.einsum("...ij,...kj->...ik", a, b)
        chosen = tf.where(a > 0, a, b), tf.math.squared_difference(b, a), a[:1] * b
        return *stretched, *chosen, tf.matmul(a, b, transpose_b=True)

    sizes = [(3, 2), (3, 2)], [(1, 2), (3, 1)], [(3, 1), (1, 2)], [(1, 1), (0, 2)]
    runs = [[noise(*a, 4), noise(*b, 4, seed=1)] for a, b in sizes]
    model = check(code, *runs, shapes=[(None, None, 4)] * 2)
    with pytest.raises(tw.Error, match="a_dim0 = 2"):
        model(noise(2, 2, 4), noise(3, 2, 4))


def test_the_manual_lists_the_ops():
    listed = (Path(__file__).parents[3] / "docs" / "tensorflow.md").read_text().split("## Supported ops")[1]
    assert listed.split("`")[1::2] == sorted(CONVERTERS)
