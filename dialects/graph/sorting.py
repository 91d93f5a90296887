"""Ops that order and pick out elements by their values. They are explicit loops."""

from collections.abc import Callable

from tilewright.dialects.attributes import Int
from tilewright.dialects.graph.adjoints import Gradients, Term, emit, gradient_of, zeros
from tilewright.dialects.graph.declare import Kind, declare, expect, expect_axes, require_at_most
from tilewright.dialects.graph.movement import with_axis
from tilewright.dialects.graph.updates import scatter_along_axis
from tilewright.dialects.loop.explicit import Destination, Explicit, for_each, serial, when
from tilewright.dialects.loop.scalar import Scalar, apply, as_index, select
from tilewright.dialects.loop.tensors import Index, Tensor, compute
from tilewright.limits import MAX_BYTES
from tilewright.symbolic import Dim, Shape
from tilewright.tensor_type import TensorType


def _precedes(a: Scalar, b: Scalar) -> Scalar:
    """NaN goes last."""
    return (a < b) | ((a == a) & (b != b))


def _merge_sort(work: Destination, at: Callable[[Index], list[Index]], x: Tensor, length: Dim) -> None:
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


def _order(x: Tensor, axis: int) -> Tensor:
    """`argsort`, followed along the axis by working space."""
    expect_axes(x, axis)
    length = x.shape[axis]

    def fill(work: Destination, row: Shape = ()) -> None:
        if len(row) == x.rank:
            _merge_sort(work, lambda k: [*row[:axis], k, *row[axis + 1 :]], x, length)
        elif len(row) == axis:
            fill(work, (*row, 0))
        else:
            for position in serial(x.shape[len(row)]):
                fill(work, (*row, position.args[0]))

    return Explicit(TensorType(with_axis(x.shape, axis, 2 * length + 3), "int64"), fill, "merge")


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


@declare(Kind.ANCHOR)
def top_positions(x: Tensor, *, axis: Int, count: Int, largest: Int) -> Tensor:
    """Where the `count` smallest or largest are, best first. Of equal values the first wins. NaN is largest.

    They are kept in order as the axis goes by, which beats a sort while they are few.
    """
    expect_axes(x, axis)
    require_at_most(1, count, "top_positions needs a positive count")
    require_at_most(count, x.shape[axis], f"can't take {count} elements from an axis of size {x.shape[axis]}")

    def fill(out: Destination) -> None:
        def search(row: Shape) -> None:
            def at(k: Index) -> list[Index]:
                return [*row[:axis], k, *row[axis:]]

            def beats(new: Scalar, old: Scalar) -> Scalar:
                return _precedes(*(x[at(k)] for k in ((old, new) if largest else (new, old))))

            out[at(count - 1)] = 0
            for new in serial(x.shape[axis], name="new"):
                with when((new < count) | beats(new, out[at(count - 1)])):
                    out[at(end := apply("min", new, count - 1))] = new
                    for step in serial(end, name="step"):
                        old = out[at(end - step - 1)]
                        with when(beats(new, old)):
                            out[at(end - step)], out[at(end - step - 1)] = old, new

        for_each((*x.shape[:axis], *x.shape[axis + 1 :]), search)

    return Explicit(TensorType(with_axis(x.shape, axis, count), "int64"), fill, "top")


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
