"""Reductions, searches, running totals and normalisations."""

from collections.abc import Callable, Sequence

from tilewright.dialects.graph import reduction, scans
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.frontends.arrays import as_wide_float, axis_of, drop_axes, expect_rank, flipped
from tilewright.frontends.normalizing import batch_normalized, l2_norm, mean, response_normalized
from tilewright.frontends.rearranging import shifted_on
from tilewright.frontends.tensorflow.node import Converter, Node
from tilewright.frontends.values import Value, apply
from tilewright.frontends.wrappers import widened
from tilewright.tensor_type import accumulator


def _reduce(reducer: GraphOp | Callable[[Value, Sequence[int]], Value]) -> Converter:
    def convert(node: Node, x: Value, which: Value) -> Value:
        axes, keeps = (
            sorted({axis_of(k, x.rank) for k in node.integers(which, "the axes")}),
            node["keep_dims"],
        )
        result = apply(reducer, x, axes=axes) if isinstance(reducer, GraphOp) else reducer(x, axes)
        return result if keeps else drop_axes(result, axes)

    return convert


def _search(op: GraphOp) -> Converter:
    def convert(node: Node, x: Value, dimension: Value) -> Value:
        axis = axis_of(node.integer(dimension, "the axis"), x.rank)
        return drop_axes(apply(op, x, axis=axis), [axis]).astype(node["output_type"])

    return convert


def _running(combine: str, neutral: int) -> Converter:
    def convert(node: Node, x: Value, which: Value) -> Value:
        axis, reverse = axis_of(node.integer(which, "the axis"), x.rank), node["reverse"]
        x = flipped(x, axis) if reverse else x
        x = shifted_on(x, axis, neutral) if node["exclusive"] else x
        totals = apply(scans.cumulative, x, axis=axis, combine=combine)
        return flipped(totals, axis) if reverse else totals

    return convert


def _along_last(op: GraphOp) -> Converter:
    return lambda node, x: apply(op, x, axis=axis_of(-1, x.rank))


def _batch_norm(node: Node, x: Value, scale: Value, bias: Value, average: Value, variance: Value) -> Value:
    """With `is_training` it uses the statistics of `x`, which is how Keras 2 does layer normalisation."""
    expect_rank(x, 2)
    node.ignore("exponential_avg_factor")
    axis = 1 if node.choice("data_format", "NHWC", "NCHW", "NDHWC", "NCDHW")[1] == "C" else x.rank - 1
    if node["is_training"]:
        wide, others = x.astype(accumulator(x.dtype)), [k for k in range(x.rank) if k != axis]
        centred = wide - (average := mean(wide, others))
        average, variance = drop_axes(average, others), drop_axes(mean(centred * centred, others), others)
    return batch_normalized(x, axis, [scale, bias, average, variance], node["epsilon"])


def _response_norm(node: Node, x: Value) -> Value:
    expect(node["depth_radius"] >= 0, "depth_radius can't be negative")
    return response_normalized(x, -1, 2 * node["depth_radius"] + 1, node["bias"], node["alpha"], node["beta"])


CONVERTERS: dict[str, Converter] = {
    "All": _reduce(reduction.reduce_min),
    "Any": _reduce(reduction.reduce_max),
    "ArgMax": _search(reduction.argmax),
    "ArgMin": _search(reduction.argmin),
    "Cumprod": _running("multiply", 1),
    "Cumsum": _running("add", 0),
    "EuclideanNorm": _reduce(lambda x, axes: l2_norm(as_wide_float(x), axes).astype(x.dtype)),
    "FusedBatchNorm": _batch_norm,
    "FusedBatchNormV2": _batch_norm,
    "FusedBatchNormV3": _batch_norm,
    "LRN": widened(_response_norm),
    "LogSoftmax": _along_last(reduction.log_softmax),
    "Max": _reduce(reduction.reduce_max),
    "Mean": _reduce(mean),
    "Min": _reduce(reduction.reduce_min),
    "Prod": _reduce(reduction.reduce_prod),
    "Softmax": _along_last(reduction.softmax),
    "Sum": _reduce(reduction.reduce_sum),
}
