"""Ops that give a tensor with some elements replaced. Updates in place become these."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, reduction, updates
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.slices import from_end
from tilewright.frontends.arrays import (
    along,
    axis_of,
    broadcast_to,
    clip,
    concatenate,
    equal,
    full,
    positions,
    size_from,
    sliced,
    take,
    transposed,
    where,
    with_new_axis,
)
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import as_value, promoted, static, with_axis
from tilewright.frontends.torch.ops.indexing import bound, picks_of
from tilewright.frontends.torch.sizes import Number
from tilewright.frontends.torch.tensors import inverse
from tilewright.frontends.values import Value, apply, require_at_most, scalar
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS

_COMBINES = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "maximum", "amin": "minimum"}


def _slice_scatter(
    node: Node, x: Value, source: Value, dim: int, start: Dim | None, _: Any, step: Dim
) -> Value:
    axis, source = axis_of(dim, x.rank), as_value(source, x.dtype)
    return _with_slice(x, source, axis, bound(start, x.shape[axis], 0), static(step, "a slice's step"))


def _select_scatter(node: Node, x: Value, source: Value, dim: int, index: Dim) -> Value:
    axis = axis_of(dim, x.rank)
    return _with_slice(
        x, with_new_axis(as_value(source, x.dtype), axis), axis, from_end(index, x.shape[axis]), 1
    )


def _with_slice(x: Value, source: Value, axis: int, first: Dim, step: int) -> Value:
    extent, size = x.shape[axis], source.shape[axis]
    if size in (0, extent):
        return x if size == 0 else source
    if step == 1:
        after = sliced(x, {axis: (first + size, extent - first - size, 1)})
        return concatenate([sliced(x, {axis: (0, first, 1)}), source, after], axis)
    return _scattered(
        x, axis, broadcast_to(along(positions(size) * step + first, axis, x.rank), source.shape), source
    )


def _scattered(x: Value, dim: int, index: Value, source: Number, combine: str = "replace") -> Value:
    """`source` may be a number, or larger than `index`."""
    if index.type.size == 0:
        return x
    (target, axis), (index, _), source = with_axis(x, dim), with_axis(index, 0), as_value(source, x.dtype)
    if source.rank and source.shape != index.shape:
        source = sliced(source, {k: (0, size, 1) for k, size in enumerate(index.shape)})
    target, source = (target, source) if combine == "replace" else promoted(x.dtype, target, source)
    operands = target, broadcast_to(source, index.shape), index
    return apply(updates.scatter_along_axis, *operands, axis=axis, combine=combine).reshape(x.shape)


def _scatter(node: Node, x: Value, dim: int, index: Value, source: Number, reduce: str = "replace") -> Value:
    return _scattered(x, dim, index, source, reduce)


def _scatter_reduce(
    node: Node, x: Value, dim: int, index: Value, source: Value, reduce: str, include_self: bool
) -> Value:
    start = x if include_self else _scattered(x, dim, index, _neutral(reduce, x.dtype))
    result = _scattered(start, dim, index, source, _COMBINES[reduce])
    if reduce != "mean":
        return result
    counts = clip(_scattered(full(x.shape, include_self, "int64"), dim, index, 1, "add"), 1, None)
    quotient = elementwise.divide if x.dtype in FLOATS else elementwise.floor_divide
    return apply(quotient, result, counts.astype(result.dtype))


def _neutral(reduce: str, dtype: str) -> float:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if dtype == "bool":
        return reduce == "amin"
    low, high = (-np.inf, np.inf) if dtype in FLOATS else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if reduce == "amax" else high


def _index_reduce(
    node: Node, x: Value, dim: int, index: Value, source: Value, *how: Any, **named: Any
) -> Value:
    spread = broadcast_to(along(index, axis_of(dim, x.rank), x.rank), source.shape) if x.rank else index
    return _scatter_reduce(node, x, dim, spread, source, *how, **named)


def _index_put(
    node: Node, x: Value, entries: Sequence[Value | None], source: Value, accumulate: bool
) -> Value:
    source = as_value(source, x.dtype)
    given = [(axis, entry) for axis, entry in enumerate(entries) if entry is not None]
    if len(given) == 1 and given[0][1].dtype == "bool" and source.type.size == 1 and not accumulate:
        axis, mask = given[0]  # One number under a mask needs no list of positions.
        return where(mask.reshape((*mask.shape, *[1] * (x.rank - axis - mask.rank))), source.reshape(()), x)
    picks = picks_of(x, entries)
    target = transposed(x, picks.addressed_first)
    shape = (*picks.shape, *target.shape[len(picks.axes) :])
    source = source.reshape(source.shape[max(source.rank - len(shape), 0) :])
    source = transposed(
        broadcast_to(source, [shape[k] for k in picks.result_order]), inverse(picks.result_order)
    )
    operands = promoted(x.dtype, target, source) if accumulate else [target, source]
    result = apply(updates.scatter_nd, *operands, picks.rows(), combine="add" if accumulate else "replace")
    return transposed(result, inverse(picks.addressed_first))


def _masked_scatter(node: Node, x: Value, mask: Value, source: Value) -> Value:
    if source.type.size == 0:
        return broadcast_to(x, node.shape)
    flat = broadcast_to(mask, node.shape).reshape([sym.product(node.shape)])
    counts = apply(reduction.cumsum, flat.astype("int64"), axis=0)
    picked = take(source.reshape([source.type.size]), clip(counts - 1, 0, None), 0)
    return where(mask, picked.reshape(node.shape), x)


def _count_bins(node: Node, x: Value, weights: Value | None, least: Dim) -> Value:
    x, highest = x.astype("int64"), apply(reduction.reduce_max, x.astype("int64"), axes=[0])
    bins = size_from(clip(clip(highest, -1, None) + 1, least, None))
    return _scattered(full([bins], 0, node.dtype), 0, x, 1 if weights is None else weights, "add")


def _embedding_bag(
    node: Node,
    table: Value,
    indices: Value,
    offsets: Value,
    _: bool,
    mode: int,
    __: bool,
    weights: Value | None,
    ___: bool,
    padding_index: int,
) -> Value:
    """The modes are sum, mean and maximum. The other results only serve the backward pass."""
    expect(
        not any(map(node.wants_output, (1, 2, 3))), "can't differentiate embedding_bag: use torch.no_grad()"
    )
    (count,), (bags, width), indices = indices.shape, node.shape, indices.astype("int64")
    require_at_most(bags, offsets.shape[0], "there are too few offsets")
    starts = _scattered(full([count + 1], 0, "int64"), 0, offsets, 1, "add")
    bag = sliced(apply(reduction.cumsum, starts, axis=0), {0: (0, count, 1)}) - 1
    # Padding, and what follows the last offset, go to one more bag, which is dropped.
    bag = where(equal(indices, padding_index), scalar(bags, "int64"), bag)
    (rows,) = promoted(table.dtype, take(table, indices, 0))
    rows = rows if weights is None else rows * with_new_axis(weights.astype(rows.dtype), 1)
    empty = full([bags + 1, width], -np.inf if mode == 2 else 0, rows.dtype)
    result = apply(
        updates.scatter_nd, empty, rows, with_new_axis(bag, 1), combine="maximum" if mode == 2 else "add"
    )
    sizes = with_new_axis(_scattered(full([bags + 1], 0, rows.dtype), 0, bag, 1, "add"), 1)
    result = result if mode == 0 else where(sizes > 0, result / sizes if mode == 1 else result, 0)
    return sliced(result, {0: (0, bags, 1)})


CONVERTERS: dict[str, Converter] = {
    "slice_scatter": _slice_scatter,
    "select_scatter": _select_scatter,
    "scatter.src|value|reduce|value_reduce": _scatter,
    "scatter_add": partial(_scatter, reduce="add"),
    "scatter_reduce.two": _scatter_reduce,
    "index_reduce": _index_reduce,
    "index_put": _index_put,
    "_unsafe_index_put": _index_put,
    "bincount": _count_bins,
    "masked_scatter": _masked_scatter,
    "_embedding_bag": _embedding_bag,
    "_embedding_bag_forward_only": _embedding_bag,
}
