"""Ops that reshape, reorder, repeat and join."""

from tilewright.dialects.graph import movement
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    axes_of,
    axis_of,
    broadcast_to,
    concatenate,
    flipped,
    stack,
    with_new_axis,
)
from tilewright.frontends.broadcasting import stretched
from tilewright.frontends.rearranging import reshaped, squeezed, tiled
from tilewright.frontends.tensorflow.node import Converter, Node
from tilewright.frontends.values import Value, apply, from_sizes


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


CONVERTERS: dict[str, Converter] = {
    "BroadcastTo": _broadcast_to,
    "Concat": _concat,
    "ConcatV2": lambda node, *values: _concat(node, values[-1], *values[:-1]),
    "ExpandDims": lambda node, x, axis: with_new_axis(x, node.integer(axis, "the axis")),
    "InvertPermutation": _invert_permutation,
    "Pack": _pack,
    "Reshape": lambda node, x, shape: reshaped(x, node.sizes(shape, open_size=True)),
    "ReverseV2": lambda node, x, axes: flipped(x, *axes_of(node.integers(axes, "the axes"), x.rank)),
    "Squeeze": lambda node, x: squeezed(x, node["squeeze_dims"]),
    "Tile": lambda node, x, multiples: tiled(x, node.sizes(multiples)),
    "Transpose": _transpose,
}
