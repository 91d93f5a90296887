"""Gathers and scatters."""

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, indexing, updates
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    axis_of,
    broadcast_to,
    expect_rank,
    full,
    per_channel,
    positions,
    sliced,
    take,
    where,
    with_new_axis,
)
from tilewright.frontends.rearranging import reversed_up_to
from tilewright.frontends.tensorflow.node import Converter, Node
from tilewright.frontends.values import Value, apply, require_equal


def _as_indices(x: Value) -> Value:
    return x if x.dtype in indexing.INDEX_DTYPES else x.astype("int64")


def gathered(x: Value, indices: Value, axis: int, batch_dims: int) -> Value:
    """The first `batch_dims` axes of both are the same ones."""
    axis, shared = axis_of(axis, x.rank), batch_dims + indices.rank * (batch_dims < 0)
    if shared == 0:
        return take(x, _as_indices(indices), axis)
    problem = f"{x.type} and indices of {indices.type} can't share {batch_dims} axes before axis {axis}"
    expect(0 < shared <= min(axis, indices.rank), problem)
    for own, other in zip(x.shape[:shared], indices.shape, strict=False):
        require_equal(own, other, problem)
    picks = indices.shape[shared:]
    rows = _as_indices(indices).reshape((*indices.shape[:shared], *[1] * (axis - shared), *picks, 1))
    return apply(indexing.gather_nd, x, broadcast_to(rows, (*x.shape[:axis], *picks, 1)), batch_dims=axis)


def _gather(node: Node, x: Value, indices: Value, axis: Value | None = None) -> Value:
    node.ignore("validate_indices")
    return gathered(x, indices, node.integer(axis, "the axis") if axis else 0, node.get("batch_dims", 0))


def gather_nd(node: Node, x: Value, indices: Value) -> Value:
    return apply(indexing.gather_nd, x, _as_indices(indices), batch_dims=0)


def _scatter(combine: str) -> Converter:
    return lambda node, x, at, new: apply(updates.scatter_nd, x, new, _as_indices(at), combine=combine)


def _scatter_into_zeros(node: Node, indices: Value, new: Value, shape: Value) -> Value:
    zeros = full(node.sizes(shape), 0, new.dtype)
    combine = "maximum" if new.dtype == "bool" else "add"
    return apply(updates.scatter_nd, zeros, new, _as_indices(indices), combine=combine)


def _segment_sum(node: Node, x: Value, segments: Value, count: Value) -> Value:
    """A negative segment is left out: it goes to a row past the end."""
    length, segments = node.size(count), segments.astype("int64")
    zeros = full((length + 1, *x.shape[segments.rank :]), 0, x.dtype)
    places = where(segments < 0, length, where(segments < length, segments, segments + 1))
    sums = apply(updates.scatter_nd, zeros, x, with_new_axis(places, -1), combine="add")
    return sliced(sums, {0: (0, length, 1)})


def _reverse_sequence(node: Node, x: Value, lengths: Value) -> Value:
    expect_rank(x, 2)
    axis, batch = axis_of(node["seq_dim"], x.rank), axis_of(node["batch_dim"], x.rank)
    return reversed_up_to(x, axis, per_channel(lengths.astype("int64"), x, "seq_lengths", batch))


def _roll(node: Node, x: Value, shifts: Value, axes: Value) -> Value:
    amounts, every = node.entries(shifts), node.integers(axes, "the axes")
    expect(len(amounts) == len(every), "shift and axis differ in length")
    for amount, axis in zip(amounts, every, strict=True):
        extent = x.shape[axis_of(axis, x.rank)]
        moved = positions(extent) - (amount.astype("int64") if isinstance(amount, Value) else amount)
        x = take(x, apply(elementwise.remainder, moved, sym.maximum(extent, 1)), axis_of(axis, x.rank))
    return x


CONVERTERS: dict[str, Converter] = {
    "Gather": _gather,
    "GatherNd": gather_nd,
    "GatherV2": _gather,
    "ReverseSequence": _reverse_sequence,
    "Roll": _roll,
    "ScatterNd": _scatter_into_zeros,
    "TensorScatterAdd": _scatter("add"),
    "TensorScatterMax": _scatter("maximum"),
    "TensorScatterMin": _scatter("minimum"),
    "TensorScatterSub": lambda node, x, at, new: _scatter("add")(node, x, at, -new),
    "TensorScatterUpdate": _scatter("replace"),
    "UnsortedSegmentSum": _segment_sum,
}
