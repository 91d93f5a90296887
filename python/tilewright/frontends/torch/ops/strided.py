"""Views that are given by strides: windows, diagonals, and any strides over a tensor's memory."""

from collections.abc import Sequence

import torch
from torch import fx

from tilewright.dialects.graph import updates
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import along, axis_of, moved, positions, take, transposed, with_new_axis
from tilewright.frontends.torch.node import Converter, Node, example_of
from tilewright.frontends.torch.operands import as_value, with_axis
from tilewright.frontends.torch.survey import viewed_node
from tilewright.frontends.torch.tensors import inverse, memory_order
from tilewright.frontends.values import Value, apply, require_equal, scalar
from tilewright.symbolic import Dim


def _places(sizes: Sequence[Dim], strides: Sequence[Dim], offset: Dim) -> Value:
    places = scalar(offset, "int64")
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        places = places + along(positions(size) * stride, axis, len(sizes))
    return places


def _memory(node: Node, x: Value, example: torch.Tensor) -> Value:
    """The elements in the order that PyTorch would store them in."""
    order = memory_order(example)
    expected: Dim = 1
    problem = "strides can't address a tensor that has gaps or repeats in memory: call .contiguous() first"
    expect(node.symbols.knows(*example.stride()), problem)
    for axis in reversed(order):
        if x.shape[axis] != 1 and x.type.size != 0:
            require_equal(node.symbols.size(example.stride(axis)), expected, problem)
        expected = expected * x.shape[axis]
    return transposed(x, order).reshape([x.type.size])


def _as_strided(
    node: Node, _: Value, sizes: Sequence[Dim], strides: Sequence[Dim], offset: Dim | None
) -> Value:
    # The strides address the memory behind the operand, which may be a view of a larger tensor.
    owner: fx.Node = node.fx.args[0]
    while (source := viewed_node(owner)) is not None:
        owner = source
    start = node.symbols.size(node.example.storage_offset() - example_of(owner).storage_offset())
    return take(_memory(node, node.find(owner), example_of(owner)), _places(sizes, strides, start), 0)


def _as_strided_scatter(
    node: Node, x: Value, source: Value, sizes: Sequence[Dim], strides: Sequence[Dim], offset: Dim | None
) -> Value:
    example = example_of(node.fx.args[0])
    start = 0 if offset is None else offset - node.symbols.size(example.storage_offset())
    places, order = with_new_axis(_places(sizes, strides, start), -1), memory_order(example)
    flat = apply(
        updates.scatter_nd, _memory(node, x, example), as_value(source, x.dtype), places, combine="replace"
    )
    return transposed(flat.reshape([x.shape[axis] for axis in order]), inverse(order))


def _unfold(node: Node, x: Value, dim: int, size: int, step: int) -> Value:
    whole, axis = with_axis(x, dim)
    count = node.shape[axis] if x.rank else 1
    return moved(take(whole, _places([count, size], [step, 1], 0), axis), axis + 1, -1).reshape(node.shape)


def _plane_last(x: Value, dims: Sequence[int]) -> tuple[Value, list[int]]:
    """Two axes, moved to the end and merged, and the order that moves them."""
    plane = [axis_of(dim, x.rank) for dim in dims]
    x = transposed(x, order := [*(axis for axis in range(x.rank) if axis not in plane), *plane])
    return x.reshape((*x.shape[:-2], x.shape[-2] * x.shape[-1])), order


def _diagonal_places(length: Dim, width: Dim, offset: int) -> Value:
    return _places([length], [width + 1], offset if offset >= 0 else -offset * width)


def _diagonal(node: Node, x: Value, offset: int, *dims: int) -> Value:
    flat, order = _plane_last(x, dims)
    return take(flat, _diagonal_places(node.shape[-1], x.shape[order[-1]], offset), flat.rank - 1)


def _diagonal_scatter(node: Node, x: Value, source: Value, offset: int, *dims: int) -> Value:
    flat, order = _plane_last(x, dims)
    places = with_new_axis(_diagonal_places(source.shape[-1], x.shape[order[-1]], offset), 1)
    operands = moved(flat, -1, 0), moved(as_value(source, x.dtype), -1, 0), places
    flat = moved(apply(updates.scatter_nd, *operands, combine="replace"), 0, -1)
    return transposed(flat.reshape([x.shape[axis] for axis in order]), inverse(order))


CONVERTERS: dict[str, Converter] = {
    "as_strided": _as_strided,
    "as_strided_scatter": _as_strided_scatter,
    "unfold": _unfold,
    "diagonal": _diagonal,
    "diagonal_scatter": _diagonal_scatter,
}
