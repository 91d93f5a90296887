"""Picking elements by their values. Data decides how many most of these give."""

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, indexing, movement, reduction, sorting, updates
from tilewright.frontends import control
from tilewright.frontends.arrays import (
    concatenate,
    drop_axes,
    equal,
    flipped,
    positions,
    size_from,
    sliced,
    stack,
    take,
)
from tilewright.frontends.containers import Held, tensors
from tilewright.frontends.values import Value, apply, from_sizes, require_at_most, scalar
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS


def argsort(x: Value, axis: int, descending: bool = False) -> Value:
    """Equal elements keep their order, and NaN is the largest."""
    if not descending:
        return apply(sorting.argsort, x, axis=axis)
    return scalar(x.shape[axis] - 1, "int64") - flipped(argsort(flipped(x, axis), axis), axis)


def top_k(x: Value, count: Dim, axis: int, largest: bool = True) -> tuple[Value, Value]:
    """The values in order, and their positions."""
    require_at_most(count, x.shape[axis], f"can't take {count} elements from an axis of size {x.shape[axis]}")
    if isinstance(count, int) and count > 0:
        order = apply(sorting.top_positions, x, axis=axis, count=count, largest=int(largest))
    else:
        order = sliced(argsort(x, axis, largest), {axis: (0, count, 1)})
    return apply(indexing.take_along_axis, x, order, axis=axis), order


def true_positions(mask: Value) -> Value:
    """In the flattened mask."""
    length = mask.type.size
    found = apply(sorting.true_positions, mask.astype("bool").reshape((length,)))
    return sliced(found, {0: (0, size_from(sliced(found, {0: (length, 1, 1)})), 1)})


def nonzero(x: Value) -> Value:
    """int64 of (rank, count)."""
    flat = true_positions(x)
    if x.rank == 0:
        return apply(movement.broadcast_to, flat, shape=(0, *flat.shape))
    rows = [flat / sym.product(x.shape[axis + 1 :]) for axis in range(x.rank)]
    return stack([apply(elementwise.fmod, row, size) for row, size in zip(rows, x.shape, strict=True)], 0)


def _row_order(rows: Value) -> Value:
    """Lexicographic, by one stable sort for each column from the last on."""
    count, width = rows.shape
    if width == 1:
        return argsort(rows.reshape((count,)), 0)

    def step(turn: Value, state: list[Held]) -> list[Value]:
        (order,) = tensors(state)
        column = take(rows, scalar(width - 1, "int64") - turn, 1)
        return [take(order, argsort(take(column, order, 0), 0), 0)]

    return tensors(control.loop(step, [positions(count)], width))[0]


def distinct_rows(
    rows: Value, keeps_order: bool = False, equal_nan: bool = True
) -> tuple[Value, Value, Value]:
    """Where each distinct row of a matrix first is, which of them each row is, and how many each has.

    They are in ascending order, or with `keeps_order` as they first occur. `equal_nan` makes NaNs alike.
    """
    count, order = rows.shape[0], _row_order(rows)
    ordered = take(rows, order, 0)
    previous = apply(movement.pad, ordered, 0, before=[1, 0], after=[-1, 0])
    same = equal(ordered, previous)
    if equal_nan and rows.dtype in FLOATS:
        same = same | (apply(elementwise.isnan, ordered) & apply(elementwise.isnan, previous))
    is_new = ~drop_axes(apply(reduction.reduce_min, same, axes=[1]), [1]) | equal(positions(count), 0)
    starts, groups = true_positions(is_new), apply(reduction.cumsum, is_new.astype("int64"), axis=0) - 1
    ends = sliced(concatenate([starts, from_sizes([count])], 0), {0: (1, starts.shape[0], 1)})
    firsts, sizes = take(order, starts, 0), ends - starts
    members = apply(updates.scatter_along_axis, order, groups, order, axis=0, combine="replace")
    if not keeps_order:
        return firsts, members, sizes
    ranking = argsort(firsts, 0)
    return take(firsts, ranking, 0), take(argsort(ranking, 0), members, 0), take(sizes, ranking, 0)
