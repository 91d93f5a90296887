"""Ops that pick elements by position: slices, gathers and indexing with tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, indexing, reduction, updates
from tilewright.dialects.graph.slices import from_end, slice_bound
from tilewright.frontends.arrays import (
    axis_of,
    broadcast_to,
    drop_axes,
    equal,
    full,
    moved,
    size_from,
    sliced,
    stack,
    take,
    transposed,
    where,
    with_new_axis,
)
from tilewright.frontends.searching import distinct_rows, nonzero, true_positions
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import static, with_axis
from tilewright.frontends.training_marks import without_gradient
from tilewright.frontends.values import Value, apply, require_equal
from tilewright.symbolic import Dim, Shape


def bound(index: Dim | None, extent: Dim, default: Dim) -> Dim:
    """One end of a slice, within the axis."""
    return default if index is None else slice_bound(index, extent, 0, extent)


def _slice(node: Node, x: Value, dim: int, start: Dim | None, end: Dim | None, step: Dim) -> Value:
    axis, stride = axis_of(dim, x.rank), static(step, "a slice's step")
    first = bound(start, extent := x.shape[axis], 0)
    count = sym.maximum(sym.ceildiv(bound(end, extent, extent) - first, stride), 0)
    if not node.has_shape:
        return sliced(x, {axis: (first, count, stride)})
    # PyTorch's count is simpler, and later nodes rely on it. It is wrong if the slice is cut short at 0 or 1.
    size = node.shape[axis]
    require_equal(count, size, f"the slice was traced with {size} elements, but has {count}")
    if stride == 1 and bound(end, extent, extent) == extent:
        first = extent - size
    elif isinstance(start, int) and isinstance(size, int) and start >= 0 and size > 0:
        first = start
    return sliced(x, {axis: (first, size, 1 if size in (0, 1) else stride)})


def _select(node: Node, x: Value, dim: int, index: Dim) -> Value:
    axis = axis_of(dim, x.rank)
    return drop_axes(sliced(x, {axis: (from_end(index, x.shape[axis]), 1, 1)}), [axis])


def _index_select(node: Node, x: Value, dim: int, index: Value) -> Value:
    x, axis = with_axis(x, dim)
    return take(x, index, axis).reshape(node.shape)


def _gather(node: Node, x: Value, dim: int, index: Value, sparse_grad: bool) -> Value:
    if index.type.size == 0:
        return full(index.shape, 0, x.dtype)
    x, axis = with_axis(x, dim)
    return apply(indexing.take_along_axis, x, with_axis(index, 0)[0], axis=axis).reshape(index.shape)


def _nonzero_columns(x: Value) -> list[Value]:
    """For each axis, where the elements that are not 0 are."""
    found = nonzero(x)
    return [drop_axes(sliced(found, {0: (axis, 1, 1)}), [0]) for axis in range(x.rank)]


def _unique(node: Node, x: Value, _: bool, *__: bool) -> list[Value]:
    """The values in order, which of them each element is, and their counts. No two NaNs are alike."""
    flat = x.reshape([x.type.size])
    firsts, members, counts = distinct_rows(with_new_axis(flat, 1), equal_nan=False)
    return [take(flat, firsts, 0), members.reshape(x.shape), counts]


@dataclass(frozen=True)
class Picks:
    """An index of tensors. Each of `indices` addresses one of `axes`, and together they broadcast."""

    axes: list[int]
    indices: list[Value]
    rank: int

    @property
    def shape(self) -> Shape:
        return elementwise.broadcast_shapes(*(index.shape for index in self.indices))

    @property
    def addressed_first(self) -> list[int]:
        return [*self.axes, *(axis for axis in range(self.rank) if axis not in self.axes)]

    @property
    def are_adjacent(self) -> bool:
        return self.axes[-1] - self.axes[0] < len(self.axes)

    @property
    def result_order(self) -> list[int]:
        """The picks' axes go where the addressed ones were if those are adjacent, and else stay first."""
        count, place = len(self.shape), self.axes[0] if self.are_adjacent else 0
        rest = range(count, count + self.rank - len(self.axes))
        return [*rest[:place], *range(count), *rest[place:]]

    def rows(self) -> Value:
        return stack([broadcast_to(index.astype("int64"), self.shape) for index in self.indices], -1)


def picks_of(x: Value, entries: Sequence[Value | None]) -> Picks:
    """A mask stands for the positions at which it is true."""
    columns: list[Value | None] = []
    for entry in entries:
        columns += (
            _nonzero_columns(entry) if entry is not None and entry.dtype in ("bool", "uint8") else [entry]
        )
    axes = [axis for axis, column in enumerate(columns) if column is not None]
    return Picks(axes, [column for column in columns if column is not None], x.rank)


def _index(node: Node, x: Value, entries: Sequence[Value | None]) -> Value:
    picks = picks_of(x, entries)
    if len(picks.axes) == 1:
        return take(x, picks.indices[0], picks.axes[0])
    if _is_grid(picks):
        for axis, index in zip(picks.axes, picks.indices, strict=True):
            x = take(x, index.reshape([index.type.size]), axis)
        return x
    found = apply(indexing.gather_nd, transposed(x, picks.addressed_first), picks.rows(), batch_dims=0)
    return transposed(found, picks.result_order)


def _is_grid(picks: Picks) -> bool:
    """Whether each index varies along its own axis alone, so that the axes can be taken one at a time."""
    count = len(picks.axes)
    if not picks.are_adjacent or len(picks.shape) != count or 0 in picks.shape:
        return False
    shapes = [(1,) * (count - index.rank) + index.shape for index in picks.indices]
    return all(size == 1 for k, shape in enumerate(shapes) for size in (*shape[:k], *shape[k + 1 :]))


def _masked_select(node: Node, x: Value, mask: Value) -> Value:
    shape = elementwise.broadcast_shapes(x.shape, mask.shape)
    x, mask = (broadcast_to(each, shape).reshape([sym.product(shape)]) for each in (x, mask))
    return take(x, true_positions(mask), 0)


def _repeated_positions(node: Node, counts: Value, output_size: Dim | None) -> Value:
    """Each position, as many times as its count says."""
    counts = counts.astype("int64")
    ends, total = (
        apply(reduction.cumsum, counts, axis=0),
        size_from(apply(reduction.reduce_sum, counts, axes=[0])),
    )
    ones = full(ends.shape, 1, "int64")
    passed = apply(
        updates.scatter_along_axis, full([total + 1], 0, "int64"), ones, ends, axis=0, combine="add"
    )
    return sliced(apply(reduction.cumsum, passed, axis=0), {0: (0, total, 1)})


def _embedding(node: Node, table: Value, indices: Value, padding: int, *_: Any) -> Value:
    rows = take(table, indices, 0)
    if not isinstance(padding, int) or padding < 0:
        return rows
    return where(equal(indices, padding).reshape((*indices.shape, 1)), without_gradient(rows), rows)


CONVERTERS: dict[str, Converter] = {
    "slice.Tensor": _slice,
    "select.int": _select,
    "index_select": _index_select,
    "gather": _gather,
    "embedding": _embedding,
    "index.Tensor": _index,
    "_unsafe_index.Tensor": _index,
    "masked_select": _masked_select,
    "repeat_interleave.Tensor": _repeated_positions,
    "nonzero": lambda node, x: moved(nonzero(x), 0, 1),
    "_unique2": _unique,
    "narrow_copy": lambda node, x, dim, start, size: sliced(
        x, {axis_of(dim, x.rank): (from_end(start, x.shape[dim]), size, 1)}
    ),
}
