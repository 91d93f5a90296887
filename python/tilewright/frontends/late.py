"""Sizes and axes that only arrive at run time, as data. How many there are is still known."""

from collections.abc import Sequence

import numpy as np

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, movement, reduction, structure, updates
from tilewright.dialects.module import Module
from tilewright.dialects.weights import Array
from tilewright.frontends.arrays import clip, concatenate, full, positions, sliced, take, where
from tilewright.frontends.contents import contents
from tilewright.frontends.folding import RULES
from tilewright.frontends.values import Value, apply, from_sizes, scalar
from tilewright.symbolic import Dim
from tilewright.value_types import ShapeType

_MOVES = (
    movement.concat,
    movement.reshape,
    movement.transpose,
    movement.broadcast_to,
    movement.strided_slice,
)


def known_part(value: Value, module: Module, depth: int = 16) -> Array:
    """As `contents`, with None for each element that is not known. One late size then spoils no other."""
    if (elements := contents(value, module)) is not None:
        return elements
    call = value.call
    if call is not None and depth > 0:
        if call.op is elementwise.cast and (call.operands[0].dtype, value.dtype) == ("int32", "int64"):
            return known_part(call.operands[0], module, depth - 1)
        if call.op in _MOVES:
            parts = [known_part(operand, module, depth - 1) for operand in call.operands]
            if (found := RULES[call.op](*parts, **call.attributes)) is not None:
                return np.asarray(found, object)
    return np.full(value.type.static_shape, None, object)


def as_vector(value: Value) -> Value:
    return value.astype("int64").reshape((value.type.size,))


def entries(vector: Value, known: Sequence[Dim | None]) -> list[Value]:
    """The elements as int64 scalars, of which those that are known still fold."""
    return [
        sliced(as_vector(vector), {0: (k, 1, 1)}).reshape(()) if size is None else scalar(size, "int64")
        for k, size in enumerate(known)
    ]


def sizes_from(vector: Value) -> list[Dim]:
    """A new symbol for each element. The run fails if one is negative."""
    vector = as_vector(vector)
    sizes = tuple(structure.fresh_symbol() for _ in range(vector.type.static_shape[0]))
    if sizes:
        structure.build("tensor_to_shape", ShapeType(sizes), vector.mlir)
    return list(sizes)


def signed_sizes_from(vector: Value) -> list[Dim]:
    vector = as_vector(vector)
    parts = sizes_from(clip(concatenate([vector, -vector], 0), 0, None))
    return [above - below for above, below in zip(parts, parts[len(parts) // 2 :], strict=False)]


def spread(values: Value, axes: Value, defaults: Value) -> Value:
    """`defaults` has an entry for every axis. Those of `axes` are replaced by `values`."""
    operands = defaults, as_vector(values), as_vector(axes)
    return apply(updates.scatter_along_axis, *operands, axis=0, combine="replace")


def axis_mask(axes: Value, rank: int) -> Value:
    """For each axis, whether it is among `axes`."""
    return spread(full(axes.shape, 1, "int64"), axes, full((rank,), 0, "int64")) > 0


def sizes_without(shape: Sequence[Dim], mask: Value, count: int) -> list[Dim]:
    """The `count` sizes that the mask leaves."""
    places = where(mask, count, clip(_running_count(~mask) - 1, None, count))
    kept = spread(from_sizes(shape), places, full((count + 1,), 1, "int64"))
    return sizes_from(sliced(kept, {0: (0, count, 1)}))


def sizes_with_ones(shape: Sequence[Dim], mask: Value) -> list[Dim]:
    """A 1 wherever the mask is true, and the sizes in between."""
    return sizes_from(take(from_sizes([1, *shape]), where(mask, 0, _running_count(~mask)), 0))


def around_axis(shape: Sequence[Dim], axis: Value) -> list[Dim]:
    """How many elements lie before the axis, along it and after it."""
    rank = len(shape)
    table = [[sym.product(shape[:k]), shape[k], sym.product(shape[k + 1 :])] for k in range(rank)]
    rows = from_sizes([size for row in table for size in row])
    return sizes_from(take(rows, take(positions(rank), axis, 0) * 3 + positions(3), 0))


def _running_count(mask: Value) -> Value:
    return apply(reduction.cumsum, mask.astype("int64"), axis=0)
