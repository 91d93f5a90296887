"""Ops that reshape, reorder, repeat, join and make tensors."""

import math
from collections.abc import Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph import movement
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    as_matrix,
    axes_of,
    axis_of,
    broadcast_to,
    concatenate,
    expect_rank,
    flipped,
    positions,
    stack,
    with_new_axis,
)
from tilewright.frontends.broadcasting import stretched
from tilewright.frontends.mxnet.node import Converter, Node
from tilewright.frontends.rearranging import (
    depth_to_space,
    reshaped,
    space_to_depth,
    squeezed,
    swapped,
    tiled,
)
from tilewright.frontends.values import Value, apply, from_sizes, scalar
from tilewright.symbolic import Dim, format_shape


def _reshape(node: Node, x: Value) -> Value:
    node.ignore("keep_highest")
    codes, order = node.integers("shape"), -1 if node.flag("reverse") else 1
    return reshaped(x, _decoded_shape(codes[::order], x.shape[::order])[::order])


def _decoded_shape(codes: Sequence[int], shape: Sequence[Dim]) -> list[Dim]:
    """0 copies a size, -2 all the rest, -3 merges two, and -4 splits one into the next two codes."""
    problem = f"can't reshape {format_shape(shape)} by {tuple(codes)}"
    rest, pending = list(shape), list(codes)
    result: list[Dim] = []
    while pending:
        code = pending.pop(0)
        count = {-2: len(rest), -3: 2}.get(code, 1)
        sizes, rest = rest[:count], rest[count:]
        expect(code >= -4 and (len(sizes) == count or code > 0 or code == -1), problem)
        if code == -4:
            parts, pending = pending[:2], pending[2:]
            expect(len(parts) == 2 and all(n > 0 or n == -1 for n in parts) and max(parts) > 0, problem)
            result += [sizes[0] // max(parts) if size == -1 else size for size in parts]
        else:
            result += [sym.product(sizes)] if code == -3 else sizes if code in (0, -2) else [code]
    return result


def _flatten(node: Node, x: Value) -> Value:
    expect_rank(x, 1)
    return as_matrix(x, 1)


def _transpose(node: Node, x: Value) -> Value:
    return apply(
        movement.transpose, x, axes=axes_of(node.integers("axes", list(range(x.rank))[::-1]), x.rank)
    )


def _tile(node: Node, x: Value) -> Value:
    repeats = node.integers("reps")
    x = x.reshape([*[1] * (len(repeats) - x.rank), *x.shape])
    return tiled(x, [*[1] * (x.rank - len(repeats)), *repeats])


def repeated(x: Value, count: Dim, axis: int) -> Value:
    """Each element, `count` times in a row."""
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = broadcast_to(with_new_axis(x, axis + 1), (*before, size, count, *after))
    return copies.reshape((*before, size * count, *after))


def _repeat(node: Node, x: Value) -> Value:
    x = x if node.has("axis") else x.reshape([x.type.size])
    return repeated(x, node.integer("repeats"), axis_of(node.integer("axis", 0), x.rank))


def _broadcast_axes(x: Value, axes: Sequence[int], sizes: Sequence[Dim]) -> Value:
    expect(len(axes) == len(sizes), f"can't broadcast the axes {list(axes)} to {format_shape(sizes)}")
    wanted = dict(zip(axes_of(axes, x.rank), sizes, strict=True))
    shape = tuple(wanted.get(axis, size) for axis, size in enumerate(x.shape))
    return broadcast_to(stretched(x, shape), shape)


def _broadcast_to(node: Node, x: Value) -> Value:
    shape = node.integers("shape")
    expect(len(shape) == x.rank, f"can't broadcast {x.type} to {format_shape(shape)}")
    return _broadcast_axes(x, range(x.rank), [size or own for size, own in zip(shape, x.shape, strict=True)])


def _broadcast_like(node: Node, x: Value, like: Value) -> Value:
    theirs = axes_of(node.integers("rhs_axes", list(range(like.rank))), like.rank)
    return _broadcast_axes(
        x, node.integers("lhs_axes", list(range(x.rank))), [like.shape[axis] for axis in theirs]
    )


def _counted(node: Node, start: float, length: Dim, dtype: str) -> Value:
    repeat = node.integer("repeat", 1)
    expect(repeat > 0, "repeat must be positive")
    steps = (positions(length) / repeat).astype("float64")
    return (steps * node.real("step", 1) + start).astype(dtype)


def _arange(node: Node) -> Value:
    expect(not node.flag("infer_range"), "infer_range is not supported")
    # With no stop, the one number is the stop.
    start, step = node.real("start", 0) if node.has("stop") else 0, node.real("step", 1)
    span = node.real("stop" if node.has("stop") else "start") - start
    expect(step != 0 and math.isfinite(span / step), f"can't cover {span} in steps of {step}")
    length = max(math.ceil(span / step), 0) * node.integer("repeat", 1)
    return _counted(node, start, length, node.dtype("float32"))


def _arange_like(node: Node, x: Value) -> Value:
    start = node.real("start", 0)
    if node.has("axis"):
        return _counted(node, start, x.shape[axis_of(node.integer("axis"), x.rank)], x.dtype)
    return _counted(node, start, x.type.size, x.dtype).reshape(x.shape)


def _filled(node: Node) -> Value:
    shape, number = (
        node.integers("shape"),
        node.real("value") if node.op == "_full" else int(node.op == "_ones"),
    )
    expect(0 not in shape, "a size of 0 leaves it to MXNet to infer, which is not supported")
    return broadcast_to(scalar(number, "float64").astype(node.dtype("float32")), shape)


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(["_full", "_ones", "_zeros"], _filled),
    "Concat": lambda node, x, *rest: concatenate([x, *rest], axis_of(node.integer("dim", 1), x.rank)),
    "Flatten": _flatten,
    "Reshape": _reshape,
    "SwapAxis": lambda node, x: swapped(x, node.integer("dim1", 0), node.integer("dim2", 0)),
    "_arange": _arange,
    "_contrib_arange_like": _arange_like,
    "broadcast_axis": lambda node, x: _broadcast_axes(
        x, node.integers("axis", []), node.integers("size", [])
    ),
    "broadcast_like": _broadcast_like,
    "broadcast_to": _broadcast_to,
    "depth_to_space": lambda node, x: depth_to_space(x, node.integer("block_size")),
    "expand_dims": lambda node, x: with_new_axis(x, node.integer("axis")),
    "repeat": _repeat,
    "reshape_like": lambda node, x, like: x.reshape(like.shape),
    "reverse": lambda node, x: flipped(x, *axes_of(node.integers("axis"), x.rank)),
    "shape_array": lambda node, x: from_sizes(x.shape),
    "size_array": lambda node, x: from_sizes([x.type.size]),
    "space_to_depth": lambda node, x: space_to_depth(x, node.integer("block_size")),
    "squeeze": lambda node, x: squeezed(x, node.integers("axis", [])),
    "stack": lambda node, x, *rest: stack([x, *rest], node.integer("axis", 0)),
    "tile": _tile,
    "transpose": _transpose,
}
