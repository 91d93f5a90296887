"""Ops that write elements at indices."""

from collections.abc import Callable

from tilewright.dialects.graph import elementwise, updates
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import along, axis_of, broadcast_to, full, positions, where
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.values import Value, apply, require_at_most
from tilewright.tensor_type import FLOATS, NUMBERS, UNSIGNED

_COMBINE = {"none": "replace", "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


def _scatter(node: Node, x: Value, new: Value, write: Callable[[Value, Value, str], Value]) -> Value:
    reduction = node.choice("reduction", *_COMBINE, "mean")
    if reduction != "mean":
        return write(x, new, _COMBINE[reduction])
    expect(x.dtype in NUMBERS, f"a mean is not defined on {x.dtype}")
    counts = write(full(x.shape, 1, "int64"), full(new.shape, 1, "int64"), "add")
    if x.dtype in FLOATS:
        total = write(x.astype("float64"), new.astype("float64"), "add")
        return (total / counts.astype("float64")).astype(x.dtype)
    # The high and the low halves are summed apart, so that 64 bits can't overflow.
    wide = "uint64" if x.dtype in UNSIGNED else "int64"
    pairs = [
        (apply(elementwise.right_shift, v, 32), apply(elementwise.bitwise_and, v, 2**32 - 1))
        for v in (x.astype(wide), new.astype(wide))
    ]
    high, low = (write(old, update, "add") for old, update in zip(*pairs, strict=True))
    count = counts.astype(wide)
    rest = apply(elementwise.remainder, high, count) * 2**32 + low
    return (apply(elementwise.floor_divide, high, count) * 2**32 + rest / count).astype(x.dtype)


def _elements(node: Node, x: Value, indices: Value, new: Value) -> Value:
    axis = axis_of(node.integer("axis"), x.rank)
    return _scatter(
        node,
        x,
        new,
        lambda a, b, how: apply(updates.scatter_along_axis, a, b, indices, axis=axis, combine=how),
    )


def _nd(node: Node, x: Value, indices: Value, new: Value) -> Value:
    return _scatter(node, x, new, lambda a, b, how: apply(updates.scatter_nd, a, b, indices, combine=how))


def _tensor_scatter(node: Node, cache: Value, new: Value, starts: Value | None = None) -> Value:
    axis, is_circular = (
        axis_of(node.integer("axis"), cache.rank),
        node.choice("mode", "linear", "circular") != "linear",
    )
    expect(axis > 0 and new.rank == cache.rank, f"can't write {new.type} along axis {axis} of {cache.type}")
    expect(starts is None or starts.rank == 1, "write_indices must be a vector")
    room = cache.shape[axis]
    require_at_most(new.shape[axis], room, "the update is longer than the cache")
    places = along(positions(new.shape[axis]), axis, cache.rank)
    places = places if starts is None else places + along(starts, 0, cache.rank)
    # A negative place is as wrong as one past the end.
    places = (
        apply(elementwise.remainder, places, room)
        if is_circular
        else where(places < 0, places - room, places)
    )
    return apply(
        updates.scatter_along_axis, cache, new, broadcast_to(places, new.shape), axis=axis, combine="replace"
    )


CONVERTERS: dict[str, Converter] = {
    "Scatter": _elements,
    "ScatterElements": _elements,
    "ScatterND": _nd,
    "TensorScatter": _tensor_scatter,
}
