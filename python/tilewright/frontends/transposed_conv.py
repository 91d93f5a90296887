"""Transposed convolution, which is the gradient of a convolution by its image."""

from collections.abc import Sequence

from tilewright.dialects.graph.adjoints import Term
from tilewright.dialects.graph.conv_gradients import conv_transposed
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.values import Value, from_ir, require_equal
from tilewright.symbolic import Dim, format_shape


def conv_transpose(
    x: Value,
    w: Value,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    before: Sequence[Dim],
    after: Sequence[Dim],
    groups: int = 1,
) -> Value:
    """x is (batch, channels, *space), and w is (channels, filters / groups, *window).

    `before` and `after` are cut off the full result. A negative amount adds zeros, as output padding does.
    """
    problem = f"can't convolve {format_shape(x.shape)} with {format_shape(w.shape)} in {groups} groups"
    expect(x.rank == w.rank >= 3 and groups > 0, problem)
    count, channels = x.rank - 2, w.shape[0]
    expect(len(strides) == len(dilations) == count and min(*strides, *dilations) > 0, problem)
    require_equal(channels, x.shape[1], problem)
    require_equal(channels % groups, 0, problem)
    result = conv_transposed(
        Term(x.mlir), Term(w.mlir), strides, dilations, tuple(before), tuple(after), groups
    )
    return from_ir(result.value)
