"""Functions that frameworks define alike, and that take a few graph ops each."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tilewright import symbolic as sym
from tilewright.dialects.graph import constants, elementwise, modes, reduction, window
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.dialects.walk import producer
from tilewright.frontends.arrays import (
    along,
    axis_of,
    broadcast_to,
    clip,
    equal,
    positions,
    transposed,
    where,
    with_new_axis,
)
from tilewright.frontends.broadcasting import aligned
from tilewright.frontends.folding import less
from tilewright.frontends.sliding import Slide, pooled
from tilewright.frontends.values import Operand, Value, apply, require_equal
from tilewright.symbolic import Dim, format_shape
from tilewright.tensor_type import FLOATS, SIGNED, accumulator


def direct(op: GraphOp) -> Callable[..., Value]:
    """The converter of a node that is just this op."""
    return lambda node, *operands: apply(op, *operands)


def widened(function: Callable[..., Value]) -> Callable[..., Value]:
    """A converter that computes in float32 where its first input is half precision, and rounds once."""

    @functools.wraps(function)
    def convert(node: object, x: Value, *rest: Value) -> Value:
        wide = [each.astype(accumulator(each.dtype)) for each in (x, *rest)]
        return function(node, *wide).astype(x.dtype)

    return convert


def broadcasting(converter: Callable[..., Any]) -> Callable[..., Any]:
    """A converter whose inputs broadcast with each other, also where a symbol turns out to be 1."""

    @functools.wraps(converter)
    def convert(node: object, *operands: Value) -> Any:
        return converter(node, *aligned(*operands))

    return convert


def without_gradient(x: Value) -> Value:
    """A literal has none, and stays one for the converters that read it."""
    if x.dtype not in FLOATS or x.elements is not None:
        return x
    source = producer(x.mlir)
    is_literal = source is not None and source.name in constants.NAMES and constants.name_of(source) is None
    return x if is_literal else apply(elementwise.stop_gradient, x)


def sign(x: Value) -> Value:
    if x.dtype in FLOATS:
        return where(x > 0, 1, where(x < 0, -1, without_gradient(x)))
    return clip(x, -1 if x.dtype in SIGNED else None, 1)


def elu(x: Value, alpha: float = 1) -> Value:
    # An overflow on the side that is not chosen would make the gradient NaN.
    return where(x < 0, apply(elementwise.expm1, clip(x, None, 0)) * alpha, x)


def selu(x: Value) -> Value:
    return elu(x, 1.6732632423543772) * 1.0507009873554805


def softplus(x: Value) -> Value:
    # log(1 + exp(x)) as written overflows. Unlike relu, maximum gives the right gradient at 0.
    tail = apply(elementwise.exp, -apply(elementwise.absolute, x))
    return apply(elementwise.maximum, x, 0) + apply(elementwise.log1p, tail)


def softsign(x: Value) -> Value:
    return x / (apply(elementwise.absolute, x) + 1)


def mean(x: Value, axes: Sequence[int]) -> Value:
    if x.dtype in FLOATS:
        return apply(reduction.reduce_mean, x, axes=axes)
    total = apply(reduction.reduce_sum, x.astype("int64"), axes=axes)
    return (total / sym.product(x.shape[axis] for axis in axes)).astype(x.dtype)


def on_axis(vector: Value, x: Value, axis: int) -> Value:
    """A vector with an entry for each place along an axis of `x`, shaped to broadcast with it."""
    problem = f"a vector for axis {axis} of {format_shape(x.shape)} can't be {format_shape(vector.shape)}"
    expect(vector.rank == 1, problem)
    require_equal(vector.shape[0], x.shape[axis], problem)
    return along(vector, axis, x.rank)


def batch_normalized(
    x: Value, axis: int, statistics: Sequence[Value], epsilon: float, momentum: float = 0.1
) -> Value:
    """`statistics` are the scale, the bias, the mean and the variance. `momentum` is a new batch's share."""
    wide = [each.astype(accumulator(x.dtype)) for each in (x, *statistics)]
    for vector in statistics:
        on_axis(vector, x, axis)
    y = apply(modes.batch_norm, *wide, axis=axis, epsilon=float(epsilon), momentum=float(momentum))
    return y.astype(x.dtype)


def dropout_when_trained(x: Value, rate: float, shared: Sequence[int] = ()) -> Value:
    """`x`, until a `Trainer` turns the dropout on."""
    is_off = x.dtype not in FLOATS or not 0 < rate <= 1
    return x if is_off else apply(modes.dropout, x, rate=float(rate), shared=tuple(shared))


def response_normalized(x: Value, axis: int, radius: int, bias: float, alpha: float, beta: float) -> Value:
    slides = [Slide()] * x.rank
    slides[axis_of(axis, x.rank)] = Slide(2 * radius + 1, before=radius, after=radius)
    return x / apply(elementwise.power, pooled(window.window_sum, x * x, slides) * alpha + bias, beta)


def one_hot(indices: Value, depth: Dim, axis: int, on: Operand, off: Value) -> Value:
    axis = axis_of(axis, indices.rank + 1)
    places = along(positions(depth), axis, indices.rank + 1)
    return where(equal(with_new_axis(indices.astype("int64"), axis), places), on, off)


def swapped(x: Value, first: int = -2, second: int = -1) -> Value:
    axes, a, b = list(range(x.rank)), axis_of(first, x.rank), axis_of(second, x.rank)
    axes[a], axes[b] = b, a
    return transposed(x, axes)


def tiled(x: Value, repeats: Sequence[Dim]) -> Value:
    expect(len(repeats) == x.rank, f"can't tile {format_shape(x.shape)} with {len(repeats)} repeats")
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = x.reshape([size for own in x.shape for size in (1, own)])
    repeated = broadcast_to(spaced, [size for pair in pairs for size in pair])
    return repeated.reshape([count * size for count, size in pairs])


def reshaped(x: Value, shape: Sequence[Dim]) -> Value:
    """One size may be -1, for what the others leave."""
    problem = f"can't reshape {format_shape(x.shape)} to {format_shape(shape)}"
    given = [size for size in shape if size != -1]
    expect(len(given) >= len(shape) - 1, f"{problem}: only one size can be -1")
    if len(given) == len(shape):
        return x.reshape(shape)
    # Sizes of 0 cancel, so that an empty batch keeps its other sizes.
    own = [size for size in x.shape if size != 0 or 0 not in given]
    whole, part = sym.product(own), sym.product(size for size in given if size != 0)
    expect(not sym.prove_less(0, whole % part), problem)
    return x.reshape([whole // part if size == -1 else size for size in shape])


def python_cut(extent: Dim, start: Dim | None, end: Dim | None, step: int) -> tuple[Dim, Dim, int]:
    """The first position, the count and the step of `[start:end:step]`."""
    expect(step != 0, "a slice's step can't be 0")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def place(index: Dim | None, default: Dim) -> Dim:
        if index is None:
            return default
        return sym.minimum(sym.maximum(index + extent * less(index, 0), low), high)

    first, last = (place(start, low), place(end, high)) if step > 0 else (place(start, high), place(end, low))
    return first, sym.maximum(sym.ceildiv(last - first if step > 0 else first - last, abs(step)), 0), step


def depth_to_space(x: Value, block: int) -> Value:
    """x is (batch, block * block * channels, height, width)."""
    expect(x.rank == 4 and block > 0, f"can't rearrange {format_shape(x.shape)} in blocks of {block}")
    batch, channels, height, width = x.shape
    blocks = x.reshape((batch, block, block, depth := channels // block**2, height, width))
    return transposed(blocks, (0, 3, 4, 1, 5, 2)).reshape((batch, depth, height * block, width * block))


def space_to_depth(x: Value, block: int) -> Value:
    expect(x.rank == 4 and block > 0, f"can't rearrange {format_shape(x.shape)} in blocks of {block}")
    batch, channels, height, width = x.shape
    blocks = x.reshape((batch, channels, rows := height // block, block, columns := width // block, block))
    return transposed(blocks, (0, 3, 5, 1, 2, 4)).reshape((batch, channels * block**2, rows, columns))
