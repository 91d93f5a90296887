"""Convolution, pooling and resizing."""

from dataclasses import replace

import numpy as np

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, reduction, window
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    clip,
    concatenate,
    expect_rank,
    moved,
    per_channel,
    where,
)
from tilewright.frontends.mxnet.node import Converter, Node
from tilewright.frontends.mxnet.ops.movement import repeated
from tilewright.frontends.resampling import resized, scaled_size, source_places
from tilewright.frontends.sliding import Slide, adaptively_averaged, averaged, geometry, pooled
from tilewright.frontends.transposed_conv import conv_transpose
from tilewright.frontends.values import Value, apply
from tilewright.frontends.wrappers import widened
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS


def _channel_axis(node: Node, x: Value) -> int:
    expect_rank(x, 3)
    return (
        x.rank - 1 if node.choice("layout", "NCHW", "NCW", "NCDHW", "NWC", "NHWC", "NDHWC")[1] != "C" else 1
    )


def _setting(node: Node, name: str, x: Value, default: int) -> list[int]:
    """It has an entry for each spatial axis, none below the default."""
    entries = node.integers(name, [default] * (x.rank - 2))
    fits = len(entries) == x.rank - 2 and min(entries) >= default
    expect(fits, f"{name} must be {x.rank - 2} numbers of at least {default} for {x.type}, not {entries}")
    return entries


def _slides(node: Node, x: Value) -> list[Slide]:
    sizes, strides, dilations = (_setting(node, name, x, 1) for name in ("kernel", "stride", "dilate"))
    pads = _setting(node, "pad", x, 0)
    return list(map(Slide, sizes, strides, dilations, pads, pads))


def _convolution(node: Node, x: Value, w: Value, bias: Value | None = None) -> Value:
    node.ignore("no_bias")
    channels, slides, groups = _channel_axis(node, x), _slides(node, x), node.integer("num_group", 1)
    expect(w.rank == x.rank, f"can't convolve {x.type} with {w.type}")
    x, w = moved(x, channels, 1), moved(w, channels, 1)
    expect(
        w.shape[2:] == tuple(slide.size for slide in slides), f"the kernel doesn't fit a weight of {w.type}"
    )
    if node.op == "Deconvolution":
        y = _deconvolved(node, x, w, slides, groups)
    else:
        y = apply(window.conv, x, w, groups=groups, **geometry(slides))
    expect(y.shape[1] == node.integer("num_filter"), f"num_filter doesn't fit a weight of {w.type}")
    return moved(y if bias is None else y + per_channel(bias, y, "the bias"), 1, channels)


def _deconvolved(node: Node, x: Value, w: Value, slides: list[Slide], groups: int) -> Value:
    before = [slide.before for slide in slides]
    after = [pad - extra for pad, extra in zip(before, _setting(node, "adj", x, 0), strict=True)]
    if any(target := _setting(node, "target_shape", x, 0)):
        rows = zip(x.shape[2:], slides, target, strict=True)
        surplus = [slide.covered(extent) - wanted for extent, slide, wanted in rows]
        before, after = [(total + 1) // 2 for total in surplus], [total // 2 for total in surplus]
    strides, dilations = [slide.stride for slide in slides], [slide.dilation for slide in slides]
    return conv_transpose(
        x, w, strides=strides, dilations=dilations, before=before, after=after, groups=groups
    )


def _pooling(node: Node, x: Value) -> Value:
    channels, kind = _channel_axis(node, x), node.choice("pool_type", "max", "avg", "sum", "lp")
    x, counts_pads = moved(x, channels, 1), node.flag("count_include_pad", True)
    node.ignore("p_value")
    power = node.integer("p_value") if kind == "lp" else 1
    expect(power in (1, 2, 3), f"p_value must be 1, 2 or 3, not {power}")
    x = x if power == 1 else apply(elementwise.power, x, power)
    if node.flag("global_pool"):
        node.ignore("kernel", "stride", "pad", "pooling_convention")
        op = {"max": reduction.reduce_max, "avg": reduction.reduce_mean}.get(kind, reduction.reduce_sum)
        y = apply(op, x, axes=range(2, x.rank))
    else:
        declared = slides = [Slide(), Slide(), *_slides(node, x)]
        if node.choice("pooling_convention", "valid", "full") == "full":
            slides = list(map(_rounded_up, declared, x.shape))
        if kind == "avg":
            y = averaged(x, slides, declared if counts_pads else None)
        else:
            y = pooled(window.window_max if kind == "max" else window.window_sum, x, slides)
        if kind == "max" and x.dtype in FLOATS and not all(sym.prove_less(s.after, s.span) for s in slides):
            # A window may lie wholly in the padding.
            y = clip(y, float(np.finfo(x.dtype).min), None)
    if power > 1:
        root = apply(elementwise.power, apply(elementwise.absolute, y), 1 / power)
        y = where(y < 0, -root, root)
    return moved(y, 1, channels)


def _rounded_up(slide: Slide, extent: Dim) -> Slide:
    """Enough padding for a last window that starts too late to be whole."""
    return replace(
        slide, after=slide.after + (slide.span - slide.before - extent - slide.after) % slide.stride
    )


def _adaptive_average(node: Node, x: Value) -> Value:
    sizes = node.integers("output_size", [1])
    expect(x.rank == 4 and len(sizes) < 3 and min(sizes) > 0, f"can't pool {x.type} to {sizes}")
    return adaptively_averaged(adaptively_averaged(x, 3, sizes[-1]), 2, sizes[0])


def _bilinear_resize(node: Node, x: Value, like: Value | None = None) -> Value:
    follows = node.choice("mode", "size", "like") == "like"
    expect(x.rank == 4 and follows == (like is not None and like.rank == 4), f"can't resize {x.type} so")
    alignment, places = "align_corners" if node.flag("align_corners", True) else "half_pixel", {}
    for axis, name in (2, "height"), (3, "width"):
        size: Dim = node.integer(name, 1)
        if node.has(f"scale_{name}"):
            expect(0 < (scale := node.real(f"scale_{name}")) < 2**24, f"can't resize by {scale}")
            size = scaled_size(x.shape[axis], float(scale))
        places[axis] = source_places(like.shape[axis] if like else size, x.shape[axis], alignment)
    return resized(x, places, "linear")


def _upsampling(node: Node, first: Value, *rest: Value) -> Value:
    """All the inputs are brought to one size."""
    node.ignore("num_filter")
    node.choice("sample_type", "nearest")
    scale, results = node.integer("scale"), []
    for x in first, *rest:
        expect(x.rank == 4 and scale > 0 and 0 not in x.shape[2:], f"can't scale {x.type} by {scale}")
        factor = first.shape[2] * scale // x.shape[2]
        for axis in 2, 3:
            x = repeated(x, factor, axis)
        results.append(x)
    joins = node.choice("multi_input_mode", "concat", "sum") == "concat"
    return concatenate(results, 1) if joins else sum(results[1:], results[0])


CONVERTERS: dict[str, Converter] = {
    "Convolution": _convolution,
    "Convolution_v1": _convolution,
    "Deconvolution": _convolution,
    "Pooling": widened(_pooling),
    "Pooling_v1": widened(_pooling),
    "UpSampling": _upsampling,
    "_contrib_AdaptiveAvgPooling2D": widened(_adaptive_average),
    "_contrib_BilinearResize2D": _bilinear_resize,
}
