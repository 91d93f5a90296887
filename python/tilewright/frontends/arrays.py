"""Array operations that take a few graph ops each, and that many converters share."""

from collections.abc import Mapping, Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, movement
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.values import Operand, Value, apply, require_equal, scalar
from tilewright.symbolic import Dim, Shape, format_shape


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


def per_channel(vector: Value, x: Value, name: str) -> Value:
    """Shape a vector so that it broadcasts along axis 1 of `x`."""
    problem = f"{name} has the shape {format_shape(vector.shape)}, but there are {x.shape[1]} channels"
    expect(vector.rank == 1, problem)
    require_equal(vector.shape[0], x.shape[1], problem)
    return along(vector, 1, x.rank)


def positions(length: Dim) -> Value:
    return apply(movement.iota, length=length)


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


def flipped(x: Value, axis: int) -> Value:
    return sliced(x, {axis: (x.shape[axis] - 1, x.shape[axis], -1)})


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
