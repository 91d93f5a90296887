"""A convolution as a GPU wants it: one matrix product, whose left operand is gathered as it is read."""

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Ints, Sizes
from tilewright.dialects.graph.declare import Kind, declare, expect, expect_dtype, require_equal
from tilewright.dialects.graph.movement import read_padded
from tilewright.dialects.graph.window import Window
from tilewright.dialects.loop.scalar import Scalar, constant
from tilewright.dialects.loop.tensors import Reduction, Tensor, compute, inlined, reduce_axis, reduce_sum
from tilewright.symbolic import Dim, format_shape
from tilewright.tensor_type import NUMBERS, accumulator


@declare(Kind.ANCHOR, widens=False)
def conv_implicit(
    x: Tensor, w: Tensor, *, window: Ints, strides: Ints, dilations: Ints, before: Sizes, after: Sizes
) -> Tensor:
    """x is (batch, *space, channels), and w is (groups, window * channels / groups, filters / groups).

    The result is (batch * positions, groups, filters / groups).
    """
    expect_dtype("conv_implicit", NUMBERS, x, w)
    problem = f"can't convolve {format_shape(x.shape)} with matrices of {format_shape(w.shape)}"
    expect(x.rank >= 3 and w.rank == 3, problem)
    geometry = Window(x.shape[1:-1], window, strides, dilations, before, after)
    groups, depth = w.shape[0], sym.floordiv(x.shape[-1], w.shape[0])
    require_equal(depth * groups, x.shape[-1], problem)
    k = reduce_axis(require_equal(depth * sym.product(window), w.shape[1], problem))
    rows, wide = (x.shape[0], *geometry.positions), accumulator(x.dtype)
    *offsets, channel = sym.digits(k, (*window, depth))
    geometry.offsets = tuple(offsets)

    def element(row: Dim, group: Dim, f: Dim) -> Reduction | Scalar:
        n, *at = sym.digits(row, rows)
        value = read_padded(
            x, (n, *geometry.source(tuple(at)), group * depth + channel), constant(0, x.dtype)
        )
        return reduce_sum(value.astype(wide) * w[group, k, f].astype(wide), k)

    sums = inlined(compute((sym.product(rows), groups, w.shape[2]), element, "conv"))
    return compute(sums.shape, lambda *i: sums[i].astype(x.dtype), "rounded")
