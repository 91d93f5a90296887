"""Reading a tensor between its elements, one axis at a time: what every kind of resize comes down to."""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from tilewright.dialects.graph import elementwise, reduction
from tilewright.frontends.arrays import (
    along,
    clip,
    drop_axes,
    equal,
    positions,
    size_from,
    take,
    where,
    with_new_axis,
)
from tilewright.frontends.values import Value, apply, scalar
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS, accumulator

# The weight of an element at a distance, which is not negative.
Kernel: TypeAlias = Callable[[Value], Value]
# A scale such as 1.5 or 0.25 gives a symbolic size. Any other makes it one that is read at run time.
_SIMPLE_DENOMINATOR = 256


def triangle(distance: Value) -> Value:
    return clip(1 - distance, 0, None)


def cubic(a: float) -> Kernel:
    def weight(d: Value) -> Value:
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
        return where(d <= 1, near, where(d < 2, far, 0))

    return weight


def nearest(x: Value, axis: int, places: Value) -> Value:
    """`places` is a vector of whole numbers, of any type. Those outside the axis get its ends."""
    return take(x, clip(places.astype("int64"), 0, x.shape[axis] - 1), axis)


def interpolated(
    x: Value,
    axis: int,
    places: Value,
    kernel: Kernel,
    reach: Dim,
    *,
    narrowing: Value | None = None,
    skips_outside: bool = False,
) -> Value:
    """The values at a vector of float `places`, each from the `reach` elements on either side of it.

    Distances are multiplied by `narrowing`, which smooths a reduction. Elements outside the axis repeat its
    ends, unless they are skipped. With either option, the weights are scaled to sum to 1.
    """
    first = apply(elementwise.floor, places).astype("int64") - (reach - 1)
    taps = with_new_axis(first, 1) + positions(2 * reach)
    distances = apply(elementwise.absolute, taps.astype(places.dtype) - with_new_axis(places, 1))
    weights = kernel(distances if narrowing is None else distances * narrowing.astype(places.dtype))
    inside = clip(taps, 0, x.shape[axis] - 1)
    if skips_outside:
        weights = where(equal(inside, taps), weights, 0)
    if skips_outside or narrowing is not None:
        total = apply(reduction.reduce_sum, weights, axes=[1])
        weights = weights / where(equal(total, 0), 1, total)
    weights = weights.astype(x.dtype)
    if reach not in (1, 2):
        terms = take(x, inside, axis) * weights.reshape((*weights.shape, *[1] * (x.rank - axis - 1)))
        return drop_axes(apply(reduction.reduce_sum, terms, axes=[axis + 1]), [axis + 1])
    # A few terms, written out, make one elementwise kernel.
    columns = [scalar(tap, "int64") for tap in range(2 * int(str(reach)))]
    head, *rest = (
        take(x, take(inside, k, 1), axis) * along(take(weights, k, 1), axis, x.rank) for k in columns
    )
    return sum(rest, head)


def source_places(size: Dim, extent: Dim, alignment: str, step: float | None = None) -> Value:
    """Where each of `size` results lies on an axis of `extent` elements, in float32.

    `alignment` is "half_pixel", "asymmetric" or "align_corners". `step` replaces extent / size.
    """
    at, corners = positions(size).astype("float32"), int(alignment == "align_corners")
    ratio = scalar(extent - corners, "float32") / clip(scalar(size - corners, "float32"), 1, None)
    distance = ratio if step is None or corners else step
    return (at + 0.5) * distance - 0.5 if alignment == "half_pixel" else at * distance


def resized(x: Value, places: Mapping[int, Value], mode: str, cubic_a: float = -0.75) -> Value:
    """`places` has a vector, as from `source_places`, for some axes. "nearest" rounds them down."""
    result = x if mode == "nearest" else x.astype(accumulator(x.dtype) if x.dtype in FLOATS else "float32")
    # The last axis goes first, while the tensor is smallest: only its reads are not in whole rows.
    for axis in sorted(places, reverse=True):
        if mode == "nearest":
            result = nearest(result, axis, apply(elementwise.floor, places[axis]))
        else:
            kernel, reach = {"linear": (triangle, 1), "cubic": (cubic(cubic_a), 2)}[mode]
            result = interpolated(result, axis, places[axis], kernel, reach)
    return result.astype(x.dtype) if x.dtype in FLOATS else result


def scaled_size(extent: Dim, scale: float) -> Dim:
    """As in the runtimes, a product in float32, rounded down."""
    if isinstance(extent, int):
        return math.floor(np.float32(extent) * np.float32(scale))
    above, below = scale.as_integer_ratio()
    if below <= _SIMPLE_DENOMINATOR:
        return extent * above // below
    return size_from(scalar(extent, "float32") * scale)
