"""Convolution and pooling, from how a window moves along each axis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, reduction, window
from tilewright.dialects.graph.declare import GraphOp
from tilewright.frontends.arrays import clip, drop_axes, full, positions, take, where, with_new_axis
from tilewright.frontends.values import Value, apply
from tilewright.symbolic import Dim, Shape
from tilewright.tensor_type import accumulator


@dataclass(frozen=True)
class Slide:
    """The default leaves the axis as it is. `before` and `after` are padding."""

    size: Dim = 1
    stride: int = 1
    dilation: int = 1
    before: Dim = 0
    after: Dim = 0

    @property
    def span(self) -> Dim:
        return (self.size - 1) * self.dilation + 1

    def count(self, extent: Dim) -> Dim:
        """In how many places the window fits."""
        return (self.before + extent + self.after - self.span) // self.stride + 1

    def covered(self, count: Dim) -> Dim:
        """How far so many windows reach, padding included."""
        return (count - 1) * self.stride + self.span

    def ending_with(self, count: Dim, extent: Dim) -> "Slide":
        """With what padding after the axis makes so many windows fit exactly. It may be negative."""
        return replace(self, after=self.covered(count) - self.before - extent)

    def same_padded(self, extent: Dim) -> "Slide":
        """For a result at each stride. An odd element of padding goes after."""
        total = sym.maximum(self.covered(sym.ceildiv(extent, self.stride)) - extent, 0)
        return replace(self, before=total // 2, after=total - total // 2)


def geometry(slides: Sequence[Slide]) -> dict[str, Any]:
    return {
        "strides": [slide.stride for slide in slides],
        "dilations": [slide.dilation for slide in slides],
        "before": [slide.before for slide in slides],
        "after": [slide.after for slide in slides],
    }


def pooled(op: GraphOp, x: Value, slides: Sequence[Slide]) -> Value:
    """There is a slide for every axis."""
    return apply(op, x, window=[slide.size for slide in slides], **geometry(slides))


def averaged(x: Value, slides: Sequence[Slide], counted: Sequence[Slide] | None = None) -> Value:
    """The mean of each window, or 0 for an empty one. Only the padding that `counted` has counts."""
    sums = pooled(window.window_sum, x.astype(accumulator(x.dtype)), slides)
    return (sums / window_counts(x.shape, sums.dtype, slides, counted)).astype(x.dtype)


def window_counts(
    shape: Shape, dtype: str, slides: Sequence[Slide], counted: Sequence[Slide] | None
) -> Value | Dim:
    """What `averaged` divides each window's sum by."""
    extents, beyond = [], []
    for extent, slide, own in zip(shape, slides, counted or [Slide()] * len(shape), strict=True):
        rest = replace(slide, before=slide.before - own.before, after=slide.after - own.after)
        is_whole = rest.before == rest.after == 0
        extents.append(slide.span if is_whole else own.before + extent + own.after)
        beyond.append(rest)
    if all(slide.before == slide.after == 0 for slide in beyond):
        return sym.product(slide.size for slide in slides)
    return clip(pooled(window.window_sum, full(extents, 1, dtype), beyond), 1, None)


def adaptive_windows(extent: Dim, count: Dim) -> tuple[Value, Value]:
    """Each window's positions, as a row that repeats the last to fill up, and which are not repeats."""
    edges = with_new_axis(positions(count), 1) * extent
    first, last = edges / count, (edges + (extent - 1)) / count
    places = first + positions(sym.ceildiv(extent, count) + int(extent % count != 0))
    return apply(elementwise.minimum, places, last), places <= last


def adaptively_averaged(x: Value, axis: int, count: Dim) -> Value:
    """The means of so many windows that share out the axis."""
    places, counted = adaptive_windows(x.shape[axis], count)
    counted = counted.reshape((*counted.shape, *[1] * (x.rank - axis - 1)))
    sums = apply(reduction.reduce_sum, where(counted, take(x, places, axis), 0), axes=[axis + 1])
    return drop_axes(sums / apply(reduction.reduce_sum, counted.astype(x.dtype), axes=[1]), [axis + 1])
