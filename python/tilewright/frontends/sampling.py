"""Reading images at points that are data, as grid sampling and deformable convolution do."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, indexing, reduction
from tilewright.frontends.arrays import (
    drop_axes,
    equal,
    full,
    index_inside,
    moved,
    positions,
    where,
    with_new_axis,
)
from tilewright.frontends.resampling import cubic, triangle
from tilewright.frontends.values import Value, apply, require_at_most
from tilewright.symbolic import Dim


@dataclass(frozen=True)
class Taps:
    """For (batch, points), the few of `extent` elements that make up each point, along a last axis."""

    indices: Value
    weights: Value
    extent: Dim


def axis_taps(places: Value, extent: Dim, mode: str, padding: str) -> Taps:
    """`mode` is "nearest", "linear" or "cubic". `padding` is "zeros" or a mode of `padded`."""
    require_at_most(1, extent, "can't sample an empty axis")
    places = with_new_axis(places, 2)
    if mode == "nearest":
        indices, weights = (
            apply(elementwise.rint, places).astype("int64"),
            full(places.shape, 1, places.dtype),
        )
    else:
        kernel, reach = (triangle, 1) if mode == "linear" else (cubic(-0.75), 2)
        below, offsets = apply(elementwise.floor, places), positions(2 * reach) - (reach - 1)
        indices = below.astype("int64") + offsets
        weights = kernel(apply(elementwise.absolute, places - below - offsets.astype(places.dtype)))
    inside = index_inside(indices, extent, "edge" if padding == "zeros" else padding)
    return Taps(inside, where(equal(inside, indices), weights, 0) if padding == "zeros" else weights, extent)


def crossed(axes: Sequence[Taps]) -> Taps:
    """The taps of the flattened axes."""
    whole, *rest = axes
    for inner in rest:
        shape = (*whole.indices.shape[:2], whole.indices.shape[2] * inner.indices.shape[2])
        indices = with_new_axis(whole.indices, 3) * inner.extent + with_new_axis(inner.indices, 2)
        weights = with_new_axis(whole.weights, 3) * with_new_axis(inner.weights, 2)
        whole = Taps(indices.reshape(shape), weights.reshape(shape), whole.extent * inner.extent)
    return whole


def channels_last(x: Value) -> Value:
    """(batch, channels, *space) as (batch, places, channels)."""
    return moved(x.reshape((*x.shape[:2], sym.product(x.shape[2:]))), 1, 2)


def terms(table: Value, taps: Taps) -> Value:
    """(batch, points, taps, channels), from a table of (batch, places, channels)."""
    found = apply(indexing.gather_nd, table, with_new_axis(taps.indices, 3), batch_dims=1)
    weights = with_new_axis(taps.weights.astype(table.dtype), 3)
    return where(equal(weights, 0), 0, found * weights)


def sampled(x: Value, places: Sequence[Value], mode: str, padding: str) -> Value:
    """(batch, points, channels). x is (batch, channels, *space), with (batch, points) places an axis."""
    taps = crossed(
        [axis_taps(at, extent, mode, padding) for at, extent in zip(places, x.shape[2:], strict=True)]
    )
    return drop_axes(apply(reduction.reduce_sum, terms(channels_last(x), taps), axes=[2]), [2])
