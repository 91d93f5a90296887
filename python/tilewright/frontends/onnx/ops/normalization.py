"""Normalisations."""

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, reduction
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    axis_of,
    broadcast_to,
    expect_broadcasts_to,
    expect_rank,
    full,
    per_channel,
    where,
)
from tilewright.frontends.normalizing import (
    batch_normalized,
    l1_norm,
    l2_norm,
    mean,
    response_normalized,
    root_mean_square,
    standardized,
)
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.onnx.tensors import dtype_of
from tilewright.frontends.values import Value, apply, require_equal
from tilewright.frontends.wrappers import widened
from tilewright.tensor_type import FLOATS, accumulator


def _batch_norm(node: Node, x: Value, *statistics: Value) -> list[Value]:
    expect(node.attribute("spatial", 1) == 1, "BatchNormalization with spatial=0 is not supported")
    momentum = node.real("momentum")
    image = (x.reshape((*x.shape, 1)) if x.rank == 1 else x).astype(accumulator(x.dtype))
    expect_rank(image, 2)
    scale, bias, average, variance = (
        per_channel(vector.astype(image.dtype), image, name)
        for vector, name in zip(statistics, ("scale", "B", "mean", "var"), strict=True)
    )
    if not node.flag("training_mode"):
        y = batch_normalized(image, 1, statistics, node.real("epsilon"), 1 - momentum)
        return [y.astype(x.dtype).reshape(x.shape)]
    axes, before = [0, *range(2, image.rank)], (average, variance)
    average = mean(image, axes)
    variance = mean((image - average) * (image - average), axes)
    running = [
        (old * momentum + new * (1 - momentum)).reshape(given.shape).astype(given.dtype)
        for old, new, given in zip(before, (average, variance), statistics[2:], strict=True)
    ]
    factor = scale / apply(elementwise.sqrt, variance + node.real("epsilon"))
    return [(image * factor + (bias - average * factor)).astype(x.dtype).reshape(x.shape), *running]


def _widened(node: Node, x: Value) -> Value:
    """`stash_type` is the least precision that the statistics may have."""
    return x.astype("float64") if _stash_type(node) == "float64" else x.astype(accumulator(x.dtype))


def _stash_type(node: Node) -> str:
    dtype = dtype_of(node.attribute("stash_type", 1))
    expect(dtype in FLOATS, f"stash_type must be a float type, not {dtype}")
    return dtype


def layer_norm(node: Node, x: Value, scale: Value, bias: Value | None = None) -> list[Value]:
    axis, wide = axis_of(node.integer("axis"), x.rank), _widened(node, x)
    inner, length = x.shape[axis:], sym.product(x.shape[axis:])

    def normalize(*vectors: Value) -> Value:
        flat = [broadcast_to(v.astype(wide.dtype), inner).reshape([length]) for v in vectors]
        rows = wide.reshape((*x.shape[:axis], length))
        result = apply(reduction.layer_norm, rows, *flat, epsilon=node.real("epsilon"))
        return result.reshape(x.shape).astype(x.dtype)

    bias = bias or full((), 0, x.dtype)
    if max(scale.rank, bias.rank) <= len(inner):
        y = normalize(scale, bias)
    else:
        expect_broadcasts_to(scale, x.shape)
        expect_broadcasts_to(bias, x.shape)
        y = normalize(full((), 1, x.dtype), full((), 0, x.dtype)) * scale + bias
    if not (node.wants_output(1) or node.wants_output(2)):
        return [y]
    axes = range(axis, x.rank)
    average = mean(wide, axes)
    inverse_deviation = 1 / root_mean_square(wide - average, axes, node.real("epsilon"))
    return [y, average.astype(_stash_type(node)), inverse_deviation.astype(_stash_type(node))]


def rms_norm(node: Node, x: Value, scale: Value) -> Value:
    axes, wide = range(axis_of(node.integer("axis"), x.rank), x.rank), _widened(node, x)
    expect_broadcasts_to(scale, x.shape)
    return (wide / root_mean_square(wide, axes, node.real("epsilon"))).astype(scale.dtype) * scale


def _instance_norm(node: Node, x: Value, scale: Value, bias: Value) -> Value:
    expect_rank(x, 3)
    y = standardized(x.astype(accumulator(x.dtype)), range(2, x.rank), node.real("epsilon")).astype(x.dtype)
    return y * per_channel(scale, x, "scale") + per_channel(bias, x, "B")


def _group_norm(node: Node, x: Value, scale: Value, bias: Value) -> Value:
    expect_rank(x, 2)
    batch, channels, *space = x.shape
    groups = node.integer("num_groups")
    problem = f"can't divide {channels} channels into {groups} groups"
    expect(groups > 0, problem)
    require_equal(channels % groups, 0, problem)
    grouped = _widened(node, x).reshape((batch, groups, channels // groups * sym.product(space)))
    y = standardized(grouped, [2], node.real("epsilon")).astype(x.dtype)
    # Before opset 21, the scale and the bias have an entry for each group, not for each channel.
    y = y.reshape(x.shape) if node.version >= 21 else y
    return (y * per_channel(scale, y, "scale") + per_channel(bias, y, "bias")).reshape(x.shape)


def _lp_norm(node: Node, x: Value) -> Value:
    order = node.integer("p")
    expect(order in (1, 2), f"p must be 1 or 2, not {order}")
    wide = x.astype(accumulator(x.dtype))
    norm = (l1_norm if order == 1 else l2_norm)(wide, [axis_of(node.integer("axis"), x.rank)])
    is_zero = apply(elementwise.equal, norm, 0)
    return where(is_zero, 0, wide / where(is_zero, 1, norm)).astype(x.dtype)


def _local_response_norm(node: Node, x: Value) -> Value:
    expect_rank(x, 2)
    expect((size := node.integer("size")) > 0, f"size must be positive, not {size}")
    return response_normalized(x, 1, size, node.real("bias"), node.real("alpha") / size, node.real("beta"))


CONVERTERS: dict[str, Converter] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LRN": widened(_local_response_norm),
    "LayerNormalization": layer_norm,
    "LpNormalization": _lp_norm,
    "RMSNormalization": rms_norm,
}
