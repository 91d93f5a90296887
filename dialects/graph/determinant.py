"""The determinant, by Gaussian elimination with partial pivoting."""

from tilewright.dialects.graph.declare import Kind, declare, expect, expect_dtype, require_equal
from tilewright.dialects.graph.updates import for_each
from tilewright.dialects.loop.explicit import Destination, Explicit, serial, when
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
