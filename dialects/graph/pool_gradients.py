"""The gradients of the pooling in `window.py`. As there, each attribute has an entry for every axis.

Each element of an image collects from the windows that it is in, so nothing is scattered.
"""

from collections.abc import Callable
from typing import Any

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Ints, Sizes
from tilewright.dialects.graph.adjoints import Gradients, Term, emit, gradient_of
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect_dtype,
    require_shape,
)
from tilewright.dialects.graph.window import Window, where_inside, window_max, window_sum
from tilewright.dialects.loop.analysis import flat_index
from tilewright.dialects.loop.scalar import Scalar, as_scalar, constant, guarded_in_turn, highest, select
from tilewright.dialects.loop.tensors import (
    Reducer,
    Reduction,
    Tensor,
    compute,
    reduce_axis,
    reduce_min,
    reduce_sum,
)
from tilewright.symbolic import Dim, Expr, Shape, format_shape
from tilewright.tensor_type import FLOATS


def _expect_pooled(geometry: Window, *tensors: Tensor) -> None:
    for each in tensors:
        problem = f"pooling {format_shape(geometry.extents)} doesn't give {format_shape(each.shape)}"
        require_shape(each.shape, geometry.positions, problem)


def _over_windows(
    geometry: Window, term: Callable[[Shape, Shape, Scalar], Scalar], reducer: Reducer, fill: Scalar
) -> Tensor:
    """`term` takes a window's position, a place inside the image, and that place's number in the window."""
    geometry.skip_trailing_padding()
    offset = as_scalar(flat_index(geometry.offsets, geometry.sizes), "int32").astype("int32")

    def element(*i: Dim) -> Reduction | Scalar:
        at = geometry.source(i)
        return reducer(where_inside(at, geometry.extents, lambda: term(i, at, offset), fill), geometry.axes)

    return compute(geometry.positions, element, "pool")


def _collected(geometry: Window, term: Callable[[Shape, Scalar], Scalar], dtype: str) -> Tensor:
    """`term` takes the position of a window that an element is in, and the element's number in it."""
    spans = [(size - 1) * gap + 1 for size, gap in zip(geometry.sizes, geometry.dilations, strict=True)]
    counts = map(sym.ceildiv, spans, geometry.strides)
    taps = [0 if count == 1 else reduce_axis(count) for count in counts]

    def element(*i: Dim) -> Reduction | Scalar:
        position, offsets, tests = [], [], []
        for axis, (tap, stride, gap) in enumerate(
            zip(taps, geometry.strides, geometry.dilations, strict=True)
        ):
            last, first = _divided(i[axis] + geometry.before[axis], stride)
            offset, off_grid = _divided(first + tap * stride, gap)
            position.append(at := last - tap)
            offsets.append(offset)
            tests.append(
                [at, geometry.positions[axis] - 1 - at, geometry.sizes[axis] - 1 - offset, -off_grid]
            )
        number = as_scalar(flat_index(tuple(offsets), geometry.sizes), "int32").astype("int32")
        value = guarded_in_turn(tests, lambda: term(tuple(position), number), constant(0, dtype))
        return reduce_sum(value, [tap for tap in taps if isinstance(tap, Expr)])

    return compute(geometry.extents, element, "unpool")


def _divided(a: Dim, b: int) -> tuple[Dim, Dim]:
    return sym.floordiv(a, b), sym.mod(a, b)


@declare(Kind.ANCHOR)
def window_argmax(
    x: Tensor, top: Tensor, *, window: Ints, strides: Ints, dilations: Ints, before: Sizes, after: Sizes
) -> Tensor:
    """Which element of each window is the first that equals `top` or is NaN, as int32."""
    expect_dtype("window_argmax", FLOATS, x, top)
    _expect_pooled(geometry := Window(x.shape, window, strides, dilations, before, after), top)

    def candidate(i: Shape, at: Shape, offset: Scalar) -> Scalar:
        value = x[at]
        return select((value == top[i]) | (value != value), offset, highest("int32"))

    return _over_windows(geometry, candidate, reduce_min, highest("int32"))


@declare(Kind.ANCHOR)
def window_take(
    x: Tensor, picks: Tensor, *, window: Ints, strides: Ints, dilations: Ints, before: Sizes, after: Sizes
) -> Tensor:
    """The element of each window that `picks` numbers."""
    expect_dtype("window_take", FLOATS, x)
    expect_dtype("window_take", ("int32",), picks)
    _expect_pooled(geometry := Window(x.shape, window, strides, dilations, before, after), picks)
    return _over_windows(
        geometry, lambda i, at, offset: select(picks[i] == offset, x[at], 0), reduce_sum, constant(0, x.dtype)
    )


@declare(Kind.ANCHOR)
def window_put(
    x: Tensor,
    picks: Tensor,
    *,
    shape: Sizes,
    window: Ints,
    strides: Ints,
    dilations: Ints,
    before: Sizes,
    after: Sizes,
) -> Tensor:
    """Zeros of `shape`, with each element added where `window_take` would have read it."""
    expect_dtype("window_put", FLOATS, x)
    expect_dtype("window_put", ("int32",), picks)
    _expect_pooled(geometry := Window(shape, window, strides, dilations, before, after), x, picks)
    return _collected(geometry, lambda at, offset: select(picks[at] == offset, x[at], 0), x.dtype)


@declare(Kind.ANCHOR)
def window_spread(
    x: Tensor, *, shape: Sizes, window: Ints, strides: Ints, dilations: Ints, before: Sizes, after: Sizes
) -> Tensor:
    """Zeros of `shape`, with each element added to all of its window."""
    expect_dtype("window_spread", FLOATS, x)
    _expect_pooled(geometry := Window(shape, window, strides, dilations, before, after), x)
    return _collected(geometry, lambda at, _: x[at], x.dtype)


@gradient_of(window_max)
def _window_max_gradient(g: Term, y: Term, x: Term, **geometry: Any) -> Gradients:
    """In a tie the first has it."""
    return [emit(window_put, g, emit(window_argmax, x, y, **geometry), shape=x.shape, **geometry)]


@gradient_of(window_take)
def _window_take_gradient(g: Term, _: Term, x: Term, picks: Term, **geometry: Any) -> Gradients:
    return [emit(window_put, g, picks, shape=x.shape, **geometry)]


@gradient_of(window_put)
def _window_put_gradient(
    g: Term, _: Term, x: Term, picks: Term, *, shape: Shape, **geometry: Any
) -> Gradients:
    return [emit(window_take, g, picks, **geometry)]


@gradient_of(window_sum)
def _window_sum_gradient(g: Term, _: Term, x: Term, **geometry: Any) -> Gradients:
    return [emit(window_spread, g, shape=x.shape, **geometry)]


@gradient_of(window_spread)
def _window_spread_gradient(g: Term, *_: Term, shape: Shape, **geometry: Any) -> Gradients:
    return [emit(window_sum, g, **geometry)]
