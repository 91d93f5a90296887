"""Reductions, searches and running sums."""

import math
from collections.abc import Callable, Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, movement, reduction
from tilewright.dialects.graph.declare import GraphOp
from tilewright.frontends.arrays import (
    axis_of,
    drop_axes,
    flipped,
    where,
)
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.values import Value, apply, scalar
from tilewright.tensor_type import FLOATS, accumulator

# Reduces some axes to size 1.
Reducer = Callable[[Value, Sequence[int]], Value]


def _reduce(reducer: Reducer) -> Converter:
    def convert(node: Node, x: Value, *_: Value | None) -> Value:
        axes = sorted({axis_of(axis, x.rank) for axis in node.integers("axes")})
        if not node.flag("noop_with_empty_axes") and not axes:
            axes = list(range(x.rank))
        result = reducer(x, axes)
        return result if node.flag("keepdims") else drop_axes(result, axes)

    return convert


def _through_floats(reducer: Reducer) -> Reducer:
    def reduce(x: Value, axes: Sequence[int]) -> Value:
        wide = x.astype(accumulator(x.dtype) if x.dtype in FLOATS else "float64")
        return reducer(wide, axes).astype(x.dtype)

    return reduce


def total(x: Value, axes: Sequence[int]) -> Value:
    return apply(reduction.reduce_sum, x, axes=axes)


def mean(x: Value, axes: Sequence[int]) -> Value:
    if x.dtype in FLOATS:
        return apply(reduction.reduce_mean, x, axes=axes)
    return (total(x.astype("int64"), axes) / sym.product(x.shape[axis] for axis in axes)).astype(x.dtype)


def l1_norm(x: Value, axes: Sequence[int]) -> Value:
    return total(apply(elementwise.absolute, x), axes)


def l2_norm(x: Value, axes: Sequence[int]) -> Value:
    return apply(elementwise.sqrt, total(x * x, axes))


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


def _cumsum(node: Node, x: Value, _: Value) -> Value:
    axis, reverse = axis_of(node.integer("axis"), x.rank), node.flag("reverse")
    x = flipped(x, axis) if reverse else x
    if node.flag("exclusive"):
        shift = [int(other == axis) for other in range(x.rank)]
        x = apply(movement.pad, x, 0, before=shift, after=[-amount for amount in shift])
    sums = apply(reduction.cumsum, x, axis=axis)
    return flipped(sums, axis) if reverse else sums


CONVERTERS: dict[str, Converter] = {
    "ArgMax": _search(reduction.argmax),
    "ArgMin": _search(reduction.argmin),
    "CumSum": _cumsum,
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
