"""Writes fixtures/ with real MXNet, which needs an environment of its own:

    micromamba create -p mxnet-env -c conda-forge python=3.8 pip
    mxnet-env/bin/pip install mxnet==1.9.1 'numpy<1.24'
    mxnet-env/bin/python test/frontends/mxnet/make_fixtures.py [NAME...]

A small model is MXNet's own NAME-symbol.json and NAME-0000.params, and NAME.npz with its inputs and outputs.
A whole model of the zoo is one zoo-NAME.npz: its symbol, the shapes of its seeded weights, and its output.
"""

import json
import os
import sys
from pathlib import Path

os.environ["MXNET_SAFE_ACCUMULATION"] = "1"
os.environ["MXNET_MKLDNN_ENABLED"] = "0"  # Its deconvolution fails with `adj`.
os.environ["MXNET_STORAGE_FALLBACK_LOG_VERBOSE"] = "0"
os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"

import mxnet as mx
import numpy as np
from mxnet import sym as S
from mxnet.gluon.model_zoo import vision
from seeded import seeded

FOLDER = Path(__file__).parent / "fixtures"
ZOO = {
    "alexnet": 224,
    "densenet121": 224,
    "inceptionv3": 299,
    "mobilenet0.25": 224,
    "mobilenetv2_0.25": 224,
    "resnet18_v1": 224,
    "resnet50_v2": 224,
    "squeezenet1.1": 224,
    "vgg11_bn": 224,
}


def run(symbol, inputs):
    """The outputs by name, and the weights as a checkpoint names them."""
    shapes, _, aux_shapes = symbol.infer_shape(**{name: x.shape for name, x in inputs.items()})
    args = {name: seeded(name, shapes[k]) for k, name in enumerate(symbol.list_arguments())}
    aux = {name: seeded(name, aux_shapes[k]) for k, name in enumerate(symbol.list_auxiliary_states())}
    args, aux = ({k: mx.nd.array(x, dtype=x.dtype) for k, x in d.items()} for d in ({**args, **inputs}, aux))
    # BatchNorm overwrites a fixed gamma with ones, so the weights are copied first.
    weights = {f"arg:{k}": x.copy() for k, x in args.items() if k not in inputs and not k.endswith("label")}
    weights.update({f"aux:{k}": x for k, x in aux.items()})
    results = symbol.bind(mx.cpu(), args, aux_states=aux, grad_req="null").forward(is_train=False)
    return {name: results[k].asnumpy() for k, name in enumerate(symbol.list_outputs())}, weights


def save_small(name, inputs, cases):
    symbol = S.Group([S.identity(case, name=label) for label, case in cases.items()])
    outputs, weights = run(symbol, inputs)
    symbol.save(str(FOLDER / f"{name}-symbol.json"))
    if weights:
        mx.nd.save(str(FOLDER / f"{name}-0000.params"), weights)
    np.savez_compressed(FOLDER / f"{name}.npz", **inputs, **outputs)


def save_zoo(name):
    symbol = vision.get_model(name, classes=10)(S.var("data"))
    shape = (1, 3, ZOO[name], ZOO[name])
    outputs, weights = run(symbol, {"data": seeded("data", shape)})
    shapes = json.dumps({"data": shape, **{key: x.shape for key, x in weights.items()}})
    (output,) = outputs.values()
    text = np.array(symbol.tojson().encode())
    np.savez_compressed(FOLDER / f"zoo-{name}.npz", symbol=text, shapes=shapes.encode(), output=output)


def blocks():
    """The zoo's own blocks, with few channels."""
    x, features = S.var("data"), mx.gluon.nn.HybridSequential()
    features.add(
        vision.BottleneckV1(8, 2, downsample=True),
        vision.BasicBlockV2(8, 1),
        sys.modules[vision.MobileNetV2.__module__].LinearBottleneck(8, 8, t=2, stride=1),
        vision.squeezenet._make_fire(2, 4, 4),
        vision.densenet._make_dense_layer(4, 1, 0.1),
        vision.densenet._make_transition(6),
        mx.gluon.nn.GlobalAvgPool2D(),
        mx.gluon.nn.Flatten(),
        mx.gluon.nn.Dense(5),
    )
    return {"data": seeded("data", (2, 3, 12, 12))}, {"logits": features(x)}


def layers():
    x, ids, line = S.var("data"), S.var("ids"), S.var("data").reshape((0, 0, -1))
    window = {"kernel": (3, 2), "stride": (2, 3), "pad": (1, 1)}
    cases = {
        "conv": S.Convolution(x, num_filter=4, num_group=2, dilate=(2, 1), **window),
        "conv1d": S.Convolution(line, num_filter=2, kernel=(3,), no_bias=True),
        "deconv": S.Deconvolution(x, num_filter=2, num_group=2, adj=(1, 0), no_bias=False, **window),
        "deconv_target": S.Deconvolution(
            x, num_filter=1, kernel=(3, 3), stride=(2, 2), target_shape=(12, 14)
        ),
        "max_full": S.Pooling(x, pooling_convention="full", **window),
        "avg_full": S.Pooling(x, pool_type="avg", pooling_convention="full", **window),
        "avg_inside": S.Pooling(x, pool_type="avg", count_include_pad=False, **window),
        "lp": S.Pooling(x, pool_type="lp", p_value=2, **window),
        "sum_global": S.Pooling(x, pool_type="sum", global_pool=True),
        "adaptive": S.contrib.AdaptiveAvgPooling2D(x, output_size=(4, 3)),
        "bilinear": S.contrib.BilinearResize2D(x, height=4, width=9),
        "bilinear_half": S.contrib.BilinearResize2D(
            x, scale_height=1.5, scale_width=0.5, align_corners=False
        ),
        "upsampled": S.UpSampling(x, scale=2, sample_type="nearest"),
        "fixed_gamma": S.BatchNorm(x),
        "last_axis_norm": S.BatchNorm(x, axis=3, fix_gamma=False, eps=0.1),
        "layer_norm": S.LayerNorm(x, axis=1),
        "instance_norm": S.InstanceNorm(x),
        "group_norm": S.GroupNorm(x, num_groups=2),
        "lrn": S.LRN(x, nsize=3, alpha=0.5),
        "l2": S.add_n(*(S.L2Normalization(x, mode=mode) for mode in ("instance", "channel", "spatial"))),
        "unflattened": S.FullyConnected(x, num_hidden=2, flatten=False, no_bias=True),
        "classifier": S.SoftmaxOutput(S.FullyConnected(S.Dropout(x), num_hidden=3), name="softmax"),
        "by_channel": S.SoftmaxActivation(x, mode="channel"),
        "prelu": S.LeakyReLU(x, act_type="prelu"),
        "embedded": S.Embedding(ids, input_dim=5, output_dim=3),
    }
    return {"data": seeded("data", (2, 4, 6, 7)), "ids": np.array([[0, 4, 2], [1, 1, 3]], "float32")}, cases


def arithmetic():
    """One stacked output a family, so that few kernels are compiled."""
    a, b, n, row = S.var("a"), S.var("b"), S.var("n"), S.var("b").slice_axis(0, 0, 1)
    scalar = [a + 2, a - 2, 2 - a, a * 1.5, a / 4, 4 / a, a**2, S.power(2, a), a % 1.5, a % -2, 5 % a, a % 0]
    scalar += [
        S.maximum(a, 0.5),
        S.minimum(a, 0.5),
        S.hypot(a, 2),
        a == 1,
        a != 1,
        a > 1,
        a >= 1,
        a < 1,
        a <= 1,
    ]
    scalar += [getattr(S._internal, f"_logical_{name}_scalar")(a, 2) for name in ("and", "or", "xor")]
    binary = [
        a + b,
        a - b,
        a * b,
        a / b,
        a % b,
        abs(a) ** b,
        S.maximum(a, b),
        a == b,
        a > b,
        S.add_n(a, b, a),
    ]
    names = (
        "add sub mul div mod minimum hypot not_equal lesser lesser_equal greater_equal logical_and logical_or"
    )
    binary += [getattr(S, f"broadcast_{name}")(a, row) for name in names.split()]
    binary.append(S.where(a, a * 2, b))
    names = (
        "abs cbrt ceil cos cosh degrees erf exp expm1 fix floor log log10 log1p log2 logical_not negative "
    )
    names += "radians rcbrt reciprocal relu rint round rsqrt sigmoid sign sin sinh softsign sqrt square tan "
    names += "tanh trunc hard_sigmoid zeros_like ones_like arctan arcsinh"
    unary = [getattr(S, name)(a) for name in names.split()] + [S.clip(a, -1, 2), S.smooth_l1(a, 0.8)]
    unary += [S.Activation(a * 30, kind) for kind in ("relu", "sigmoid", "softrelu", "softsign", "tanh")]
    unary += [S.LeakyReLU(a, act_type=kind)[0] for kind in ("leaky", "elu", "selu", "gelu", "rrelu")]
    whole = [n + 2, 2 - n, n * 3, n / 2, 7 / n, n % 3, n % -3, n > 2, S.cast(a * 1.5, "int32")]
    inputs = {
        "a": np.array([[-2.5, -1.5, -0.5, 0], [0.5, 1, 1.5, 2.75]], "float32"),
        "b": np.array([[-2.5, 2, 0.3, -1], [0.75, 1, -4, 0]], "float32"),
        "n": np.array([[-7, -3, -1, 1], [2, 3, 8, 100]], "int32"),
    }
    families = {"scalar": scalar, "binary": binary, "unary": unary, "whole": whole}
    return inputs, {name: S.stack(*members) for name, members in families.items()}


def tensors():
    x, at = S.var("x"), S.var("at")
    matrix, lengths = x.reshape((0, -1)), S.var("lengths")
    cases = {
        "reshaped": x.reshape((-4, 1, -1, -3)).reshape((-2, 1)).reshape((0, -1, 0), reverse=True),
        "moved": S.flip(x.swapaxes(0, 2).transpose().expand_dims(-1).transpose((3, 2, 0, 1)).squeeze(0), 1),
        "sliced": x.slice((None, -1, 1), (None, None, 9), (1, -2, 2)).slice_axis(-1, -1, None),
        "like": S.broadcast_like(
            S.slice_like(x, at, axes=(1,)).max(2, keepdims=True).sum(1, keepdims=True), x
        ),
        "split": S.concat(*reversed(list(S.split(x, 3, squeeze_axis=True))), S.split_v2(matrix, (5,), 1)[1]),
        "repeated": x.min(1, keepdims=True).broadcast_axes(1, 2).tile((2, 1)).repeat(2, -1),
        "padded": S.add_n(
            *(
                S.pad(x.expand_dims(0), mode, (0, 0, 0, 0, 1, 2, 2, 0), constant_value=3)
                for mode in ("constant", "edge", "reflect")
            )
        ),
        "blocks": S.depth_to_space(S.space_to_depth(x.reshape((1, 3, 2, 4)), 2).flip(1), 2),
        "reduced": S.concat(
            x.sum(), x.mean(1, exclude=True), x.prod((0, -1)), x.norm(), x.norm(1, (0, 1)), dim=0
        ),
        "searched": x.argmax(1) + x.argmin(1) * 10,
        "sorted": x.sort(is_ascend=False) + x.argsort(1),
        "top": S.concat(*S.topk(x, k=2, ret_typ="both")),
        "taken": S.take(x, at, axis=2) + S.take(x, at, axis=2, mode="wrap") * 10,
        "picked": S.pick(x.slice_axis(1, 0, 2), at) + S.one_hot(at, 3, on_value=5, off_value=1).sum(2),
        "dot": S.dot(x, x.slice_axis(0, 0, 1).reshape((3, 4)).transpose())
        + S.batch_dot(x, x, transpose_b=True),
        "dot_transposed": S.dot(matrix, matrix, transpose_a=True),
        "ranges": S.broadcast_add(
            S.contrib.arange_like(x, axis=1), S.arange(1, 4, 2, repeat=2).reshape((4, 1))
        ),
        "masked": S.SequenceMask(x, lengths, use_sequence_length=True, axis=1, value=-1),
        "last": S.SequenceLast(x, lengths, use_sequence_length=True, axis=1),
        "backwards": S.SequenceReverse(x.swapaxes(0, 1), lengths, use_sequence_length=True),
        "shape": S.shape_array(x),
    }
    at_values, length_values = np.array([[0, -1], [5, 2]], "float32"), np.array([2, 3], "float32")
    return {"x": seeded("x", (2, 3, 4)), "at": at_values, "lengths": length_values}, cases


def softmax():
    x, half, length, down = S.var("x"), S.var("half"), S.var("length"), S.var("down")
    cases = {
        "masked": S.softmax(x, length, use_length=True, temperature=0.5),
        "masked_half": S.softmax(half, length, use_length=True, temperature=2.5),
        "masked_down": S.softmax(x, down, use_length=True, axis=0, temperature=3),
        "widened": S.softmax(half, dtype="float32", axis=0),
        "logs": S.log_softmax(x, temperature=2),
        "softmin": S.softmin(x, temperature=2),
    }
    values = seeded("x", (4, 6))
    # A masked place may hold anything, and one that isn't masked may be far below any stand-in for -inf.
    # MXNet subtracts the maximum in half precision, which for sixteenths is exact.
    halves = (np.round(values * 16) / 16).astype("float16")
    halves[1, 3:], halves[2, :2] = [60000, 20, -60000], [-60000, -59968]
    lengths = {"length": np.array([6, 3, 2, 0], "int32"), "down": np.array([1, 2, 3, 4, 0, 2], "int32")}
    return {"x": values, "half": halves, **lengths}, cases


def main(names):
    assert mx.__version__ == "1.9.1"
    small = {make.__name__: make for make in (blocks, layers, arithmetic, tensors, softmax)}
    for name in names or [*small, *ZOO]:
        with mx.name.NameManager():
            save_small(name, *small[name]()) if name in small else save_zoo(name)


if __name__ == "__main__":
    main(sys.argv[1:])
