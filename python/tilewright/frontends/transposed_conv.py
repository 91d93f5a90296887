"""Transposed convolution, as one plain convolution that multiplies by no inserted zero of the input."""

from collections.abc import Sequence
from typing import Any

from tilewright import symbolic as sym
from tilewright.dialects.graph import window
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import flipped, padded, sliced, transposed, with_new_axis
from tilewright.frontends.values import Value, apply, require_equal
from tilewright.symbolic import Dim, format_shape


def conv_transpose(
    x: Value,
    w: Value,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    before: Sequence[Dim],
    after: Sequence[Dim],
    groups: int = 1,
) -> Value:
    """x is (batch, channels, *space), and w is (channels, filters / groups, *window).

    `before` and `after` are cut off the full result. A negative amount adds zeros, as output padding does.
    Each place within a stride is a filter of its own, and their results are interleaved.
    """
    problem = f"can't convolve {format_shape(x.shape)} with {format_shape(w.shape)} in {groups} groups"
    expect(x.rank == w.rank >= 3 and groups > 0, problem)
    count, (channels, filters) = x.rank - 2, w.shape[:2]
    expect(len(strides) == len(dilations) == count and min(*strides, *dilations) > 0, problem)
    require_equal(channels, x.shape[1], problem)
    require_equal(channels % groups, 0, problem)
    for axis, dilation in enumerate(dilations, 2):
        w = _dilated(w, axis, dilation)
    spans = w.shape[2:]
    taps = [sym.ceildiv(span, stride) for span, stride in zip(spans, strides, strict=True)]
    filled = [tap * stride - span for tap, stride, span in zip(taps, strides, spans, strict=True)]

    w = padded(w, [0] * w.rank, [0, 0, *filled], "constant")
    w = w.reshape((groups, channels // groups, filters, *_interleaved(taps, strides)))
    for axis in (tap_axes := range(3, w.rank, 2)):
        w = flipped(w, axis)
    w = transposed(w, [0, 2, *range(4, w.rank, 2), 1, *tap_axes])
    w = w.reshape((groups * filters * sym.product(strides), channels // groups, *taps))
    ones, margins = [1] * count, [tap - 1 for tap in taps]
    y = apply(window.conv, x, w, strides=ones, dilations=ones, before=margins, after=margins, groups=groups)

    outer, space = (y.shape[0], groups * filters), y.shape[2:]
    order = _interleaved(range(2 + count, 2 + 2 * count), range(2, 2 + count))
    y = transposed(y.reshape((*outer, *strides, *space)), [0, 1, *order])
    y = y.reshape((*outer, *(size * stride for size, stride in zip(space, strides, strict=True))))
    ends = [-cut - extra for cut, extra in zip(after, filled, strict=True)]
    return padded(y, [0, 0, *(-cut for cut in before)], [0, 0, *ends], "constant")


def _interleaved(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [each for pair in zip(first, second, strict=True) for each in pair]


def _dilated(w: Value, axis: int, dilation: int) -> Value:
    if dilation == 1:
        return w
    size, gaps = w.shape[axis], [(dilation - 1) * (other == axis + 1) for other in range(w.rank + 1)]
    spread = padded(with_new_axis(w, axis + 1), [0] * len(gaps), gaps, "constant")
    merged = spread.reshape((*w.shape[:axis], size * dilation, *w.shape[axis + 1 :]))
    return sliced(merged, {axis: (0, (size - 1) * dilation + 1, 1)})
