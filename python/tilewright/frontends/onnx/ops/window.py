"""Convolution and pooling, on tensors of (batch, channels, *space)."""

from collections.abc import Sequence
from dataclasses import replace

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, reduction, window
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.frontends import sliding
from tilewright.frontends.arrays import (
    along,
    clip,
    equal,
    expect_rank,
    per_channel,
    positions,
    take,
    where,
)
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.sliding import Slide
from tilewright.frontends.values import Value, apply, scalar
from tilewright.symbolic import Dim, Shape, format_shape
from tilewright.tensor_type import accumulator


def declared_axes(node: Node, shape: Shape, sizes: Sequence[Dim]) -> list[Slide]:
    """With the pads as given, whatever `auto_pad` says."""
    count, shown = len(shape) - 2, format_shape(shape)
    expect(count > 0, f"expected a tensor of rank 3 or more, not {shown}")
    strides, dilations = (node.integers(name) or [1] * count for name in ("strides", "dilations"))
    pads = node.shape("pads") or [0] * (2 * count)
    for name, row in ("the kernel's shape", sizes), ("strides", strides), ("dilations", dilations):
        valid = len(row) == count and not any(sym.prove_less(entry, 1) for entry in row)
        expect(valid, f"{name} must be {count} positive numbers for {shown}, not {list(row)}")
    expect(len(pads) == 2 * count, f"pads must be {2 * count} numbers for {shown}, not {pads}")
    return list(map(Slide, sizes, strides, dilations, pads[:count], pads[count:]))


def padding_mode(node: Node) -> str:
    # Some exporters write an empty string for "NOTSET".
    mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "") or "NOTSET"
    expect(
        mode == "NOTSET" or not any(node.shape("pads")), f"pads can't be given together with auto_pad={mode}"
    )
    return mode


def geometry(node: Node, x: Value, sizes: Sequence[Dim]) -> list[Slide]:
    axes, mode = declared_axes(node, x.shape, sizes), padding_mode(node)
    if mode in ("NOTSET", "VALID"):
        return axes
    return [_same_padded(axis, extent, mode) for axis, extent in zip(axes, x.shape[2:], strict=True)]


def _same_padded(axis: Slide, extent: Dim, mode: str) -> Slide:
    upper = axis.same_padded(extent)
    return upper if mode == "SAME_UPPER" else replace(upper, before=upper.after, after=upper.before)


def kernel_sizes(node: Node, w: Value) -> Shape:
    sizes, declared = w.shape[2:], node.integers("kernel_shape")
    agree = not declared or not w.type.is_static or tuple(declared) == sizes
    expect(agree, f"kernel_shape is {declared}, but the weights have the shape {format_shape(w.shape)}")
    return sizes


def conv(node: Node, x: Value, w: Value, bias: Value | None = None) -> Value:
    axes = geometry(node, x, kernel_sizes(node, w))
    y = apply(window.conv, x, w, groups=node.integer("group"), **sliding.geometry(axes))
    return y if bias is None else y + per_channel(bias, y, "B")


def _rounded(node: Node, axes: list[Slide]) -> list[Slide]:
    """`ceil_mode` as padding: enough for one more window, unless that would start past the data."""
    if not node.flag("ceil_mode"):
        return axes
    return [replace(axis, after=sym.minimum(axis.after + axis.stride, axis.span) - 1) for axis in axes]


def _pool(op: GraphOp, x: Value, axes: Sequence[Slide]) -> Value:
    return sliding.pooled(op, x, [*[Slide()] * (x.rank - len(axes)), *axes])


def _max_pool(node: Node, x: Value) -> list[Value]:
    axes = _rounded(node, geometry(node, x, node.integers("kernel_shape")))
    y, is_column_major = _pool(window.window_max, x, axes), node.flag("storage_order")
    return [y, _positions_of(y, x, axes, is_column_major)] if node.wants_output(1) else [y]


def _positions_of(maxima: Value, x: Value, axes: Sequence[Slide], is_column_major: bool) -> Value:
    """Where each window first has its maximum, in the flattened tensor."""
    space, rank = x.shape[2:], 2 + 2 * len(axes)
    windows, places = x, scalar(0, "int64")
    for k, (axis, extent) in enumerate(zip(axes, space, strict=True)):
        starts = along(positions(axis.count(extent)) * axis.stride - axis.before, 0, 2)
        at = starts + positions(axis.size) * axis.dilation
        # A place in the padding repeats the nearest one of its window that is inside.
        first, last = (
            apply(elementwise.remainder, end, axis.dilation) for end in (starts, extent - 1 - starts)
        )
        at = clip(clip(at, first, extent - 1 - last), 0, extent - 1)
        windows = take(windows, at, 2 + 2 * k)
        places = places * extent + at.reshape((*at.shape, *[1] * (rank - 4 - 2 * k)))
    best = maxima.reshape((*x.shape[:2], *(size for count in maxima.shape[2:] for size in (count, 1))))
    candidates = where(equal(windows, best) | ~equal(windows, windows), places, sym.product(space))
    found = apply(reduction.reduce_min, candidates, axes=range(3, rank, 2)).reshape(maxima.shape)
    if is_column_major:
        rest, found = found, scalar(0, "int64")
        for extent in reversed(space):
            rest, found = rest / extent, found * extent + apply(elementwise.fmod, rest, extent)
    planes = positions(x.shape[0] * x.shape[1]).reshape((*x.shape[:2], *[1] * len(axes)))
    return planes * sym.product(space) + found


def _lp_pool(node: Node, x: Value) -> Value:
    expect_rank(x, 2)
    order = node.integer("p")
    expect(order > 0, f"p must be positive, not {order}")
    powers = apply(elementwise.power, apply(elementwise.absolute, x.astype(accumulator(x.dtype))), order)
    if node.has("kernel_shape"):
        sums = _pool(
            window.window_sum, powers, _rounded(node, geometry(node, x, node.integers("kernel_shape")))
        )
    else:
        sums = apply(reduction.reduce_sum, powers, axes=range(2, x.rank))
    return apply(elementwise.power, sums, 1 / order).astype(x.dtype)


def _average_pool(node: Node, x: Value) -> Value:
    declared = geometry(node, x, node.integers("kernel_shape"))
    axes, whole = _rounded(node, declared), [Slide(), Slide()]
    if counts_pads := node.flag("count_include_pad"):
        is_disputed = not node.has("pads") and any(
            axis.dilation > 1 and axis.count(extent) != plain.count(extent)
            for axis, plain, extent in zip(axes, declared, x.shape[2:], strict=True)
        )
        expect(
            not is_disputed,
            "ONNX's reference and ONNX Runtime disagree on whether count_include_pad counts what ceil_mode "
            "adds to a dilated window: give the pads, or turn one of them off",
        )
    # What `ceil_mode` added never counts.
    return sliding.averaged(x, whole + axes, whole + declared if counts_pads else None)


def _global_pool(op: GraphOp) -> Converter:
    def convert(node: Node, x: Value) -> Value:
        expect_rank(x, 2)
        return apply(op, x, axes=range(2, x.rank))

    return convert


CONVERTERS: dict[str, Converter] = {
    "AveragePool": _average_pool,
    "Conv": conv,
    "GlobalAveragePool": _global_pool(reduction.reduce_mean),
    "GlobalLpPool": _lp_pool,
    "GlobalMaxPool": _global_pool(reduction.reduce_max),
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
}
