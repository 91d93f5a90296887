"""Ops that reshape, reorder, repeat and join."""

from tilewright.dialects.graph import movement
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    axes_of,
    axis_of,
    broadcast_to,
    concatenate,
    drop_axes,
    flipped,
    stack,
    with_new_axis,
)
from tilewright.frontends.broadcasting import stretched
from tilewright.frontends.idioms import reshaped, tiled
from tilewright.frontends.tensorflow.node import Converter, Node
from tilewright.frontends.values import Value, apply, from_sizes, require_at_most, require_equal


def _squeeze(node: Node, x: Value) -> Value:
    axes = axes_of(node["squeeze_dims"], x.rank)
    if not axes:
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
        # The rank is fixed at compile time, so a symbolic size must not turn out to be 1.
        for size in (size for size in x.shape if not isinstance(size, int)):
            require_at_most(2, size, f"can't tell whether to squeeze {size}: name the axes")
    for axis in axes:
        require_equal(x.shape[axis], 1, f"can't squeeze axis {axis} of {x.type}")
    return drop_axes(x, axes)


def _transpose(node: Node, x: Value, order: Value) -> Value:
    return apply(movement.transpose, x, axes=axes_of(node.integers(order, "the permutation"), x.rank))


def _invert_permutation(node: Node, order: Value) -> Value:
    axes = node.integers(order, "the permutation")
    expect(sorted(axes) == list(range(len(axes))), f"{axes} is no permutation")
    return from_sizes([axes.index(axis) for axis in range(len(axes))]).astype(order.dtype)


def _broadcast_to(node: Node, x: Value, shape: Value) -> Value:
    sizes = tuple(node.sizes(shape))
    return broadcast_to(stretched(x, sizes), sizes)


def _concat(node: Node, axis: Value, *values: Value) -> Value:
    expect(bool(values), "there is nothing to join")
    return concatenate(values, axis_of(node.integer(axis, "the axis"), values[0].rank))


def _pack(node: Node, *values: Value) -> Value:
    expect(bool(values), "there is nothing to stack")
    return stack(values, node["axis"])


def _reverse(node: Node, x: Value, axes: Value) -> Value:
    for axis in axes_of(node.integers(axes, "the axes"), x.rank):
        x = flipped(x, axis)
    return x


CONVERTERS: dict[str, Converter] = {
    "BroadcastTo": _broadcast_to,
    "Concat": _concat,
    "ConcatV2": lambda node, *values: _concat(node, values[-1], *values[:-1]),
    "ExpandDims": lambda node, x, axis: with_new_axis(x, node.integer(axis, "the axis")),
    "InvertPermutation": _invert_permutation,
    "Pack": _pack,
    "Reshape": lambda node, x, shape: reshaped(x, node.sizes(shape, open_size=True)),
    "ReverseV2": _reverse,
    "Squeeze": _squeeze,
    "Tile": lambda node, x, multiples: tiled(x, node.sizes(multiples)),
    "Transpose": _transpose,
}
