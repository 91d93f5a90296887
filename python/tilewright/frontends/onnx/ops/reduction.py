"""Reductions, searches and running sums."""

import math
from collections.abc import Callable, Sequence

from tilewright.dialects.graph import elementwise, reduction, scans
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.frontends import late
from tilewright.frontends.arrays import (
    as_wide_float,
    axis_of,
    drop_axes,
    flipped,
    item,
    stack,
    where,
)
from tilewright.frontends.normalizing import l1_norm, l2_norm, mean, total
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.rearranging import shifted_on
from tilewright.frontends.values import Value, apply, from_sizes, scalar

# Reduces some axes to size 1.
Reducer = Callable[[Value, Sequence[int]], Value]


def _reduce(reducer: Reducer) -> Converter:
    def convert(node: Node, x: Value, given: Value | None = None) -> Value:
        if given and node.is_late("axes"):
            return _reduce_late(node, reducer, x, given)
        axes = sorted({axis_of(axis, x.rank) for axis in node.integers("axes")})
        if not node.flag("noop_with_empty_axes") and not axes:
            axes = list(range(x.rank))
        result = reducer(x, axes)
        return result if node.flag("keepdims") else drop_axes(result, axes)

    return convert


def _reduce_late(node: Node, reducer: Reducer, x: Value, axes: Value) -> Value:
    """Each axis becomes one that stays and one that is reduced. One of the two has size 1."""
    node.ignore("noop_with_empty_axes")
    mask, sizes, rank = late.axis_mask(axes, x.rank), from_sizes(x.shape), x.rank - len(node.entries("axes"))
    shape = late.sizes_from(stack([where(mask, 1, sizes), where(mask, sizes, 1)], 1))
    result = reducer(x.reshape(shape), range(1, len(shape), 2))
    if node.flag("keepdims"):
        return result.reshape(shape[::2])
    expect(rank >= 0, f"there are more axes than {x.type} has")
    return result.reshape(late.sizes_without(x.shape, mask, rank))


def _through_floats(reducer: Reducer) -> Reducer:
    return lambda x, axes: reducer(as_wide_float(x), axes).astype(x.dtype)


def _log_sum(x: Value, axes: Sequence[int]) -> Value:
    return apply(elementwise.log, total(x, axes))


def _log_sum_exp(x: Value, axes: Sequence[int]) -> Value:
    # Taking out the maximum keeps exp from overflowing, but an infinite one would make NaNs.
    top = apply(reduction.reduce_max, x, axes=axes)
    shift = where(apply(elementwise.absolute, top) < math.inf, top, 0)
    return _log_sum(apply(elementwise.exp, x - shift), axes) + shift


def _search(op: GraphOp) -> Converter:
    def convert(node: Node, x: Value) -> Value:
        axis = axis_of(node.integer("axis"), x.rank)
        if node.flag("select_last_index"):
            result = scalar(x.shape[axis] - 1, "int64") - apply(op, flipped(x, axis), axis=axis)
        else:
            result = apply(op, x, axis=axis)
        return result if node.flag("keepdims") else drop_axes(result, [axis])

    return convert


def _running(combine: str, identity: float) -> Converter:
    def convert(node: Node, x: Value, given: Value | None = None) -> Value:
        if given and node.is_late("axis"):
            y, axis = x.reshape(late.around_axis(x.shape, item(given, "axis"))), 1
        else:
            y, axis = x, axis_of(node.integer("axis"), x.rank)
        y = flipped(y, axis) if (reverse := node.flag("reverse")) else y
        y = shifted_on(y, axis, identity) if node.flag("exclusive") else y
        if combine == "add":
            y = apply(reduction.cumsum, y, axis=axis)
        else:
            y = apply(scans.cumulative, y, axis=axis, combine=combine)
        return (flipped(y, axis) if reverse else y).reshape(x.shape)

    return convert


CONVERTERS: dict[str, Converter] = {
    "ArgMax": _search(reduction.argmax),
    "ArgMin": _search(reduction.argmin),
    "CumProd": _running("multiply", 1),
    "CumSum": _running("add", 0),
    "LogCumSumExp": _running("logaddexp", -math.inf),
    "ReduceL1": _reduce(l1_norm),
    "ReduceL2": _reduce(_through_floats(l2_norm)),
    "ReduceLogSum": _reduce(_through_floats(_log_sum)),
    "ReduceLogSumExp": _reduce(_through_floats(_log_sum_exp)),
    "ReduceMax": _reduce(lambda x, axes: apply(reduction.reduce_max, x, axes=axes)),
    "ReduceMean": _reduce(mean),
    "ReduceMin": _reduce(lambda x, axes: apply(reduction.reduce_min, x, axes=axes)),
    "ReduceProd": _reduce(lambda x, axes: apply(reduction.reduce_prod, x, axes=axes)),
    "ReduceSum": _reduce(total),
    "ReduceSumSquare": _reduce(lambda x, axes: total(x * x, axes)),
}
