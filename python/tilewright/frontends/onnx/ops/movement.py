"""Ops that reshape, reorder, repeat and join."""

from collections.abc import Callable

from tilewright import symbolic as sym
from tilewright.dialects.graph import movement, reduction
from tilewright.dialects.graph.declare import expect
from tilewright.frontends import late
from tilewright.frontends.arrays import (
    as_matrix,
    axes_of,
    axis_of,
    broadcast_to,
    concatenate,
    equal,
    stack,
    where,
)
from tilewright.frontends.broadcasting import common_size, stretched
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.rearranging import depth_to_space, space_to_depth, squeezed, tiled
from tilewright.frontends.values import Value, apply, require_at_most, require_equal, scalar
from tilewright.symbolic import Dim, format_shape


def _reshape(node: Node, x: Value, _: Value) -> Value:
    shape = _late_shape(node, x) if node.is_late("shape") else node.sizes("shape")
    problem = f"can't reshape {format_shape(x.shape)} to {format_shape(shape)}"
    if not node.flag("allowzero"):
        expect(0 not in shape[x.rank :], f"{problem}: a 0 copies a size that isn't there")
        shape = [x.shape[axis] if size == 0 else size for axis, size in enumerate(shape)]
    given = [size for size in shape if size != -1]
    for size in given:
        require_at_most(0, size, problem)
    if len(given) < len(shape):
        expect(len(given) == len(shape) - 1 and 0 not in given, f"{problem}: the -1 could be any size")
        rest, left_over = x.type.size // sym.product(given), x.type.size % sym.product(given)
        expect(not sym.prove_less(0, left_over), problem)
        shape[shape.index(-1)] = rest
    return x.reshape(shape)


def _late_shape(node: Node, x: Value) -> list[Dim]:
    """A 0 or a -1 that arrives at run time is replaced as the model runs."""
    entries = node.entries("shape")
    copies = [scalar(size, "int64") for size in (() if node.flag("allowzero") else x.shape)]
    sizes = [where(equal(size, 0), copy, size) for size, copy in zip(entries, copies, strict=False)]
    vector = stack([*sizes, *entries[len(sizes) :]], 0)
    others = apply(reduction.reduce_prod, where(is_free := equal(vector, -1), 1, vector), axes=[0])
    found = late.sizes_from(where(is_free, scalar(x.type.size, "int64") / others, vector))
    return [
        size if entry.elements is None else entry.elements.item()
        for entry, size in zip(entries, found, strict=True)
    ]


def _flatten(node: Node, x: Value) -> Value:
    axis = node.integer("axis")
    return as_matrix(x, axis if axis == x.rank else axis_of(axis, x.rank))


def _squeeze(node: Node, x: Value, given: Value | None = None) -> Value:
    if given and node.is_late("axes"):
        expect((rank := x.rank - len(node.entries("axes"))) >= 0, f"there are more axes than {x.type} has")
        return x.reshape(late.sizes_without(x.shape, late.axis_mask(given, x.rank), rank))
    return squeezed(x, node.integers("axes"))


def _unsqueeze(node: Node, x: Value, given: Value | None = None) -> Value:
    if given and node.is_late("axes"):
        return x.reshape(
            late.sizes_with_ones(x.shape, late.axis_mask(given, x.rank + len(node.entries("axes"))))
        )
    axes, shape = node.integers("axes"), list(x.shape)
    for axis in sorted(axes_of(axes, x.rank + len(axes))):
        shape.insert(axis, 1)
    return x.reshape(shape)


def _transpose(node: Node, x: Value) -> Value:
    return apply(movement.transpose, x, axes=node.integers("perm") or range(x.rank)[::-1])


def _expand(node: Node, x: Value, _: Value) -> Value:
    wanted = node.shape("shape")
    rank = max(x.rank, len(wanted))
    pairs = zip(_with_rank(list(x.shape), rank), _with_rank(wanted, rank), strict=True)
    shape = [common_size((size, own)) for own, size in pairs]
    for size, result in zip(reversed(wanted), reversed(shape), strict=False):
        require_equal((size - 1) * (size - result), 0, f"can't expand {format_shape(x.shape)} to {wanted}")
    return broadcast_to(stretched(x, shape), shape)


def _with_rank(shape: list[Dim], rank: int) -> list[Dim]:
    return [1] * (rank - len(shape)) + shape


def _concat(node: Node, *values: Value) -> Value:
    return concatenate(values, axis_of(node.integer("axis"), values[0].rank))


def _in_blocks(rearrange: Callable[[Value, int, bool], Value]) -> Converter:
    return lambda node, x: rearrange(x, node.integer("blocksize"), node.choice("mode", "DCR", "CRD") == "CRD")


CONVERTERS: dict[str, Converter] = {
    "Concat": _concat,
    "DepthToSpace": _in_blocks(depth_to_space),
    "Expand": _expand,
    "Flatten": _flatten,
    "Reshape": _reshape,
    "SpaceToDepth": _in_blocks(space_to_depth),
    "Squeeze": _squeeze,
    "Tile": lambda node, x, _: tiled(x, node.shape("repeats")),
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
