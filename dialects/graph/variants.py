"""`graph.choose`: two ways to the same tensor, of which a size picks one as the program runs."""

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIM, Int, Size
from tilewright.dialects.graph.adjoints import Term, expansion_of
from tilewright.dialects.graph.declare import Kind, declare, expect
from tilewright.dialects.graph.movement import strided_slice, with_axis
from tilewright.dialects.loop.scalar import guarded
from tilewright.dialects.loop.tensors import Tensor, compute
from tilewright.dialects.types import type_of
from tilewright.symbolic import Dim

# On a launch: a size that must be at least 0 for the kernel to run.
WHEN = "when"


@declare(Kind.INJECTIVE)
def choose(small: Tensor, large: Tensor, *, size: Size, most: Int) -> Tensor:
    """`small` if `size` is at most `most`, and else `large`. What only the other needs is not computed.

    Where `large` has that size, `small` may have `min(size, most)`, which tells its kernels how short it is.
    """
    problem = f"can't choose between {small.type} and {large.type} by {size}"
    expect((small.rank, small.dtype) == (large.rank, large.dtype), problem)
    pairs = zip(small.shape, large.shape, strict=True)
    expect(all(a == b or (a, b) == (sym.minimum(size, most), size) for a, b in pairs), problem)
    return compute(
        large.shape, lambda *i: guarded([most - size], lambda: small[i], lambda: large[i]), "choose"
    )


@expansion_of(choose)
def _either(small: Term, large: Term, *, size: Dim, most: int) -> Term:
    """Both ways give the same tensor, and only this one gives it at any size."""
    return large


def first_rows(x: ir.Value, most: int) -> ir.Value:
    """No more than so many along the last axis but one, for the small side of a `choose`."""
    shape = type_of(x).shape
    if len(shape) < 2 or shape[-2] == 1:
        return x
    sizes = with_axis(shape, len(shape) - 2, sym.minimum(shape[-2], most))
    return strided_slice(x, starts=[0] * len(shape), sizes=sizes, steps=[1] * len(shape))


def may_be_either(size: Dim, most: int) -> bool:
    return not (sym.prove_nonnegative(most - size) or sym.prove_less(most, size))


def condition_of(launch: ir.Operation) -> Dim:
    return DIM.decode(launch.attributes[WHEN]) if WHEN in launch.attributes else 0
