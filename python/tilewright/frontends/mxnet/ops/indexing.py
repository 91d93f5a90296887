"""Ops that pick elements by position: slices, gathers, padding and sequences. Indices may be floats."""

import itertools
from collections.abc import Sequence

from tilewright.dialects.graph import elementwise, indexing
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.slices import python_cut
from tilewright.frontends.arrays import (
    along,
    axes_of,
    axis_of,
    broadcast_to,
    chunks,
    clip,
    drop_axes,
    expect_rank,
    padded,
    per_channel,
    positions,
    sliced,
    take,
    where,
)
from tilewright.frontends.mxnet.node import Converter, Node
from tilewright.frontends.rearranging import one_hot, reversed_up_to
from tilewright.frontends.values import Value, apply, from_sizes, scalar
from tilewright.symbolic import Dim


def _slice(node: Node, x: Value) -> Value:
    starts, ends = node.bounds("begin"), node.bounds("end")
    steps = [1 if step is None else step for step in node.bounds("step", [1] * len(starts))]
    expect(len(starts) == len(ends) == len(steps) <= x.rank, f"begin, end and step don't fit {x.type}")
    return sliced(x, dict(enumerate(map(python_cut, x.shape, starts, ends, steps))))


def _slice_axis(node: Node, x: Value) -> Value:
    axis, end = axis_of(node.integer("axis"), x.rank), node.integer("end") if node.has("end") else None
    return sliced(x, {axis: python_cut(x.shape[axis], node.integer("begin"), end, 1)})


def _slice_like(node: Node, x: Value, like: Value) -> Value:
    axes = axes_of(node.integers("axes", list(range(x.rank))), x.rank)
    expect(all(axis < like.rank for axis in axes), f"can't slice {x.type} like {like.type}")
    return sliced(x, {axis: (0, like.shape[axis], 1) for axis in axes})


def _squeezed(node: Node, parts: Sequence[Value], axis: int) -> Sequence[Value]:
    return [drop_axes(part, [axis]) for part in parts] if node.flag("squeeze_axis") else parts


def _split(node: Node, x: Value) -> Sequence[Value]:
    axis, count = axis_of(node.integer("axis", 1), x.rank), node.integer("num_outputs")
    expect(0 < count < 2**16, f"can't split into {count} parts")
    return _squeezed(node, chunks(x, count, axis), axis)


def _split_at(node: Node, x: Value) -> Sequence[Value]:
    axis, count = axis_of(node.integer("axis", 1), x.rank), node.integer("sections", 0)
    edges: list[Dim] = [*node.integers("indices", []), x.shape[axis]]
    if count > 0:
        return _squeezed(node, chunks(x, count, axis), axis)
    parts = [sliced(x, {axis: (start, end - start, 1)}) for start, end in itertools.pairwise(edges)]
    return _squeezed(node, parts, axis)


def _pad(node: Node, x: Value) -> Value:
    amounts, fill = node.integers("pad_width"), scalar(node.real("constant_value", 0), "float64")
    expect(len(amounts) == 2 * x.rank, f"padding {x.type} takes {2 * x.rank} amounts")
    mode = node.choice("mode", "constant", "edge", "reflect")
    return padded(x, amounts[::2], amounts[1::2], mode, fill.astype(x.dtype))


def _within(node: Node, indices: Value, extent: Dim) -> Value:
    whole, mode = indices.astype("int64"), node.choice("mode", "clip", "wrap", "raise")
    if mode == "wrap":
        return apply(elementwise.remainder, whole, extent)
    return clip(whole, 0, extent - 1) if mode == "clip" else whole


def _take(node: Node, x: Value, indices: Value) -> Value:
    axis = axis_of(node.integer("axis", 0), x.rank)
    return take(x, _within(node, indices, x.shape[axis]), axis)


def _embedding(node: Node, indices: Value, table: Value) -> Value:
    node.ignore("dtype", "sparse_grad")
    shape = node.integer("input_dim"), node.integer("output_dim")
    expect(table.shape == shape, f"the weight must have the shape {shape}, and is {table.type}")
    return _take(node, table, indices)


def _pick(node: Node, x: Value, indices: Value) -> Value:
    expect(not node.is_none("axis"), "pick needs an axis")
    axis = axis_of(node.integer("axis", -1), x.rank)
    places = _within(node, indices, x.shape[axis]).reshape((*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    picked = apply(indexing.take_along_axis, x, places, axis=axis)
    return picked if node.flag("keepdims") else drop_axes(picked, [axis])


def _one_hot(node: Node, indices: Value) -> Value:
    numbers = node.real("on_value", 1), node.real("off_value", 0)
    on, off = (scalar(number, "float64").astype(node.dtype("float32")) for number in numbers)
    return one_hot(indices, node.integer("depth"), -1, on, off)


def _sequence(node: Node, x: Value, lengths: Value | None) -> tuple[int, Value]:
    """The axis of time, and the lengths, shaped to broadcast with `x`."""
    expect_rank(x, 2)
    axis = node.integer("axis", 0)
    expect(axis in (0, 1), f"axis must be 0 or 1, not {axis}")
    expect(node.flag("use_sequence_length") == bool(lengths), "use_sequence_length needs a second input")
    ends = (
        per_channel(lengths.astype("int64"), x, "sequence_length", 1 - axis)
        if lengths
        else from_sizes([x.shape[axis]])
    )
    return axis, ends


def _sequence_mask(node: Node, x: Value, lengths: Value | None = None) -> Value:
    axis, ends = _sequence(node, x, lengths)
    time = along(positions(x.shape[axis]), axis, x.rank)
    return where(time < ends, x, scalar(node.real("value", 0), "float64").astype(x.dtype))


def _sequence_last(node: Node, x: Value, lengths: Value | None = None) -> Value:
    axis, ends = _sequence(node, x, lengths)
    places = broadcast_to(ends - 1, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    return drop_axes(apply(indexing.take_along_axis, x, places, axis=axis), [axis])


def _sequence_reverse(node: Node, x: Value, lengths: Value | None = None) -> Value:
    return reversed_up_to(x, *_sequence(node, x, lengths))


CONVERTERS: dict[str, Converter] = {
    "Embedding": _embedding,
    "Pad": _pad,
    "SequenceLast": _sequence_last,
    "SequenceMask": _sequence_mask,
    "SequenceReverse": _sequence_reverse,
    "SliceChannel": _split,
    "_split_v2": _split_at,
    "one_hot": _one_hot,
    "pick": _pick,
    "slice": _slice,
    "slice_axis": _slice_axis,
    "slice_like": _slice_like,
    "take": _take,
}
