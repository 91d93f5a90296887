"""Array operations that take a few graph ops each, and that many converters share."""

import itertools
from collections.abc import Mapping, Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, indexing, movement, structure
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.values import Operand, Value, apply, require_at_most, require_equal, scalar
from tilewright.symbolic import Dim, Shape, format_shape
from tilewright.tensor_type import FLOATS, accumulator


def axis_of(axis: int, rank: int) -> int:
    expect(-rank <= axis < rank, f"the axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def axes_of(axes: Sequence[int], rank: int) -> list[int]:
    found = [axis_of(axis, rank) for axis in axes]
    expect(len(set(found)) == len(found), f"the axes {list(axes)} name one axis twice")
    return found


def expect_rank(x: Value, least: int) -> None:
    expect(x.rank >= least, f"expected a tensor of rank {least} or more, not {format_shape(x.shape)}")


def expect_broadcasts_to(x: Value, shape: Shape) -> None:
    movement.broadcast_to.infer([x.type], {"shape": shape})


def item(x: Value, name: str) -> Value:
    """A tensor of one element, as a scalar."""
    expect(x.type.size == 1, f"{name} must be one number, not a tensor of shape {format_shape(x.shape)}")
    return x.reshape(())


def broadcast_to(x: Value, shape: Sequence[Dim]) -> Value:
    return x if x.shape == tuple(shape) else apply(movement.broadcast_to, x, shape=shape)


def full(shape: Sequence[Dim], number: float, dtype: str) -> Value:
    return broadcast_to(scalar(number, dtype), shape)


def along(vector: Value, axis: int, rank: int) -> Value:
    """Shape a vector so that it broadcasts along one axis of a tensor of this rank."""
    return vector.reshape((*vector.shape, *[1] * (rank - axis - 1)))


def per_channel(vector: Value, x: Value, name: str, axis: int = 1) -> Value:
    """A vector with an entry for each place along an axis of `x`, shaped to broadcast with it."""
    problem = (
        f"{name} has the shape {format_shape(vector.shape)}, but axis {axis} has the size {x.shape[axis]}"
    )
    expect(vector.rank == 1, problem)
    require_equal(vector.shape[0], x.shape[axis], problem)
    return along(vector, axis, x.rank)


def positions(length: Dim) -> Value:
    return apply(movement.iota, length=length)


def diagonals(rows: Dim, columns: Dim) -> Value:
    """For each place of a matrix, how far it is above the main diagonal."""
    return positions(columns) - along(positions(rows), 0, 2)


def as_wide_float(x: Value) -> Value:
    """In a type that sums and roots can be taken in: half precision is float32, and an integer float64."""
    return x.astype(accumulator(x.dtype) if x.dtype in FLOATS else "float64")


def drop_axes(x: Value, axes: Sequence[int]) -> Value:
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in axes])


def as_matrix(x: Value, axis: int) -> Value:
    """The axes before `axis` become rows, and the rest columns."""
    return x.reshape((sym.product(x.shape[:axis]), sym.product(x.shape[axis:])))


def sliced(x: Value, cuts: Mapping[int, tuple[Dim, Dim, int]]) -> Value:
    """`cuts` has a start, a size and a step for some axes. The others stay whole."""
    rows = [cuts.get(axis, (0, size, 1)) for axis, size in enumerate(x.shape)]
    starts, sizes, steps = ([row[column] for row in rows] for column in range(3))
    return apply(movement.strided_slice, x, starts=starts, sizes=sizes, steps=steps)


def flipped(x: Value, *axes: int) -> Value:
    for axis in axes:
        x = sliced(x, {axis: (x.shape[axis] - 1, x.shape[axis], -1)})
    return x


def concatenate(values: Sequence[Value], axis: int) -> Value:
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    left, right = concatenate(values[:half], axis), concatenate(values[half:], axis)
    return apply(movement.concat, left, right, axis=axis)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    return apply(elementwise.where, condition, a, b)


def clip(x: Value, low: Operand | None, high: Operand | None) -> Value:
    x = x if low is None else apply(elementwise.maximum, x, low)
    return x if high is None else apply(elementwise.minimum, x, high)


def equal(a: Operand, b: Operand) -> Value:
    return apply(elementwise.equal, a, b)


def transposed(x: Value, axes: Sequence[int]) -> Value:
    return x if list(axes) == list(range(x.rank)) else apply(movement.transpose, x, axes=axes)


def moved(x: Value, source: int, target: int) -> Value:
    """One axis goes to another place, and the others keep their order."""
    axes = list(range(x.rank))
    axes.insert(axis_of(target, x.rank), axes.pop(source))
    return transposed(x, axes)


def with_new_axis(x: Value, axis: int) -> Value:
    axis = axis_of(axis, x.rank + 1)
    return x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))


def stack(values: Sequence[Value], axis: int) -> Value:
    return concatenate([with_new_axis(x, axis) for x in values], axis_of(axis, values[0].rank + 1))


def chunks(x: Value, count: int, axis: int) -> list[Value]:
    """Equal parts."""
    axis = axis_of(axis, x.rank)
    size = x.shape[axis] // count
    require_equal(size * count, x.shape[axis], f"can't split axis {axis} of {x.type} into {count} parts")
    return [sliced(x, {axis: (part * size, size, 1)}) for part in range(count)]


def parts(x: Value, axis: int, sizes: Sequence[Dim]) -> list[Value]:
    *starts, total = itertools.accumulate([0, *sizes])
    problem = f"can't split an axis of size {x.shape[axis]} into parts of sizes {list(sizes)}"
    require_equal(total, x.shape[axis], problem)
    return [sliced(x, {axis: (start, size, 1)}) for start, size in zip(starts, sizes, strict=True)]


def take(x: Value, indices: Value, axis: int) -> Value:
    return apply(indexing.take, x, indices, axis=axis)


def size_from(count: Value) -> Dim:
    """An integer tensor of one element, as a size. The run fails if it is negative."""
    count = item(count, "a size").astype("int64")
    if count.elements is None:
        return structure.read_size(count.mlir)
    size: Dim = count.elements.item()
    require_at_most(0, size, f"{size} can't be a size")
    return size


def padded(x: Value, before: Sequence[Dim], after: Sequence[Dim], mode: str, fill: Operand = 0) -> Value:
    """`mode` is "constant", "edge", "reflect", "symmetric" or "wrap", as in numpy. Negative amounts crop."""
    if mode == "constant":
        return apply(movement.pad, x, fill, before=before, after=after)
    for axis, amounts in enumerate(zip(before, after, strict=True)):
        if amounts != (0, 0):
            x = _pad_from_inside(x, axis, *amounts, mode)
    return x


def _pad_from_inside(x: Value, axis: int, before: Dim, after: Dim, mode: str) -> Value:
    # Negative pads crop first, so what they remove is not repeated either.
    start = sym.maximum(-before, 0)
    extent = x.shape[axis] - start - sym.maximum(-after, 0)
    before, after = sym.maximum(before, 0), sym.maximum(after, 0)
    require_at_most(sym.minimum(before + after, 1), extent, f'can\'t pad an empty axis in the mode "{mode}"')
    return take(x, index_inside(positions(before + extent + after) - before, extent, mode) + start, axis)


def index_inside(index: Value, extent: Dim, mode: str) -> Value:
    """Which element of an axis a mode of `padded` puts at any index."""
    if mode == "edge":
        return clip(index, 0, extent - 1)
    if mode == "wrap":
        return apply(elementwise.remainder, index, extent)
    repeats = int(mode == "symmetric")
    period = sym.maximum(2 * (extent - 1 + repeats), 1)
    phase = apply(elementwise.remainder, index, period)
    return apply(elementwise.minimum, phase, scalar(period - repeats, "int64") - phase)
