"""Convolution and pooling, with the channels last or first.

`graph.conv` has them first. The layout passes cancel the transposes around it.
"""

from collections.abc import Sequence
from dataclasses import replace

from tilewright import symbolic as sym
from tilewright.dialects.graph import window
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.arrays import along, moved, padded, positions, take, transposed
from tilewright.frontends.sliding import Slide, averaged, geometry, pooled
from tilewright.frontends.tensorflow.node import Converter, Node
from tilewright.frontends.transposed_conv import conv_transpose
from tilewright.frontends.values import Value, apply
from tilewright.symbolic import Dim, format_shape


def _slides(node: Node, shape: Sequence[Dim], sizes: Sequence[Dim], strides: Sequence[int]) -> list[Slide]:
    """One for each axis of a tensor of this shape."""
    rank, mode = len(shape), node.choice("padding", "SAME", "VALID", "EXPLICIT")
    dilations, pads = node.get("dilations", [1] * rank), node.get("explicit_paddings", []) or [0] * 2 * rank
    fits = len(sizes) == len(strides) == len(dilations) == len(pads) / 2 == rank
    expect(fits, f"the window's settings don't fit a tensor of {format_shape(shape)}")
    expect(min(*strides, *dilations, 1) > 0, "strides and dilations must be positive")
    slides = list(map(Slide, sizes, strides, dilations, pads[::2], pads[1::2]))
    return list(map(Slide.same_padded, slides, shape)) if mode == "SAME" else slides


def _channel_axis(node: Node, x: Value) -> int:
    layout = node.choice("data_format", "NHWC", "NCHW", "NDHWC", "NCDHW")
    expect(x.rank == len(layout), f"{x.type} doesn't have the axes {layout}")
    return layout.index("C")


def _spatial_slides(node: Node, shape: Sequence[Dim], w: Value, channels: int) -> list[Slide]:
    """`w` is (*window, inputs, outputs)."""
    expect(w.rank == len(shape), f"can't convolve {format_shape(shape)} with {format_shape(w.shape)}")
    node.ignore("use_cudnn_on_gpu")
    sizes = [1, *w.shape[:-2]]
    sizes.insert(channels, 1)
    slides = _slides(node, shape, sizes, node["strides"])
    across = [slides.pop(channels), slides.pop(0)]
    is_spatial = all(replace(slide, dilation=1) == Slide() for slide in across)
    expect(is_spatial, "a convolution can't stride or pad the batch or the channels")
    return slides


def _filters_first(w: Value) -> Value:
    return transposed(w, [w.rank - 1, w.rank - 2, *range(w.rank - 2)])


def _groups(channels: Dim, w: Value) -> int:
    """Channels that are symbolic must turn out to be one group."""
    groups = channels // w.shape[-2] if w.shape[-2] != 0 else 1
    return max(groups, 1) if isinstance(groups, int) else 1


def _conv(node: Node, x: Value, w: Value) -> Value:
    channels = _channel_axis(node, x)
    slides = _spatial_slides(node, x.shape, w, channels)
    if node.op == "DepthwiseConv2dNative":
        groups, w = w.shape[-2], w.reshape((*w.shape[:-2], 1, w.shape[-2] * w.shape[-1]))
    else:
        groups = _groups(x.shape[channels], w)
    if not isinstance(groups, int):
        raise Error(f"the number of channels must be fixed, not {groups}")
    y = apply(window.conv, moved(x, channels, 1), _filters_first(w), groups=groups, **geometry(slides))
    return moved(y, 1, channels)


def _conv_transpose(node: Node, sizes: Value, w: Value, x: Value) -> Value:
    """The gradient of a convolution whose input had these sizes."""
    channels, shape = _channel_axis(node, x), node.sizes(sizes)
    if len(shape) == x.rank - 2 and w.rank == x.rank:
        shape = [x.shape[0], *shape]
        shape.insert(channels, w.shape[-2])
    slides = _spatial_slides(node, shape, w, channels)
    x, depth = moved(x, channels, 1), shape.pop(channels)
    cuts = map(Slide.ending_with, slides, x.shape[2:], shape[1:])
    y = conv_transpose(x, _filters_first(w), groups=_groups(depth, w), **geometry(list(cuts)))
    return moved(y, 1, channels)


def _pool_slides(node: Node, x: Value, *given: Value) -> list[Slide]:
    _channel_axis(node, x)
    sizes, strides = [node.integers(each, "the window") for each in given] or [node["ksize"], node["strides"]]
    return _slides(node, x.shape, sizes, strides)


def _max_pool(node: Node, x: Value, *given: Value) -> Value:
    return pooled(window.window_max, x, _pool_slides(node, x, *given))


def _average_pool(node: Node, x: Value) -> Value:
    return averaged(x, _pool_slides(node, x))


def _patches(node: Node, x: Value) -> Value:
    """Each window's elements, side by side as channels."""
    sizes, strides, rates = node["ksizes"], node["strides"], node["rates"]
    fits = x.rank == len(sizes) == len(strides) == len(rates) == 4 and min(*sizes, *strides, *rates) > 0
    expect(fits, f"the window's settings don't fit {x.type}")
    for axis in 2, 1:
        slide, extent = Slide(sizes[axis], strides[axis], rates[axis]), x.shape[axis]
        slide = slide.same_padded(extent) if node.choice("padding", "SAME", "VALID") == "SAME" else slide
        count = slide.count(extent)
        places = along(positions(count), 0, 2) * slide.stride + positions(slide.size) * slide.dilation
        before, after = ([pad * (k == axis) for k in range(x.rank)] for pad in (slide.before, slide.after))
        x = take(padded(x, before, after, "constant"), places, axis)
    x = moved(x, 2, 3)
    return x.reshape((*x.shape[:3], sym.product(x.shape[3:])))


CONVERTERS: dict[str, Converter] = {
    "AvgPool": _average_pool,
    "AvgPool3D": _average_pool,
    "Conv2D": _conv,
    "Conv2DBackpropInput": _conv_transpose,
    "Conv3D": _conv,
    "Conv3DBackpropInputV2": _conv_transpose,
    "DepthwiseConv2dNative": _conv,
    "ExtractImagePatches": _patches,
    "MaxPool": _max_pool,
    "MaxPool3D": _max_pool,
    "MaxPoolV2": _max_pool,
}
