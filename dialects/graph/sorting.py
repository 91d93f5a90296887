"""Ops that order and pick out elements by their values. They are explicit loops."""

from collections.abc import Callable
from functools import partial

from tilewright.dialects.attributes import Int
from tilewright.dialects.graph.adjoints import Gradients, Term, emit, gradient_of, zeros
from tilewright.dialects.graph.declare import Kind, declare, expect, expect_axes, require_at_most
from tilewright.dialects.graph.movement import with_axis
from tilewright.dialects.graph.updates import scatter_along_axis
from tilewright.dialects.loop.explicit import Destination, Explicit, for_each, serial, when
from tilewright.dialects.loop.scalar import Scalar, apply, as_index, select
from tilewright.dialects.loop.tensors import Index, Tensor, compute
from tilewright.limits import MAX_BYTES
from tilewright.symbolic import Dim
from tilewright.tensor_type import TensorType

# The index of a place in one row.
_At = Callable[[Index], list[Index]]


def _precedes(a: Scalar, b: Scalar) -> Scalar:
    """NaN goes last."""
    return (a < b) | ((a == a) & (b != b))


def _merge_sort(work: Destination, at: _At, x: Tensor, length: Dim) -> None:
    """Leave the stable order of one row of `x` at the start of that row of `work`.

    A row of `work` is two lists of positions, which take turns as the source of a pass, and then three
    cells for variables, since the loops of a block carry no values.
    """
    passes, width, cursor = (at(2 * length + cell) for cell in range(3))
    work[passes], work[width] = 0, 1
    for _ in serial(MAX_BYTES.bit_length(), name="bit"):
        with when(work[width] < length):
            work[passes], work[width] = work[passes] + 1, work[width] * 2
    for k in serial(length, name="k"):
        work[at(k)] = work[at(length + k)] = k
    work[width] = 1
    count = work[passes]
    for done in serial(count, name="pass"):
        source, run = ((count - done) & 1) * length, work[width]
        for pair in serial(apply("div", 2 * run + length - 1, 2 * run), name="pair"):
            start = pair * 2 * run
            middle, end = apply("min", start + run, length), apply("min", start + 2 * run, length)
            work[cursor] = start
            for k in serial(start, end, name="merged"):
                left = work[cursor]
                right = middle + k - left
                a, b = (work[at(source + apply("min", side, end - 1))] for side in (left, right))
                take_right = (left >= middle) | ((right < end) & _precedes(x[at(b)], x[at(a)]))
                work[at(length - source + k)] = select(take_right, b, a)
                work[cursor] = select(take_right, left, left + 1)
        work[width] = 2 * run


def _row_by_row(
    x: Tensor, axis: int, room: Dim, arrange: Callable[[Destination, _At, Tensor, Dim], None], name: str
) -> Tensor:
    """What `arrange` makes of each row along the axis, in so much room."""

    def fill(work: Destination) -> None:
        for_each(
            (*x.shape[:axis], *x.shape[axis + 1 :]),
            lambda row: arrange(work, lambda k: [*row[:axis], k, *row[axis:]], x, x.shape[axis]),
        )

    return Explicit(TensorType(with_axis(x.shape, axis, room), "int64"), fill, name)


def _order(x: Tensor, axis: int) -> Tensor:
    """`argsort`, followed along the axis by working space."""
    expect_axes(x, axis)
    return _row_by_row(x, axis, 2 * x.shape[axis] + 3, _merge_sort, "merge")


@declare(Kind.ANCHOR)
def argsort(x: Tensor, *, axis: Int) -> Tensor:
    """The positions in ascending order of their values, as int64. Equal values keep their order."""
    order = _order(x, axis)
    return compute(x.shape, lambda *i: order[i], "argsort")


@declare(Kind.ANCHOR, widens=False)
def sort(x: Tensor, *, axis: Int) -> Tensor:
    """Ascending, with NaN last."""
    order = _order(x, axis)
    return compute(x.shape, lambda *i: x[with_axis(i, axis, as_index(order[i], x.shape[axis]))], "sort")


@gradient_of(sort)
def _sort_gradient(g: Term, _: Term, x: Term, *, axis: int) -> Gradients:
    order = emit(argsort, x, axis=axis)
    return [emit(scatter_along_axis, zeros(x.type), g, order, axis=axis, combine="add")]


def _keep_best(work: Destination, at: _At, x: Tensor, length: Dim, count: int, largest: int) -> None:
    """Leave the positions of the best of one row of `x` in that row of `work`, best first.

    They are kept in a heap whose root is the worst. The cell after it is a variable.
    """
    root, cursor = at(0), at(count)

    def beats(a: Scalar, b: Scalar) -> Scalar:
        return _precedes(*(x[at(k)] for k in ((b, a) if largest else (a, b))))

    def is_worse(a: Scalar, b: Scalar) -> Scalar:
        return beats(b, a) | (~beats(a, b) & (a > b))

    def sink(position: Scalar, start: Scalar | int, size: Scalar | int) -> None:
        """Put a position in the place of `start`, or as far below it as it belongs."""
        work[cursor] = start
        for _ in serial(count.bit_length() - 1, name="level"):
            hole = work[cursor]
            with when((left := 2 * hole + 1) < size):
                right = apply("min", left + 1, size - 1)
                child = select(is_worse(work[at(right)], work[at(left)]), right, left)
                with when(is_worse(risen := work[at(child)], position)):
                    work[at(hole)], work[cursor] = risen, child
        work[at(work[cursor])] = position

    for k in serial(count, name="k"):
        sink(count - 1 - k, count - 1 - k, count)
    for new in serial(count, length, name="new"):
        with when(beats(new, work[root])):
            sink(new, 0, count)
    for k in serial(count, name="placed"):
        end = count - 1 - k
        worst = work[root]
        sink(work[at(end)], 0, end)
        work[at(end)] = worst


@declare(Kind.ANCHOR)
def top_positions(x: Tensor, *, axis: Int, count: Int, largest: Int) -> Tensor:
    """Where the `count` smallest or largest are, best first. The first of equals wins. NaN is largest."""
    expect_axes(x, axis)
    require_at_most(1, count, "top_positions needs a positive count")
    require_at_most(count, x.shape[axis], f"can't take {count} elements from an axis of size {x.shape[axis]}")
    best = _row_by_row(x, axis, count + 1, partial(_keep_best, count=count, largest=largest), "heap")
    return compute(with_axis(x.shape, axis, count), lambda *i: best[i], "top")


@declare(Kind.REDUCTION)
def true_positions(mask: Tensor) -> Tensor:
    """Where a vector of n bools is true, filled up to n with zeros, and then how many those are."""
    expect(
        mask.rank == 1 and mask.dtype == "bool", f"true_positions needs a vector of bools, not {mask.type}"
    )
    (length,) = mask.shape

    def fill(out: Destination) -> None:
        out[length] = 0
        for position in serial(length):
            out[position] = 0
            with when(mask[position]):
                count = out[length]
                out[count], out[length] = position, count + 1

    return Explicit(TensorType((length + 1,), "int64"), fill, "true_positions")
