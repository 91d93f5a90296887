"""The gradients of the convolutions in `window.py`: a convolution and a contraction."""

from collections.abc import Sequence
from typing import Any

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Int, Ints, Sizes
from tilewright.dialects.graph.adjoints import Gradients, Term, emit, expansion_of, gradient_of
from tilewright.dialects.graph.contraction import matrix_of
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_dtype,
    require_equal,
    require_shape,
)
from tilewright.dialects.graph.implicit_gemm import conv_implicit
from tilewright.dialects.graph.movement import flipped, padded, part, spaced
from tilewright.dialects.graph.window import Window, conv, conv_depthwise, conv_packed, conv_padded
from tilewright.dialects.loop.scalar import Scalar
from tilewright.dialects.loop.tensors import Reduction, Tensor, compute, reduce_axis, reduce_sum
from tilewright.symbolic import Dim, Shape, format_shape
from tilewright.tensor_type import FLOATS


def _interleaved(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [each for pair in zip(first, second, strict=True) for each in pair]


def _channels_last(x: Term) -> Term:
    return x.transpose([0, *range(2, x.rank), 1])


def _channels_first(x: Term) -> Term:
    return x.transpose([0, x.rank - 1, *range(1, x.rank - 1)])


def conv_transposed(
    x: Term,
    w: Term,
    strides: Sequence[int],
    dilations: Sequence[int],
    before: Shape,
    after: Shape,
    groups: int,
) -> Term:
    """x is (batch, channels, *space), and w is (channels, filters / groups, *window).

    `before` and `after` are cut off the full result, and a negative amount adds zeros. It is one plain
    convolution, which multiplies by no inserted zero of x: each place within a stride is a filter of its
    own, and their results are interleaved.
    """
    count, (channels, filters), gaps = x.rank - 2, w.shape[:2], []
    for axis, (stride, dilation) in enumerate(zip(strides, dilations, strict=True), 2):
        gaps.append(dilation if stride == 1 else 1)
        if gaps[-1] != dilation:
            w = part(spaced(w, axis, dilation), axis, 0, (w.shape[axis] - 1) * dilation + 1)
    taps = [sym.ceildiv(span, stride) for span, stride in zip(w.shape[2:], strides, strict=True)]
    filled = [tap * stride - span for tap, stride, span in zip(taps, strides, w.shape[2:], strict=True)]

    w = padded(w, {axis: (0, amount) for axis, amount in enumerate(filled, 2)})
    w = w.reshape((groups, channels // groups, filters, *_interleaved(taps, strides)))
    for axis in (tap_axes := range(3, w.rank, 2)):
        w = flipped(w, axis)
    w = w.transpose([0, *range(4, w.rank, 2), 2, 1, *tap_axes])
    w = w.reshape((groups * sym.product(strides) * filters, channels // groups, *taps))

    # Whole strides are cut by padding less, and only the rest afterwards.
    margins = [(tap - 1) * gap for tap, gap in zip(taps, gaps, strict=True)]
    cuts = [before, [cut + extra for cut, extra in zip(after, filled, strict=True)]]
    low, high = ([m - cut // s for m, cut, s in zip(margins, side, strides, strict=True)] for side in cuts)
    y = emit(conv, x, w, strides=[1] * count, dilations=gaps, before=low, after=high, groups=groups)
    if set(strides) == {1}:
        return y

    batch, space = y.shape[0], y.shape[2:]
    y = _channels_last(y).reshape((batch, *space, groups, *strides, filters))
    order = _interleaved(range(1, 1 + count), range(2 + count, 2 + 2 * count))
    y = y.transpose([0, *order, 1 + count, y.rank - 1])
    y = y.reshape((batch, *(n * stride for n, stride in zip(space, strides, strict=True)), groups * filters))
    rests = {k: (-(a % s), -(b % s)) for k, (a, b, s) in enumerate(zip(*cuts, strides, strict=True), 1)}
    return _channels_first(padded(y, rests))


@declare(Kind.ANCHOR)
def conv_filter_gradient(
    x: Tensor, g: Tensor, *, window: Sizes, strides: Ints, dilations: Ints, groups: Int
) -> Tensor:
    """For each offset in the window, the sum over all positions of the outer products of x and g.

    x is (batch, *space, channels) with its padding, and g is (batch, *positions, filters). The result is
    (*window, groups, channels / groups, filters / groups).
    """
    expect_dtype("conv_filter_gradient", FLOATS, x, g)
    problem = f"can't correlate {format_shape(x.shape)} with {format_shape(g.shape)} in {groups} groups"
    expect(x.rank == g.rank >= 3 and groups > 0, problem)
    none = (0,) * (x.rank - 2)
    positions = Window(x.shape[1:-1], window, strides, dilations, none, none).positions
    depth, filters = sym.floordiv(x.shape[-1], groups), sym.floordiv(g.shape[-1], groups)
    require_equal(depth * groups, x.shape[-1], problem)
    require_shape(g.shape, (x.shape[0], *positions, filters * groups), problem)
    n, *at = axes = [0 if size == 1 else reduce_axis(size) for size in g.shape[:-1]]

    def element(*i: Dim) -> Reduction | Scalar:
        *offsets, group, c, f = i
        place = [p * s + k * d for p, s, k, d in zip(at, strides, offsets, dilations, strict=True)]
        product = x[(n, *place, group * depth + c)] * g[(n, *at, group * filters + f)]
        return reduce_sum(product, [axis for axis in axes if axis != 0])

    return compute((*window, groups, depth, filters), element, "conv")


def padding_after(
    positions: Shape, window: Shape, space: Shape, strides: Ints, dilations: Ints, before: Shape
) -> Shape:
    """How far the last window reaches past the end of each axis. It is negative where that falls short."""
    rows = zip(positions, strides, window, dilations, before, space, strict=True)
    return tuple((n - 1) * stride + (k - 1) * gap + 1 - low - size for n, stride, k, gap, low, size in rows)


def filter_gradient_by_conv(
    x: Term, g: Term, *, window: Shape, strides: Ints, dilations: Ints, groups: int
) -> Term:
    """`conv_filter_gradient` as a convolution by g, in which the batch and the channels swap roles."""
    (batch, *space, channels), count = x.shape, x.rank - 2
    depth, filters, axes = channels // groups, g.shape[-1] // groups, range(1, count + 1)
    image = x.reshape((batch, *space, groups, depth)).transpose([count + 2, *axes, count + 1, 0])
    image = _channels_first(image.reshape((depth, *space, groups * batch)))
    after = padding_after(g.shape[1:-1], window, x.shape[1:-1], strides, dilations, (0,) * count)
    taps, steps = g.transpose([count + 1, 0, *axes]), {"strides": dilations, "dilations": strides}
    sums = emit(conv, image, taps, before=[0] * count, after=after, groups=groups, **steps)
    return (
        _channels_last(sums)
        .reshape((depth, *window, groups, filters))
        .transpose([*axes, count + 1, 0, count + 2])
    )


def image_gradient(
    g: Term, w: Term, space: Shape, *, strides: Ints, dilations: Ints, before: Shape, groups: int
) -> Term:
    """What no window reached gets zeros."""
    if w.shape[:2] == (groups, 1) and set(strides) != {1}:
        # A filter a channel does so little that products with zeros cost less than interleaving would.
        g = _channels_last(g)
        for axis, stride in enumerate(strides, 1):
            g = spaced(g, axis, stride)
        g, strides = _channels_first(g), (1,) * len(strides)
    after = padding_after(g.shape[2:], w.shape[2:], space, strides, dilations, before)
    return conv_transposed(g, w, strides, dilations, before, after, groups)


@gradient_of(conv)
def _conv_gradient(
    g: Term, _: Term, x: Term, w: Term, *, before: Shape, after: Shape, **geometry: Any
) -> Gradients:
    of_filters = filter_gradient(x, g, w.shape[2:], before=before, after=after, **geometry)
    return [image_gradient(g, w, x.shape[2:], before=before, **geometry), of_filters]


def filter_gradient(x: Term, g: Term, window: Shape, *, before: Shape, after: Shape, **geometry: Any) -> Term:
    """In the layouts of `conv`, whose fast form has this very image, so that the two share it."""
    image = padded(_channels_last(x), dict(enumerate(zip(before, after, strict=True), 1)))
    return _as_filters(emit(conv_filter_gradient, image, _channels_last(g), window=window, **geometry))


def _as_filters(sums: Term) -> Term:
    """(*window, groups, channels, filters) as `conv` takes it."""
    *window, groups, depth, filters = sums.shape
    count = len(window)
    return sums.transpose([count, count + 2, count + 1, *range(count)]).reshape(
        (groups * filters, depth, *window)
    )


@gradient_of(conv_filter_gradient)
def _filter_gradient_gradient(
    sums: Term, _: Term, x: Term, g: Term, *, window: Shape, **geometry: Any
) -> Gradients:
    w, none = _as_filters(sums), (0,) * len(window)
    of_x = image_gradient(_channels_first(g), w, x.shape[1:-1], before=none, **geometry)
    of_g = emit(conv, _channels_first(x), w, before=none, after=none, **geometry)
    return [_channels_last(of_x), _channels_last(of_g)]


@expansion_of(conv_depthwise)
def _depthwise_as_conv(x: Term, w: Term, **geometry: Any) -> Term:
    filters = _as_filters(w.reshape((*w.shape, 1, 1)))
    return _channels_last(emit(conv, _channels_first(x), filters, groups=x.shape[-1], **geometry))


@expansion_of(conv_padded)
def _padded_as_conv(x: Term, panels: Term, *, window: Ints, filters: int, **geometry: Any) -> Term:
    return _by_matrices(x, matrix_of(panels, filters).astype(x.dtype), window=window, **geometry)


@expansion_of(conv_implicit)
def _implicit_as_conv(x: Term, w: Term, **attributes: Any) -> Term:
    return _as_rows(_by_matrices(x, w, **attributes))


def _as_rows(y: Term) -> Term:
    return y.reshape((sym.product(y.shape[:-2]), *y.shape[-2:]))


def _by_matrices(x: Term, w: Term, *, window: Ints, **geometry: Any) -> Term:
    """w is (groups, window * channels / groups, filters), and the result (batch, *space, groups, filters)."""
    groups, _, filters = w.shape
    w = w.reshape((groups, *window, x.shape[-1] // groups, filters))
    w = _as_filters(w.transpose([*range(1, x.rank - 1), 0, x.rank - 1, x.rank]))
    y = _channels_last(emit(conv, _channels_first(x), w, groups=groups, **geometry))
    return y.reshape((*y.shape[:-1], groups, filters))


@expansion_of(conv_packed)
def _packed_as_conv(x: Term, panels: Term, **attributes: Any) -> Term:
    none = (0,) * (x.rank - 2)
    return _as_rows(_padded_as_conv(x, panels, before=none, after=none, **attributes))
