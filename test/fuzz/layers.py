"""Steps that make the patterns which the optimiser rewrites, and near misses of them."""

import math

import numpy as np

from fuzz.drafts import is_static, least, need
from fuzz.steps import activation, either_way
from tilewright.tensor_type import FLOATS


def _swapped(g, x):
    return g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def _epilogue(g, y, bias_shape):
    if g.chance(0.6):
        shape = bias_shape if g.chance(0.8) else g.broadcastable(y.shape)
        y = either_way(g, "Add", y, g.weight(shape, y.dtype))
    if g.chance(0.5):
        y = activation(g, y)
    alike = [x for x in g.pool if (x.shape, x.dtype) == (y.shape, y.dtype)]
    return either_way(g, "Add", y, g.rng.choice(alike)) if alike and g.chance(0.7) else y


def product(g):
    x = g.pick(range(1, 5))
    terms, columns = x.shape[-1], g.one_of(g.size(), g.size(), x.shape[-1], g.size(64, 97, 130))
    batch = g.broadcastable(x.shape[:-2]) if g.chance(0.4) else []
    if x.rank == 2 and x.dtype in FLOATS and g.chance(0.25):
        w = g.weight([columns, terms] if (swaps := g.one_of(0, 1)) else [terms, columns], x.dtype, terms)
        bias = g.weight(g.broadcastable([x.shape[0], columns]), x.dtype)
        return g.op("Gemm", x, w, bias, transB=swaps, alpha=g.one_of(1.0, 0.5), beta=g.one_of(1.0, 2.0))
    if x.rank > 1 and g.chance(0.2):  # On the right, or with itself.
        left = (
            _swapped(g, x)
            if g.chance(0.4)
            else g.weight([*batch, columns, x.shape[-2]], x.dtype, x.shape[-2])
        )
        y = g.op("MatMul", left, x)
    elif g.chance(0.25):
        y = g.op("MatMul", x, _swapped(g, g.weight([*batch, columns, terms], x.dtype, terms)))
    else:
        y = g.op(
            "MatMul", x, g.weight([terms] if g.chance(0.1) else [*batch, terms, columns], x.dtype, terms)
        )
    return _epilogue(g, y, y.shape[-1:])


def einsum(g):
    x = g.pick(range(1, 4), floats=True)
    sizes = dict(zip("ijk", x.shape, strict=False)) | {"n": g.size()}
    left, right = "ijk"[: x.rank], g.rng.sample(list(sizes), g.rng.randint(1, min(len(sizes), 3)))
    present = list(dict.fromkeys([*left, *right]))
    kept = g.rng.sample(present, g.rng.randrange(len(present)))
    w = g.weight([sizes[letter] for letter in right], x.dtype)
    return g.op("Einsum", x, w, equation=f"{left},{''.join(right)}->{''.join(kept)}")


def large_product(g):
    """Long sums, and matrices so large that the kernel depends on the number of rows."""
    need(not g.pool)
    terms, columns = g.one_of((521, 509), (1031, 3), (257, 67), (199, 193))
    x = g.start([g.size(1, 2, 5, 29, 197, symbolic=1), terms], g.dtype(floats=True))
    w = g.data([terms, columns], x.dtype, -0.1, 0.1, constant=0.3)
    return _epilogue(g, g.op("MatMul", x, w), [columns])


def parallel_products(g):
    x = g.pick(range(2, 4), floats=True, shape=[*[1] * g.one_of(0, 1), g.size(1, 3, 7), g.size(symbolic=0)])

    def layer():
        columns = g.size(3, 8, 17, symbolic=0)
        y = g.op("MatMul", x, g.data([x.shape[-1], columns], x.dtype, -1, 1, constant=0.95))
        return either_way(g, "Add", y, g.weight([columns], x.dtype)) if g.chance(0.6) else y

    return [layer() for _ in range(g.one_of(2, 3))]


def _image(g):
    space = [g.size(1, 4, 5, 7, 8, 13, 29, symbolic=0.15) for _ in range(g.one_of(1, 2, 2, 2, 2))]
    space = [3, 4, 5] if g.chance(0.05) else space
    shape = [g.size(1, 1, 2, 3), g.size(1, 2, 3, 4, 8, 16, 17, symbolic=0), *space]
    return g.pick(range(3, 6), floats=True, shape=shape)


def _geometry(g, x, dilates):
    def along(size):
        window = g.one_of(1, 2, 3, 3, 3, 5)
        dilation, pads = g.one_of(1, 1, 1, 2) if dilates else 1, g.one_of(window // 2, 0, None)
        before, after = (g.rng.randrange(window) if pads is None else pads for _ in range(2))
        need(least(size) and least(size) + before + after > (window - 1) * dilation)
        return window, g.one_of(1, 1, 1, 2, 3), dilation, before, after

    axes = [along(min(map(least, x.shape[2:])))] * (x.rank - 2) if g.chance(0.5) else map(along, x.shape[2:])
    window, strides, dilations, before, after = map(list, zip(*axes, strict=True))
    return {"kernel_shape": window, "strides": strides, "dilations": dilations, "pads": before + after}


def _conv_layer(g, x, filters, groups, **geometry):
    if g.chance(0.2):
        pads = [g.one_of(0, 1, 1, 2) * (axis > 1) for axis in [*range(x.rank)] * 2]
        x = g.op("Pad", x, pads, g.one_of(0, 0, 0, 1))
    shape = [filters, x.shape[1] // groups, *geometry["kernel_shape"]]
    w, bias = g.weight(shape, x.dtype, math.prod(shape[1:])), g.one_of(None, g.weight([filters], x.dtype))
    y = g.op("Conv", x, w, bias, group=groups, **geometry)
    return _epilogue(g, _batch_norm(g, y) if g.chance(0.35) else y, [filters, *[1] * (x.rank - 2)])


def _batch_norm(g, x):
    scale, bias, mean = (g.weight(x.shape[1:2], x.dtype) for _ in range(3))
    return g.op(
        "BatchNormalization", x, scale, bias, mean, g.data(x.shape[1:2], x.dtype, 0.5, 2, constant=0.9)
    )


def convolution(g):
    x = _image(g)
    need(is_static(channels := x.shape[1]) and channels)
    groups = g.one_of(1, 1, 1, channels, g.rng.choice([n for n in range(1, 9) if channels % n == 0]))
    filters = g.one_of(channels, groups * (g.one_of(1, 3, 8, 17, 32) if groups < 4 else g.one_of(1, 2)))
    return _conv_layer(g, x, filters, groups, **_geometry(g, x, dilates=True))


def wide_convolution(g):
    """With enough channels for Winograd's algorithm, or rows long enough to be padded in place."""
    need(not g.pool)
    channels, space = g.one_of((32, [19, 22]), (33, [17, 21]), (67, [15, 15]), (8, [3, 29]), (32, [47, 53]))
    batch = 5 if space[0] > 40 else g.size(1, 2, symbolic=0.3)
    x = g.start([batch, channels, *space], "float32")
    pads = g.one_of([1] * 4, [1] * 4, [0] * 4, [0, 2, 1, 0])
    return _conv_layer(g, x, g.one_of(32, 17 if channels < 32 else 31), 1, kernel_shape=[3, 3], pads=pads)


def transposed_convolution(g):
    x = _image(g)
    need(is_static(x.shape[1]) and all(map(least, x.shape)))
    w = g.weight([x.shape[1], g.one_of(1, 3, 8), *[g.one_of(2, 3)] * (x.rank - 2)], x.dtype, x.shape[1])
    pads = [g.one_of(0, 1)] * (x.rank - 2) + [0] * (x.rank - 2)
    return g.op("ConvTranspose", x, w, strides=[g.one_of(1, 2)] * (x.rank - 2), pads=pads)


def pooling(g):
    x = _image(g)
    need(x.dtype != "float64" and all(map(least, x.shape[1:])))  # The reference's pooling is too slow.
    if g.chance(0.2):
        return g.op(g.one_of("GlobalAveragePool", "GlobalMaxPool"), x)
    geometry = _geometry(g, x, dilates=False) | {"ceil_mode": g.one_of(0, 0, 1)}
    if g.chance(0.5):
        return g.op("MaxPool", x, **geometry)
    return g.op("AveragePool", x, count_include_pad=g.one_of(0, 1), **geometry)


def upsampling(g):
    x = _image(g)
    need(x.rank == 4 and x.dtype != "float64" and all(map(least, x.shape)))
    scales = g.constant([1, 1, g.one_of(1, 2), 2], "float32")
    return g.op("Resize", x, None, scales, mode=g.one_of("nearest", "linear"))


def image_norm(g):
    x = _image(g)
    need(all(map(least, x.shape[1:])))
    if g.chance(0.5):
        return _batch_norm(g, x)
    return g.op("InstanceNormalization", x, *(g.weight(x.shape[1:2], x.dtype) for _ in range(2)))


def softmax(g):
    x = g.pick(range(1, 6), floats=True)
    axis = g.one_of(-1, g.axis(x))
    if g.chance(0.7):
        return g.op(g.one_of("Softmax", "Softmax", "LogSoftmax"), x, axis=axis)
    need(least(x.shape[axis]))
    shifted = g.op("Sub", x, g.op("ReduceMax", x, [axis]))
    total = g.op("ReduceSum", exps := g.op("Exp", shifted), [axis if g.chance(0.8) else g.axis(x)])
    return g.op("Div", exps, total) if g.chance(0.4) else g.op("Sub", shifted, g.op("Log", total))


def layer_norm(g):
    x = g.pick(range(1, 6), floats=True)
    axis, epsilon = -1 if g.chance(0.8) else g.axis(x), g.one_of(1e-5, 1e-2)
    need(all(map(least, x.shape[axis:])))
    scale, bias = (g.weight(x.shape[axis:], x.dtype) for _ in range(2))
    if g.chance(0.5):
        need(x.dtype != "float64")  # By the standard its sums are in float32, which runtimes ignore.
        if g.chance(0.3):
            return g.op("RMSNormalization", x, scale, axis=axis, epsilon=epsilon)
        return g.op("LayerNormalization", x, scale, g.one_of(None, bias), axis=axis, epsilon=epsilon)
    centred = g.op("Sub", x, g.op("ReduceMean", x, [axis]))
    variance = g.op(
        "ReduceMean", g.op("Pow", centred, 2) if g.chance(0.5) else g.op("Mul", centred, centred), [axis]
    )
    y = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, epsilon)))
    for _ in range(g.one_of(0, 1, 2, 2, 3)):
        y = either_way(g, g.one_of("Mul", "Add"), y, g.one_of(scale, bias, g.partner(y)))
    return y


def spelled_gelu(g):
    x = g.pick(floats=True)
    if g.chance(0.5):
        curve = g.op("Erf", g.op("Div", x, g.one_of(*[math.sqrt(2)] * 3, 1.4)))
    else:
        cubic = g.op("Add", x, g.op("Mul", g.op("Pow", x, 3), g.one_of(*[0.044715] * 3, 0.05)))
        curve = g.op("Tanh", g.op("Mul", cubic, math.sqrt(2 / math.pi)))
    first, second, third = g.rng.sample([x, g.op("Add", curve, 1), g.constant(0.5, x.dtype)], 3)
    return g.op("Mul", g.op("Mul", first, second), third)


def attention(g):
    batch = [g.size(1, 2, symbolic=0.2), g.one_of(1, 2, 4)][g.one_of(0, 0, 0, 1, 2) :]
    shape = [*batch, g.size(1, 5, 8, 13, 17, 33, 67, symbolic=0.8), g.size(3, 8, 16, 17, symbolic=0)]
    q = g.pick(range(2, 5), floats=True, shape=shape)
    *batch, count, depth = q.shape
    length = g.one_of(2111, 4201) if g.chance(0.08) else g.one_of(count, count, g.size())
    group = g.one_of(1, 2) if batch and batch[-1] in (2, 4) else 1
    stored = [*batch[:-1], batch[-1] // group] if group > 1 else batch

    def source(width):
        if (length, width, group) == (count, depth, 1) and g.chance(0.3):
            return q
        if len(batch) == 2 and g.chance(0.3):  # The heads were split off the last axis.
            x = g.data([stored[0], length, stored[1], width], q.dtype)
            return g.op("Transpose", x, perm=[0, 2, 1, 3])
        return g.data([*stored, length, width], q.dtype, constant=0.1)

    def repeated(x):
        if group == 1:
            return x
        spread = g.op("Expand", g.op("Unsqueeze", x, [-3]), g.sizes([*stored, group, *x.shape[-2:]]))
        return g.reshape(spread, [*batch, *x.shape[-2:]])

    k, v = source(depth), source(g.one_of(depth, depth, 5))
    if q.rank == 4 and q.dtype != "float64" and all(map(least, (*q.shape, length))) and g.chance(0.25):
        return g.op("Attention", q, k, v, is_causal=int(length == count and g.chance(0.5)))
    k, scale = _swapped(g, repeated(k)), g.one_of(0.25, 0.35)
    scores = g.op("MatMul", q, g.op("Mul", k, scale) if g.chance(0.2) else k)
    scores = g.op(*g.one_of(("Mul", scores, scale), ("Div", scores, 1 / scale), ("Identity", scores)))
    weights = g.op("Softmax", _masked(g, scores), axis=-1 if g.chance(0.93) else -2)
    if g.chance(0.15):
        weights = g.op("Where", g.op("IsNaN", weights), 0, weights)
    return g.op("MatMul", weights, repeated(v))


def _masked(g, scores):
    kind, shape = g.one_of("none", "added", "chosen", "causal", "capped"), g.broadcastable(scores.shape)
    if kind == "added":
        return either_way(g, "Add", scores, g.data(shape, scores.dtype, constant=0.3))
    if kind == "chosen":
        return g.op("Where", g.data(shape, "bool", constant=0.3), scores, -100)
    if kind == "causal":
        hidden = g.op("Expand", g.constant(-np.inf, scores.dtype), g.sizes(scores.shape[-2:]))
        return g.op("Add", scores, g.op("Trilu", hidden, g.constant(1)))
    return g.op("Mul", g.op("Tanh", scores), 3) if kind == "capped" else scores


# How often each is tried.
LAYERS = {
    product: 12,
    large_product: 2,
    parallel_products: 4,
    convolution: 11,
    wide_convolution: 4,
    transposed_convolution: 1,
    pooling: 4,
    image_norm: 1,
    softmax: 4,
    layer_norm: 5,
    spelled_gelu: 2,
    attention: 6,
    einsum: 2,
    upsampling: 1,
}
