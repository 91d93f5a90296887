"""Ops that slide a window over a tensor: convolutions and pooling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Int, Ints, Sizes
from tilewright.dialects.graph.contraction import unpacked
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_dtype,
    require_at_most,
    require_equal,
)
from tilewright.dialects.graph.movement import read_padded
from tilewright.dialects.loop.analysis import flat_index
from tilewright.dialects.loop.scalar import Scalar, constant, guarded_in_turn, lowest
from tilewright.dialects.loop.tensors import (
    Reducer,
    Reduction,
    Tensor,
    compute,
    reduce_axis,
    reduce_max,
    reduce_sum,
)
from tilewright.symbolic import Dim, Expr, Shape, format_shape
from tilewright.tensor_type import NUMBERS

# A smaller window keeps its constant size, so that it can be unrolled.
_LARGE_WINDOW = 16


@dataclass
class Window:
    """The geometry along some axes. `before` and `after` are padding."""

    extents: Shape
    sizes: Shape
    strides: Sequence[int]
    dilations: Sequence[int]
    before: Shape
    after: Shape

    def __post_init__(self) -> None:
        rows = self.extents, self.sizes, self.strides, self.dilations, self.before, self.after
        count = len(self.extents)
        expect(
            all(len(row) == count for row in rows),
            f"the window needs {count} sizes, strides, dilations and pads",
        )
        expect(
            all(step > 0 for step in (*self.strides, *self.dilations)),
            "strides and dilations must be positive",
        )
        problem = f"a window of {format_shape(self.sizes)} doesn't fit in {format_shape(self.extents)}"
        positions = []
        for extent, size, stride, dilation, before, after in zip(*rows, strict=True):
            span = (size - 1) * dilation + 1
            require_at_most(1, size, "a window can't be empty")
            if (size, stride, before, after) != (1, 1, 0, 0):
                require_at_most(span, before + extent + after, problem)
            positions.append(sym.floordiv(before + extent + after - span, stride) + 1)
        self.positions: Shape = tuple(positions)
        self._set_offsets(self.sizes)

    def skip_trailing_padding(self) -> None:
        """Leave out the offsets that are past the end at every position. A global pool may be written as a
        window of a thousand on an image of seven."""
        reaches = zip(self.before, self.extents, self.dilations, strict=True)
        sizes = [
            size if sym.prove_less(size, _LARGE_WINDOW) else sym.minimum(size, sym.maximum(reach, 1))
            for size, reach in zip(self.sizes, (sym.ceildiv(a + n, d) for a, n, d in reaches), strict=True)
        ]
        self._set_offsets(sizes)

    def _set_offsets(self, sizes: Sequence[Dim]) -> None:
        self.offsets: Shape = tuple(0 if size == 1 else reduce_axis(size) for size in sizes)
        self.axes: list[Expr] = [offset for offset in self.offsets if isinstance(offset, Expr)]

    def source(self, position: Shape) -> Shape:
        parts = zip(position, self.strides, self.offsets, self.dilations, self.before, strict=True)
        return tuple(at * stride + k * dilation - before for at, stride, k, dilation, before in parts)


@declare(Kind.ANCHOR)
def conv(
    x: Tensor, w: Tensor, *, strides: Ints, dilations: Ints, before: Sizes, after: Sizes, groups: Int
) -> Tensor:
    """x is (batch, channels, *space), and w is (filters, channels / groups, *window)."""
    expect_dtype("conv", NUMBERS, x, w)
    problem = f"can't convolve {format_shape(x.shape)} with {format_shape(w.shape)} in {groups} groups"
    expect(x.rank == w.rank >= 3 and groups > 0, problem)
    filters, depth = w.shape[:2]
    require_equal(x.shape[1], depth * groups, problem)
    require_equal(sym.mod(filters, groups), 0, problem)
    window = Window(x.shape[2:], w.shape[2:], strides, dilations, before, after)
    c = reduce_axis(depth)

    def element(n: Dim, f: Dim, *at: Dim) -> Reduction | Scalar:
        channel = sym.floordiv(f, sym.floordiv(filters, groups)) * depth + c
        value = read_padded(x, (n, channel, *window.source(at)), constant(0, x.dtype))
        return reduce_sum(value * w[(f, c, *window.offsets)], [c, *window.axes])

    return compute((x.shape[0], filters, *window.positions), element, "conv")


def _filters_in_panels(op: str, x: Tensor, panels: Tensor, window: Shape, filters: int) -> tuple[Tensor, Dim]:
    """The matrix of each group, and the channels in one."""
    problem = f"can't convolve {format_shape(x.shape)} with panels of {format_shape(panels.shape)}"
    expect(x.rank >= 3 and panels.rank == 4, problem)
    w, groups = unpacked(panels, filters, x), panels.shape[0]
    expect_dtype(op, NUMBERS, x, w)
    depth = sym.floordiv(x.shape[-1], groups)
    require_equal(depth * groups, x.shape[-1], problem)
    require_equal(depth * sym.product(window), w.shape[1], problem)
    return w, depth


@declare(Kind.ANCHOR)
def conv_packed(
    x: Tensor, panels: Tensor, *, window: Ints, strides: Ints, dilations: Ints, filters: Int
) -> Tensor:
    """A convolution as one matrix product a group, with no padding.

    x is (batch, *space, channels). `panels` is the `pack` of (groups, window * channels / groups, filters),
    with `filters` counted in one group. The result is (batch * positions, groups, filters).
    """
    w, depth = _filters_in_panels("conv_packed", x, panels, window, filters)
    none = (0,) * (x.rank - 2)
    geometry = Window(x.shape[1:-1], window, strides, dilations, none, none)
    rows, c = (x.shape[0], *geometry.positions), reduce_axis(depth)

    def element(row: Dim, group: Dim, f: Dim) -> Reduction | Scalar:
        n, *at = sym.digits(row, rows)
        value = x[(n, *geometry.source(tuple(at)), group * depth + c)]
        k = flat_index((*geometry.offsets, c), (*window, depth))
        return reduce_sum(value * w[group, k, f], [*geometry.axes, c])

    return compute((sym.product(rows), w.shape[0], filters), element, "conv")


def where_inside(indices: Shape, shape: Shape, then: Callable[[], Scalar], fill: Scalar) -> Scalar:
    return guarded_in_turn([[k, size - 1 - k] for k, size in zip(indices, shape, strict=True)], then, fill)


def _read_axis_by_axis(x: Tensor, indices: Shape, fill: Scalar) -> Scalar:
    return where_inside(indices, x.shape, lambda: x[indices], fill)


@declare(Kind.ANCHOR)
def conv_padded(
    x: Tensor,
    panels: Tensor,
    *,
    window: Ints,
    strides: Ints,
    dilations: Ints,
    before: Sizes,
    after: Sizes,
    filters: Int,
) -> Tensor:
    """`conv_packed` that tests for its padding as it reads. It gives (batch, *space, groups, filters)."""
    geometry = Window(x.shape[1:-1], window, strides, dilations, before, after)
    w, depth = _filters_in_panels("conv_padded", x, panels, window, filters)
    c = reduce_axis(depth)

    def element(n: Dim, *i: Dim) -> Reduction | Scalar:
        *at, group, f = i
        place = (n, *geometry.source(tuple(at)), group * depth + c)
        value = _read_axis_by_axis(x, place, constant(0, x.dtype))
        k = flat_index((*geometry.offsets, c), (*window, depth))
        return reduce_sum(value * w[group, k, f], [*geometry.axes, c])

    return compute((x.shape[0], *geometry.positions, w.shape[0], filters), element, "conv")


@declare(Kind.ANCHOR)
def conv_depthwise(
    x: Tensor, w: Tensor, *, strides: Ints, dilations: Ints, before: Sizes, after: Sizes
) -> Tensor:
    """A filter for each channel. x is (batch, *space, channels), and w is (*window, channels)."""
    expect_dtype("conv_depthwise", NUMBERS, x, w)
    problem = f"can't convolve {format_shape(x.shape)} with {format_shape(w.shape)} channel by channel"
    expect(x.rank == w.rank + 1 >= 3, problem)
    channels = require_equal(x.shape[-1], w.shape[-1], problem)
    window = Window(x.shape[1:-1], w.shape[:-1], strides, dilations, before, after)

    def element(*i: Dim) -> Reduction | Scalar:
        value = _read_axis_by_axis(x, (i[0], *window.source(i[1:-1]), i[-1]), constant(0, x.dtype))
        return reduce_sum(value * w[(*window.offsets, i[-1])], window.axes)

    return compute((x.shape[0], *window.positions, channels), element, "conv")


def _pool(x: Tensor, window: Window, reducer: Reducer, fill: Scalar) -> Tensor:
    window.skip_trailing_padding()

    def element(*i: Dim) -> Reduction | Scalar:
        return reducer(_read_axis_by_axis(x, window.source(i), fill), window.axes)

    return compute(window.positions, element, "pool")


@declare(Kind.ANCHOR)
def window_max(
    x: Tensor, *, window: Ints, strides: Ints, dilations: Ints, before: Sizes, after: Sizes
) -> Tensor:
    """Max pooling in any layout: each attribute has an entry for every axis."""
    expect_dtype("window_max", NUMBERS, x)
    return _pool(x, Window(x.shape, window, strides, dilations, before, after), reduce_max, lowest(x.dtype))


@declare(Kind.ANCHOR)
def window_sum(
    x: Tensor, *, window: Ints, strides: Ints, dilations: Ints, before: Sizes, after: Sizes
) -> Tensor:
    """Sum pooling in any layout: each attribute has an entry for every axis."""
    expect_dtype("window_sum", NUMBERS, x)
    return _pool(
        x, Window(x.shape, window, strides, dilations, before, after), reduce_sum, constant(0, x.dtype)
    )
