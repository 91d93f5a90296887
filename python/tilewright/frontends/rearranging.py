"""Ways of moving a tensor's elements that frameworks define alike."""

from collections.abc import Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph import indexing
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    along,
    axes_of,
    axis_of,
    broadcast_to,
    drop_axes,
    equal,
    padded,
    positions,
    transposed,
    where,
    with_new_axis,
)
from tilewright.frontends.values import Operand, Value, apply, require_at_most, require_equal
from tilewright.symbolic import Dim, format_shape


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


def squeezed(x: Value, axes: Sequence[int]) -> Value:
    """With no axes, all that are of size 1."""
    if not (axes := axes_of(axes, x.rank)):
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
        # The rank is fixed at compile time, so a symbolic size must not turn out to be 1.
        for size in (size for size in x.shape if not isinstance(size, int)):
            require_at_most(2, size, f"can't tell whether to squeeze {size}: name the axes")
    for axis in axes:
        require_equal(x.shape[axis], 1, f"can't squeeze axis {axis} of {format_shape(x.shape)}")
    return drop_axes(x, axes)


def reversed_up_to(x: Value, axis: int, ends: Value) -> Value:
    """What lies before `ends` along the axis is reversed. They broadcast with `x`."""
    at = along(positions(x.shape[axis]), axis, x.rank)
    sources = broadcast_to(where(at < ends, ends - 1 - at, at), x.shape)
    return apply(indexing.take_along_axis, x, sources, axis=axis)


def shifted_on(x: Value, axis: int, first: float) -> Value:
    """Each element moves one place along the axis, so that a running total leaves out its own."""
    shift = [int(other == axis) for other in range(x.rank)]
    return padded(x, shift, [-amount for amount in shift], "constant", first)


def with_heads_repeated(x: Value, heads: Dim) -> Value:
    """Keys or values of (..., groups, length, depth), for so many heads that share them."""
    *batch, groups, length, depth = x.shape
    repeated = broadcast_to(with_new_axis(x, -3), (*batch, groups, heads // groups, length, depth))
    return repeated.reshape((*batch, heads, length, depth))


def depth_to_space(x: Value, block: int, depth_first: bool = False) -> Value:
    """x is (batch, block * block * depth, height, width), or has depth * block * block channels."""
    _expect_blocks(x, block)
    batch, channels, height, width = x.shape
    depth = channels // block**2
    blocks = (depth, block, block) if depth_first else (block, block, depth)
    order = (0, 1, 4, 2, 5, 3) if depth_first else (0, 3, 4, 1, 5, 2)
    spread = transposed(x.reshape((batch, *blocks, height, width)), order)
    return spread.reshape((batch, depth, height * block, width * block))


def space_to_depth(x: Value, block: int, depth_first: bool = False) -> Value:
    _expect_blocks(x, block)
    batch, channels, height, width = x.shape
    blocks = x.reshape((batch, channels, rows := height // block, block, columns := width // block, block))
    order = (0, 1, 3, 5, 2, 4) if depth_first else (0, 3, 5, 1, 2, 4)
    return transposed(blocks, order).reshape((batch, channels * block**2, rows, columns))


def _expect_blocks(x: Value, block: int) -> None:
    expect(x.rank == 4 and block > 0, f"can't rearrange {format_shape(x.shape)} in blocks of {block}")
