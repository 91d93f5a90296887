"""The product of a fully connected layer."""

from tilewright.dialects.graph.adjoints import Term, expansion_of
from tilewright.dialects.graph.contraction import matmul
from tilewright.dialects.graph.declare import Kind, declare, expect, expect_dtype, require_equal
from tilewright.dialects.loop.tensors import Tensor, compute, inlined
from tilewright.symbolic import format_shape
from tilewright.tensor_type import NUMBERS


@declare(Kind.ANCHOR)
def dense(x: Tensor, weight: Tensor) -> Tensor:
    """(..., m, k) by the transpose of (..., n, k). The leading axes broadcast."""
    expect_dtype("dense", NUMBERS, x, weight)
    problem = f"can't multiply {format_shape(x.shape)} by the transpose of {format_shape(weight.shape)}"
    expect(x.rank >= 2 and weight.rank >= 2, f"{problem}: each needs at least two axes")
    *batch, columns, depth = weight.shape
    require_equal(x.shape[-1], depth, problem)
    transposed = compute((*batch, depth, columns), lambda *i: weight[(*i[:-2], i[-1], i[-2])])
    return matmul.definition(x, inlined(transposed))


@expansion_of(dense)
def _as_matmul(x: Term, weight: Term) -> Term:
    return x @ weight.swapped()
