"""Pooling over the last axes of a tensor, with fixed windows or with windows that adapt to the sizes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, reduction, window
from tilewright.frontends.arrays import clip, drop_axes, equal, positions, take, where, with_new_axis
from tilewright.frontends.sliding import Slide, adaptive_windows, adaptively_averaged, averaged, pooled
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import each_axis, widened
from tilewright.frontends.values import Value, apply, scalar
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS


def slides_of(x: Value, count: int, ceil_mode: bool, *rows: Sequence[int]) -> list[Slide]:
    """From the sizes, strides, padding and dilations. `ceil_mode` is padding, for one more window."""
    slides = [Slide()] * (x.rank - count)
    for size, stride, pad, dilation in zip(*(each_axis(row or rows[0], count) for row in rows), strict=True):
        after = min(pad + stride - 1, (size - 1) * dilation) if ceil_mode else pad
        slides.append(Slide(size, stride, dilation, pad, after))
    return slides


def _max_pool(count: int, node: Node, x: Value, *arguments: Sequence[int]) -> list[Value]:
    slides = slides_of(x, count, bool(arguments[-1]), *arguments[:-1])
    top = pooled(window.window_max, x, slides)
    if not node.wants_output(1):
        return [top]
    places = [
        with_new_axis(positions(length) * axis.stride - axis.before, 1) + positions(axis.size) * axis.dilation
        for axis, length in zip(slides[-count:], top.shape[-count:], strict=True)
    ]
    return [top, _where_found(x, top, places)]


def _where_found(x: Value, top: Value, places: Sequence[Value]) -> Value:
    """The first position of each maximum within its channel, or the last of a NaN.

    For each pooled axis, `places` has a row a window of the positions in it. Some may be outside the axis.
    """
    first, flat, inside = x.rank - len(places), scalar(0, "int64"), scalar(1, "bool")
    extents = x.shape[first:]
    for k, (rows, extent) in enumerate(zip(places, extents, strict=True)):
        nearest = clip(rows, 0, extent - 1)
        x, top = take(x, nearest, first + 2 * k), with_new_axis(top, first + 2 * k + 1)
        spread = (*rows.shape, *[1, 1] * (len(places) - k - 1))
        flat, inside = flat * extent + rows.reshape(spread), inside & equal(nearest, rows).reshape(spread)
    within = range(first + 1, x.rank, 2)
    found = apply(
        reduction.reduce_min, where(inside & equal(x, top), flat, sym.product(extents)), axes=within
    )
    if x.dtype in FLOATS:
        last_nan = apply(
            reduction.reduce_max, where(inside & apply(elementwise.isnan, x), flat, -1), axes=within
        )
        found = where(last_nan < 0, found, last_nan)
    return drop_axes(found, within)


def _average_pool(
    count: int,
    node: Node,
    x: Value,
    sizes: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Value:
    slides = slides_of(x, count, ceil_mode, sizes, strides, padding, [1])
    if divisor is not None:
        return pooled(window.window_sum, widened(x), slides) / divisor
    return averaged(x, slides, counted_padding(slides, counts_padding))


def counted_padding(slides: Sequence[Slide], counts_padding: bool) -> list[Slide] | None:
    """What `ceil_mode` added never counts."""
    return [replace(slide, after=slide.before) for slide in slides] if counts_padding else None


def _adaptive_average(node: Node, x: Value, sizes: Sequence[Dim]) -> Value:
    x, axes = widened(x), range(x.rank - len(sizes), x.rank)
    if all(size == 1 for size in sizes):
        return apply(reduction.reduce_mean, x, axes=axes)
    for axis, size in zip(axes, sizes, strict=True):
        if size != x.shape[axis]:
            x = adaptively_averaged(x, axis, size)
    return x


def _adaptive_max(node: Node, x: Value, sizes: Sequence[Dim]) -> list[Value]:
    top, first = x, x.rank - len(sizes)
    places = [adaptive_windows(extent, size)[0] for extent, size in zip(x.shape[first:], sizes, strict=True)]
    for axis, rows in enumerate(places, first):
        top = drop_axes(apply(reduction.reduce_max, take(top, rows, axis), axes=[axis + 1]), [axis + 1])
    return [top, _where_found(x, top, places)] if node.wants_output(1) else [top]


CONVERTERS: dict[str, Converter] = {
    **{f"max_pool{count}d_with_indices": partial(_max_pool, count) for count in (2, 3)},
    **{f"avg_pool{count}d": partial(_average_pool, count) for count in (2, 3)},
    **{f"_adaptive_avg_pool{count}d": _adaptive_average for count in (2, 3)},
    **{f"adaptive_max_pool{count}d": _adaptive_max for count in (2, 3)},
}
