"""The determinant, by Gaussian elimination with partial pivoting."""

from tilewright import symbolic as sym
from tilewright.dialects.graph.adjoints import Gradients, Term, emit, gradient_of
from tilewright.dialects.graph.declare import Kind, declare, expect, expect_dtype, require_equal
from tilewright.dialects.graph.elementwise import bitwise_and
from tilewright.dialects.graph.indexing import take
from tilewright.dialects.graph.movement import iota
from tilewright.dialects.loop.explicit import Destination, Explicit, for_each, serial, when
from tilewright.dialects.loop.scalar import select
from tilewright.dialects.loop.tensors import Index, Tensor, compute
from tilewright.symbolic import Shape, format_shape
from tilewright.tensor_type import FLOATS, TensorType


@declare(Kind.ANCHOR)
def determinant(x: Tensor) -> Tensor:
    """Of each matrix in the last two axes."""
    expect_dtype("determinant", FLOATS, x)
    problem = f"a determinant needs square matrices, not {format_shape(x.shape)}"
    expect(x.rank >= 2, problem)
    batch, n = x.shape[:-2], require_equal(x.shape[-1], x.shape[-2], problem)

    def fill(work: Destination) -> None:
        """The matrix, and in the corner past it the product so far."""

        def eliminate(outer: Shape) -> None:
            def at(row: Index, column: Index) -> list[Index]:
                return [*outer, row, column]

            for row in serial(n):
                for column in serial(n):
                    work[at(row, column)] = x[at(row, column)]
            work[at(n, n)] = 1
            for k in serial(n, name="k"):
                for row in serial(k + 1, n):
                    with when(abs(work[at(row, k)]) > abs(work[at(k, k)])):
                        work[at(n, n)] = -work[at(n, n)]
                        for column in serial(k, n):
                            upper, lower = work[at(k, column)], work[at(row, column)]
                            work[at(k, column)], work[at(row, column)] = lower, upper
                    pivot, below = work[at(k, k)], work[at(row, k)]
                    factor = select((pivot == 0) & (below == 0), 0, below / pivot)
                    for column in serial(k + 1, n):
                        work[at(row, column)] = work[at(row, column)] - factor * work[at(k, column)]
                work[at(n, n)] = work[at(n, n)] * work[at(k, k)]

        for_each(batch, eliminate)

    work = Explicit(TensorType((*batch, n + 1, n + 1), x.dtype), fill, "eliminate")
    return compute(batch, lambda *i: work[(*i, n, n)], "determinant")


@gradient_of(determinant)
def _determinant_gradient(g: Term, _: Term, x: Term) -> Gradients:
    """The cofactors, each a determinant. That takes n**5 steps, but holds for a singular matrix too."""
    batch, n = x.rank - 2, x.shape[-1]
    column, rest = emit(iota, length=n), emit(iota, length=sym.maximum(n - 1, 0))
    row = column.reshape((n, 1))
    others = rest + (rest >= row).astype("int64")
    minors = emit(take, emit(take, x, others, axis=batch + 1), others, axis=batch)
    minors = minors.transpose([*range(batch), batch, batch + 2, batch + 1, batch + 3])
    signs = (1 - 2 * emit(bitwise_and, row + column, 1)).astype(x.dtype)
    return [g.reshape((*g.shape, 1, 1)) * signs * emit(determinant, minors)]
