"""Ops that read images at points that are data."""

from tilewright import symbolic as sym
from tilewright.dialects.graph import contraction, elementwise, reduction
from tilewright.dialects.graph.declare import expect
from tilewright.frontends import sampling
from tilewright.frontends.arrays import (
    along,
    as_wide_float,
    broadcast_to,
    clip,
    moved,
    per_channel,
    positions,
    size_from,
    take,
    transposed,
    where,
)
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.onnx.ops.window import geometry, kernel_sizes
from tilewright.frontends.values import Value, apply, require_equal, scalar
from tilewright.symbolic import format_shape
from tilewright.tensor_type import accumulator


def _column(x: Value, number: int, axis: int) -> Value:
    return take(x, scalar(number, "int64"), axis)


def _grid_sample(node: Node, x: Value, grid: Value) -> Value:
    count, corners = x.rank - 2, node.flag("align_corners")
    problem = f"a grid of {format_shape(grid.shape)} can't sample {format_shape(x.shape)}"
    expect(grid.rank == x.rank > 2, problem)
    require_equal(grid.shape[-1], count, problem)
    require_equal(grid.shape[0], x.shape[0], problem)
    mode = node.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic").removeprefix("bi")
    paddings = {"zeros": "zeros", "border": "edge", "reflection": "reflect" if corners else "symmetric"}
    points = as_wide_float(grid).reshape((x.shape[0], sym.product(grid.shape[1:-1]), count))
    places = []
    for axis, extent in enumerate(x.shape[2:]):
        shifted = _column(points, count - 1 - axis, 2) + 1
        places.append(shifted / 2 * (extent - 1) if corners else (shifted * extent - 1) / 2)
    y = sampling.sampled(as_wide_float(x), places, mode, paddings[node.choice("padding_mode", *paddings)])
    return moved(y, 2, 1).reshape((*x.shape[:2], *grid.shape[1:-1])).astype(x.dtype)


def _affine_grid(node: Node, theta: Value, _: Value) -> Value:
    size, corners, wide = node.shape("size"), node.flag("align_corners"), accumulator(theta.dtype)
    problem = f"theta of {format_shape(theta.shape)} makes no grid of {size}"
    expect(len(size) in (4, 5) and theta.rank == 3, problem)
    batch, _channels, *space = size
    count = len(space)
    for found, wanted in zip(theta.shape, (batch, count, count + 1), strict=True):
        require_equal(found, wanted, problem)
    matrix = theta.astype(wide).reshape((batch, *[1] * count, count, count + 1))
    grid = _column(matrix, count, matrix.rank - 1)
    for axis, extent in enumerate(space):
        at = positions(extent).astype(wide) * 2
        place = (at / clip(scalar(extent - 1, wide), 1, None) if corners else (at + 1) / extent) - 1
        grid = grid + _column(matrix, count - 1 - axis, matrix.rank - 1) * along(place, 1 + axis, grid.rank)
    return grid.astype(theta.dtype)


def _deform_conv(
    node: Node, x: Value, w: Value, offsets: Value, bias: Value | None = None, mask: Value | None = None
) -> Value:
    axes = geometry(node, x, kernel_sizes(node, w))
    (batch, channels, *extents), count, taps = x.shape, x.rank - 2, sym.product(w.shape[2:])
    groups, shifts = node.integer("group"), node.integer("offset_group")
    expect(groups > 0 and shifts > 0, "group and offset_group must be positive")
    space = [axis.count(extent) for axis, extent in zip(axes, extents, strict=True)]
    grid, rows, points = (*w.shape[2:], *space), batch * shifts, taps * sym.product(space)
    moves = as_wide_float(offsets).reshape((rows, taps, count, sym.product(space)))
    places = []
    for k, axis in enumerate(axes):
        regular = along(positions(axis.size) * axis.dilation, k, 2 * count)
        regular = regular + along(positions(space[k]) * axis.stride - axis.before, count + k, 2 * count)
        start = broadcast_to(regular.astype(moves.dtype), grid).reshape([points])
        places.append(_column(moves, k, 2).reshape((rows, points)) + start)
    found = sampling.sampled(
        as_wide_float(x).reshape((rows, channels // shifts, *extents)), places, "linear", "zeros"
    )
    found = found if mask is None else found * as_wide_float(mask).reshape((rows, points, 1))
    columns = moved(found, 2, 1).reshape((batch, groups, channels // groups * taps, sym.product(space)))
    filters = as_wide_float(w).reshape((groups, w.shape[0] // groups, w.shape[1] * taps))
    y = apply(contraction.matmul, filters, columns).reshape((batch, w.shape[0], *space))
    return (y if bias is None else y + per_channel(as_wide_float(bias), y, "B")).astype(x.dtype)


def _roi_align(node: Node, x: Value, rois: Value, images: Value) -> Value:
    problem = f"can't take regions of {rois.type} in images {images.type} from {x.type}"
    expect((x.rank, rois.rank, images.rank) == (4, 2, 1), problem)
    require_equal(rois.shape[1], 4, problem)
    require_equal(rois.shape[0], count := images.shape[0], problem)
    is_shifted = (
        node.choice("coordinate_transformation_mode", "output_half_pixel", "half_pixel") == "half_pixel"
    )
    corners = as_wide_float(rois) * node.real("spatial_scale") - 0.5 * is_shifted
    bins, ratio = (node.size("output_height"), node.size("output_width")), node.size("sampling_ratio")

    # Axes: region, row of bins, column of bins, row of samples, column of samples.
    places, samples, is_used, is_inside = [], [], scalar(1, "bool"), scalar(1, "bool")
    for k, extent in enumerate(x.shape[2:]):
        start, end = (_column(corners, at, 1).reshape((count, 1, 1, 1, 1)) for at in (1 - k, 3 - k))
        step = (end - start if is_shifted else clip(end - start, 1, None)) / bins[k]
        own = scalar(ratio, step.dtype) if ratio else apply(elementwise.ceil, step)
        most = ratio or size_from(clip(apply(reduction.reduce_max, own, axes=[0]), 1, None))
        number, which = (
            along(positions(n).astype(step.dtype), axis, 5) for n, axis in ((most, 3 + k), (bins[k], 1 + k))
        )
        place = start + which * step + (number + 0.5) * step / clip(own, 1, None)
        is_used, is_inside = is_used & (number < own), is_inside & (place >= -1) & (place <= extent)
        places.append(clip(place, 0, extent - 1))
        samples.append(own)

    shape = is_inside.shape
    size = sym.product(shape)
    image = broadcast_to(along(take(positions(x.shape[0]), images, 0), 0, 5), shape).reshape((1, size, 1))
    rows = [broadcast_to(place, shape).reshape((1, size)) for place in places]
    taps = sampling.crossed(
        [sampling.axis_taps(row, n, "linear", "zeros") for row, n in zip(rows, x.shape[2:], strict=True)]
    )
    table = sampling.channels_last(as_wide_float(x)).reshape((1, x.shape[0] * taps.extent, x.shape[1]))
    terms = sampling.terms(
        table, sampling.Taps(taps.indices + image * taps.extent, taps.weights, table.shape[1])
    )
    terms = where(is_inside.reshape((*shape, 1, 1)), terms.reshape((*shape, 4, x.shape[1])), 0)
    used, total = (
        is_used.reshape((*is_used.shape, 1, 1)),
        clip(samples[0], 0, None) * clip(samples[1], 0, None),
    )
    total = total.reshape((*total.shape, 1, 1))
    if node.choice("mode", "avg", "max") == "avg":
        y = apply(reduction.reduce_sum, where(used, terms, 0), axes=[3, 4, 5]) / clip(total, 1, None)
    else:
        y = where(
            total > 0, apply(reduction.reduce_max, where(used, terms, -float("inf")), axes=[3, 4, 5]), 0
        )
    return transposed(y.reshape((count, *bins, x.shape[1])), [0, 3, 1, 2]).astype(x.dtype)


CONVERTERS: dict[str, Converter] = {
    "AffineGrid": _affine_grid,
    "DeformConv": _deform_conv,
    "GridSample": _grid_sample,
    "RoiAlign": _roi_align,
}
