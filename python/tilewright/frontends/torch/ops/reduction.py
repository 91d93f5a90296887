"""Reductions, searches, running totals and sorts."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, reduction, scans, sorting
from tilewright.dialects.graph.declare import GraphOp
from tilewright.dialects.graph.indexing import take_along_axis
from tilewright.frontends.arrays import (
    along,
    clip,
    equal,
    positions,
    sliced,
    take,
    where,
    with_new_axis,
)
from tilewright.frontends.normalizing import l2_norm, root
from tilewright.frontends.searching import argsort, top_k
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import promoted, reduced_axes, widened, with_axis
from tilewright.frontends.values import Value, apply, require_at_most, scalar
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS

Dims: TypeAlias = Sequence[int] | int | None


def _reduce(op: GraphOp) -> Converter:
    def convert(node: Node, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
        axes = reduced_axes(x, dims)
        if op in (reduction.reduce_max, reduction.reduce_min):
            require_at_most(1, sym.product(x.shape[axis] for axis in axes), "can't search an empty axis")
        elif node.dtype == "bool":
            x = x.astype("bool").astype("int64")
        return apply(op, x if node.dtype == "bool" else x.astype(node.dtype), axes=axes).reshape(node.shape)

    return convert


def _any(node: Node, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    axes = [] if dims == [] else reduced_axes(x, dims)
    return apply(reduction.reduce_max, x.astype("bool"), axes=axes).reshape(node.shape)


def moments(x: Value, axes: Sequence[int], correction: float = 0) -> tuple[Value, Value]:
    """The mean and the variance."""
    mean = apply(reduction.reduce_mean, x, axes=axes)
    centred = x - mean
    if correction == 0:
        return mean, apply(reduction.reduce_mean, centred * centred, axes=axes)
    freedom = clip(scalar(sym.product(x.shape[axis] for axis in axes), x.dtype) - correction, 0, None)
    return mean, apply(reduction.reduce_sum, centred * centred, axes=axes) / freedom


def _variance_and_mean(
    node: Node, x: Value, dims: Dims, correction: float | None, keepdim: bool
) -> list[Value]:
    found = moments(widened(x), reduced_axes(x, dims), 1 if correction is None else correction)
    return [each.reshape(node.shape) for each in reversed(found)]


def _deviation_and_mean(*arguments: Any, **named: Any) -> list[Value]:
    variance, mean = _variance_and_mean(*arguments, **named)
    return [root(variance), mean]


def norm(x: Value, order: float, axes: Sequence[int]) -> Value:
    if order == 2:
        return l2_norm(x, axes)
    magnitude = (~equal(x, 0)).astype(x.dtype) if order == 0 else apply(elementwise.absolute, x)
    if math.isinf(order):
        return clip(
            apply(reduction.reduce_max if order > 0 else reduction.reduce_min, magnitude, axes=axes), 0, None
        )
    if order in (0, 1):
        return apply(reduction.reduce_sum, magnitude, axes=axes)
    total = apply(reduction.reduce_sum, apply(elementwise.power, magnitude, order), axes=axes)
    return root(total, order)


def _vector_norm(node: Node, x: Value, order: float, dims: Dims, keepdim: bool) -> Value:
    return norm(promoted(node.dtype, x)[0], order, reduced_axes(x, dims)).reshape(node.shape)


def _distances(node: Node, a: Value, b: Value, order: float, _: int | None) -> Value:
    differences = with_new_axis(widened(a), -2) - with_new_axis(widened(b), -3)
    return norm(differences, order, [differences.rank - 1]).reshape(node.shape)


def _distances_within(node: Node, x: Value, order: float) -> Value:
    """Those of the pairs of rows above the diagonal, row by row."""
    count, differences = x.shape[0], with_new_axis(x, 1) - x
    is_pair = (positions(count) > with_new_axis(positions(count), 1)).reshape([count * count])
    pairs = sliced(apply(sorting.true_positions, is_pair), {0: (0, node.shape[0], 1)})
    return take(norm(differences, order, [2]).reshape([count * count]), pairs, 0)


def _position(op: GraphOp) -> Converter:
    def convert(node: Node, x: Value, dim: int | None, keepdim: bool) -> Value:
        x, axis = (x.reshape([x.type.size]), 0) if dim is None else with_axis(x, dim)
        return apply(op, x, axis=axis).reshape(node.shape)

    return convert


def _with_position(value: GraphOp, position: GraphOp) -> Converter:
    return lambda *arguments: [_reduce(value)(*arguments), _position(position)(*arguments)]


def _running(combine: str) -> Converter:
    def convert(node: Node, x: Value, dim: int) -> Value:
        wide, axis = with_axis(promoted(node.dtype, x)[0], dim)
        if combine == "add":
            return apply(reduction.cumsum, wide, axis=axis).reshape(x.shape)
        return apply(scans.cumulative, wide, axis=axis, combine=combine).reshape(x.shape)

    return convert


def _running_extreme(combine: str) -> Converter:
    def convert(node: Node, x: Value, dim: int) -> list[Value]:
        (wide, axis), (best, _) = (
            with_axis(promoted(x.dtype, x)[0], dim),
            with_axis(_running(combine)(node, x, dim), 0),
        )
        is_best = (
            equal(wide, best) | apply(elementwise.isnan, wide) if x.dtype in FLOATS else equal(wide, best)
        )
        places = where(is_best, along(positions(wide.shape[axis]), axis, wide.rank), 0)
        latest = apply(scans.cumulative, places, axis=axis, combine="maximum")
        return [best.reshape(x.shape), latest.reshape(x.shape)]

    return convert


def _ordered(
    node: Node, x: Value, dim: int, descending: bool, cut: Callable[[Dim], tuple[Dim, Dim]]
) -> list[Value]:
    """The values and the positions of a stable sort. `cut` gives the first and the count of those to keep."""
    x, axis = with_axis(x, dim)
    (keys,) = promoted(x.dtype, x)
    order = sliced(argsort(keys, axis, descending), {axis: (*cut(x.shape[axis]), 1)})
    return [each.reshape(node.shape) for each in (apply(take_along_axis, x, order, axis=axis), order)]


def _top_k(node: Node, x: Value, count: Dim, dim: int, largest: bool, _: bool) -> list[Value]:
    x, axis = with_axis(x, dim)
    return [each.reshape(node.shape) for each in top_k(x, count, axis, largest)]


def _sort(node: Node, x: Value, dim: int, descending: bool, stable: bool | None = None) -> list[Value]:
    return _ordered(node, x, dim, descending, lambda length: (0, length))


def _median(node: Node, x: Value, dim: int | None = None, keepdim: bool = False) -> list[Value] | Value:
    """The lower of the two in the middle, or NaN if there is one."""
    x = x.reshape([x.type.size]) if dim is None else x
    found = _ordered(node, x, dim or 0, False, lambda length: ((length - 1) // 2, 1))
    if x.dtype in FLOATS:
        top = _with_position(reduction.reduce_max, reduction.argmax)(node, x, dim or 0, keepdim)
        found = [where(apply(elementwise.isnan, top[0]), a, b) for a, b in zip(top, found, strict=True)]
    return found[0] if dim is None else found


def _search_sorted(
    node: Node,
    edges: Value,
    x: Value,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: None = None,
) -> Value:
    """By counting the edges before each value, which doesn't need their order."""
    dtype = node.common_dtype()
    edges, x = (edges if edges.rank == 1 else with_new_axis(edges, -2)), with_new_axis(x, -1)
    edges, x = promoted(dtype, edges, x)
    passed = ~(edges > x) if right or side == "right" else ~(edges >= x)
    return apply(reduction.reduce_sum, passed.astype("int64"), axes=[passed.rank - 1]).reshape(node.shape)


CONVERTERS: dict[str, Converter] = {
    "sum.default|dim_IntList": _reduce(reduction.reduce_sum),
    "prod.default|dim_int": _reduce(reduction.reduce_prod),
    "mean.default|dim": _reduce(reduction.reduce_mean),
    **dict.fromkeys(["amax", "max"], _reduce(reduction.reduce_max)),
    **dict.fromkeys(["amin", "min"], _reduce(reduction.reduce_min)),
    "any.default|dim|dims": _any,
    "var.correction": lambda *arguments, **named: _variance_and_mean(*arguments, **named)[0],
    "var_mean.correction": _variance_and_mean,
    "std.correction": lambda *arguments, **named: _deviation_and_mean(*arguments, **named)[0],
    "std_mean.correction": _deviation_and_mean,
    "linalg_vector_norm": _vector_norm,
    "_cdist_forward": _distances,
    "_pdist_forward": _distances_within,
    "argmax": _position(reduction.argmax),
    "argmin": _position(reduction.argmin),
    "max.dim": _with_position(reduction.reduce_max, reduction.argmax),
    "min.dim": _with_position(reduction.reduce_min, reduction.argmin),
    "cumsum": _running("add"),
    "cumprod": _running("multiply"),
    "logcumsumexp": _running("logaddexp"),
    "cummax": _running_extreme("maximum"),
    "cummin": _running_extreme("minimum"),
    "sort.default|stable": _sort,
    "topk": _top_k,
    "kthvalue": lambda node, x, k, dim, _: _ordered(node, x, dim, False, lambda _: (k - 1, 1)),
    "median.default|dim": _median,
    "searchsorted.Tensor": _search_sorted,
    "bucketize.Tensor": lambda node, x, edges, **named: _search_sorted(node, edges, x, **named),
}
