"""Resize, and Upsample, which it replaced."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.dialects.graph import elementwise
from tilewright.dialects.graph.declare import expect
from tilewright.frontends import resampling
from tilewright.frontends.arrays import along, as_wide_float, axes_of, clip, positions, size_from, take, where
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.values import Value, apply, scalar
from tilewright.limits import MAX_BYTES
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS, INTEGERS

_ALIGNMENTS = ("asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners")
_CROP = "tf_crop_and_resize"


@dataclass(frozen=True)
class _Axis:
    """The scale is `above / below`, which stay apart so that places that should be whole numbers are."""

    axis: int
    size: Dim
    above: Value
    below: Value
    is_unchanged: bool = False


def _real(number: Dim | float) -> Value:
    return scalar(number, "float64")


def _by_scales(node: Node, x: Value, axes: Sequence[int], scales: Value | None) -> list[_Axis]:
    known = None if node.is_late("scales") else node.numbers("scales")
    count = scales.type.size if scales else len(known or ())
    expect(count == len(axes), f"there must be {len(axes)} scales, not {count}")
    found = []
    for k, axis in enumerate(axes):
        extent, number = x.shape[axis], None if known is None else known[k]
        if isinstance(number, int | float):
            expect(0 < number < MAX_BYTES, f"a scale must be positive, not {number}")
            scale, size = scalar(number, "float32"), resampling.scaled_size(extent, float(number))
        else:
            assert scales is not None
            scale = take(scales.reshape([count]), scalar(k, "int64"), 0)
            size = size_from(scalar(extent, "float32") * scale)
        found.append(_Axis(axis, size, scale.astype("float64"), _real(1), number == 1))
    return found


def _by_sizes(node: Node, x: Value, axes: Sequence[int]) -> list[_Axis]:
    sizes, policy = (
        node.shape("sizes"),
        node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"),
    )
    expect(len(sizes) == len(axes), f"there must be {len(axes)} sizes, not {len(sizes)}")
    pairs = [(size, x.shape[axis]) for size, axis in zip(sizes, axes, strict=True)]
    if policy == "stretch":
        return [_Axis(axis, m, _real(m), _real(n), m == n) for axis, (m, n) in zip(axes, pairs, strict=True)]

    def chosen(a: tuple[Value, Value], b: tuple[Value, Value]) -> tuple[Value, Value]:
        is_first = a[0] * b[1] < b[0] * a[1] if policy == "not_larger" else a[0] * b[1] > b[0] * a[1]
        return where(is_first, a[0], b[0]), where(is_first, a[1], b[1])

    above, below = functools.reduce(chosen, [(scalar(m, "int64"), scalar(n, "int64")) for m, n in pairs])
    rounded = [size_from((above * (2 * x.shape[axis]) + below) / (below * 2)) for axis in axes]
    scale = above.astype("float64"), below.astype("float64")
    return [_Axis(axis, size, *scale) for axis, size in zip(axes, rounded, strict=True)]


def _places(target: _Axis, extent: Dim, alignment: str, region: Sequence[Value]) -> Value:
    at, is_single = positions(target.size).astype("float64"), scalar(target.size, "int64") < 2
    if alignment == "asymmetric":
        return at * target.below / target.above
    if alignment == "align_corners":
        return where(is_single, 0, at * (extent - 1) / (target.size - 1))
    if alignment == _CROP:
        start, end = region
        inside = where(
            is_single, (end - start) * (extent - 1) / 2, at * (end - start) * (extent - 1) / (target.size - 1)
        )
        return inside + start * (extent - 1)
    shifted = (at + 0.5) * target.below / target.above
    if alignment == "tf_half_pixel_for_nn":
        return shifted
    if alignment == "half_pixel_symmetric":
        return shifted - 0.5 + (_real(extent) - target.below * target.size / target.above) / 2
    return where(is_single, 0, shifted - 0.5) if alignment == "pytorch_half_pixel" else shifted - 0.5


def _whole(node: Node, places: Value, target: _Axis) -> Value:
    floor, ceil = (functools.partial(apply, op) for op in (elementwise.floor, elementwise.ceil))
    if node.version < 11:
        return where(target.above < 1, ceil(places), floor(places))
    rounding = node.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if rounding.startswith("round"):
        return ceil(places - 0.5) if rounding.endswith("floor") else floor(places + 0.5)
    return floor(places) if rounding == "floor" else ceil(places)


def _blended(node: Node, x: Value, places: Value, target: _Axis, mode: str) -> Value:
    kernel, reach = (
        (resampling.cubic(node.real("cubic_coeff_a")), 2) if mode == "cubic" else (resampling.triangle, 1)
    )
    skips = node.flag("exclude_outside")
    if not node.flag("antialias"):
        return resampling.interpolated(x, target.axis, places, kernel, reach, skips_outside=skips)
    narrowing = clip(target.above / target.below, None, 1)
    widened = apply(elementwise.ceil, where(narrowing > 0, reach / narrowing, 1)).astype("int64")
    span = size_from(node.settled(widened))
    return resampling.interpolated(
        x, target.axis, places, kernel, span, narrowing=narrowing, skips_outside=skips
    )


def _resize(node: Node, x: Value, *inputs: Value | None) -> Value:
    given = [None if each is None or each.type.size == 0 else each for each in (*inputs, None, None, None)]
    roi, scales, sizes = given[:3] if node.version >= 11 else (None, given[0], None)
    expect(node.version < 9 or (scales is None) != (sizes is None), "Resize needs either scales or sizes")
    axes = axes_of(node.integers("axes"), x.rank) or range(x.rank)
    mode = node.choice("mode", "nearest", "linear", "cubic", "bilinear")
    alignment = node.choice("coordinate_transformation_mode", *_ALIGNMENTS, _CROP, "tf_half_pixel_for_nn")
    expect(
        alignment != _CROP or (roi is not None and roi.shape == (2 * len(axes),)),
        f"roi needs {2 * len(axes)} numbers",
    )
    node.ignore("antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value", "nearest_mode")
    node.ignore("keep_aspect_ratio_policy")

    y = x if mode == "nearest" else as_wide_float(x)
    targets = _by_scales(node, x, axes, scales) if sizes is None else _by_sizes(node, x, axes)
    # The last axis goes first, while the tensor is smallest: only its reads are not in whole rows.
    for k, target in sorted(enumerate(targets), key=lambda pair: -pair[1].axis):
        if target.is_unchanged and alignment != _CROP:
            continue
        ends = (
            [take(roi, scalar(at, "int64"), 0).astype("float64") for at in (k, k + len(axes))]
            if roi and alignment == _CROP
            else []
        )
        places = _places(target, extent := x.shape[target.axis], alignment, ends)
        if mode == "nearest":
            # A scale in float32, such as 0.6, means the places that float32 gives.
            y = resampling.nearest(y, target.axis, _whole(node, places.astype("float32"), target))
        else:
            y = _blended(node, y, places, target, mode)
        if ends:
            is_outside = along((places < 0) | (places > extent - 1), target.axis, x.rank)
            y = where(is_outside, scalar(node.real("extrapolation_value"), "float32").astype(y.dtype), y)
    return (apply(elementwise.rint, y) if x.dtype in INTEGERS and y.dtype in FLOATS else y).astype(x.dtype)


CONVERTERS: dict[str, Converter] = {"Resize": _resize, "Upsample": _resize}
