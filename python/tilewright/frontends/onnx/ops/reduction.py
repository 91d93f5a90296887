"""Reductions, searches and running sums."""

import math
from collections.abc import Callable, Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, movement, reduction
from tilewright.dialects.graph.declare import GraphOp
from tilewright.frontends.arrays import (
    along,
    axis_of,
    drop_axes,
    flipped,
    full,
    positions,
    sliced,
    where,
)
from tilewright.frontends.onnx.node import Converter, Node, static
from tilewright.frontends.values import Value, apply, require_at_most
from tilewright.tensor_type import FLOATS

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
    return lambda x, axes: reducer(x if x.dtype in FLOATS else x.astype("float64"), axes).astype(x.dtype)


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


def _product(x: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        x = _product_along(x, axis)
    return x


def _product_along(x: Value, axis: int) -> Value:
    """The graph dialect has no product, so halves are multiplied until one element is left."""
    size = static(x.shape[axis], "the length of a product")
    if size <= 1:
        return x if size else full(movement.with_axis(x.shape, axis, 1), 1, x.dtype)
    half = size // 2
    result = _product_along(sliced(x, {axis: (0, half, 1)}) * sliced(x, {axis: (half, half, 1)}), axis)
    return result * sliced(x, {axis: (size - 1, 1, 1)}) if size % 2 else result


def _search(extreme: GraphOp) -> Converter:
    def convert(node: Node, x: Value) -> Value:
        axis = axis_of(node.integer("axis"), x.rank)
        require_at_most(1, x.shape[axis], "can't search an empty axis")
        found = apply(elementwise.equal, x, apply(extreme, x, axes=[axis]))
        if x.dtype in FLOATS:
            # As in numpy, NaN beats every number.
            found |= apply(elementwise.isnan, x)
        index = along(positions(x.shape[axis]), axis, x.rank)
        if node.flag("select_last_index"):
            result = apply(reduction.reduce_max, where(found, index, 0), axes=[axis])
        else:
            result = apply(reduction.reduce_min, where(found, index, x.shape[axis]), axes=[axis])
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
    "ArgMax": _search(reduction.reduce_max),
    "ArgMin": _search(reduction.reduce_min),
    "CumSum": _cumsum,
    "ReduceL1": _reduce(l1_norm),
    "ReduceL2": _reduce(_through_floats(l2_norm)),
    "ReduceLogSum": _reduce(_through_floats(_log_sum)),
    "ReduceLogSumExp": _reduce(_through_floats(_log_sum_exp)),
    "ReduceMax": _reduce(lambda x, axes: apply(reduction.reduce_max, x, axes=axes)),
    "ReduceMean": _reduce(mean),
    "ReduceMin": _reduce(lambda x, axes: apply(reduction.reduce_min, x, axes=axes)),
    "ReduceProd": _reduce(_product),
    "ReduceSum": _reduce(total),
    "ReduceSumSquare": _reduce(lambda x, axes: total(x * x, axes)),
}
