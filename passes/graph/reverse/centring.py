"""The gradient of x - mean(x), which every norm begins with, in fewer passes over x than its ops' own take.

It is g - mean(g). In a norm, g is a multiple of the gradient that a bias sums anyway, plus a multiple of the
centred values, whose mean is 0. So the mean needs no pass of its own, and g need not be stored.
"""

from collections.abc import Sequence

from tilewright.dialects.graph.adjoints import Gradients, Term
from tilewright.dialects.graph.elementwise import add, multiply, subtract
from tilewright.dialects.graph.movement import broadcast_to
from tilewright.dialects.graph.reduction import reduce_mean

# Enough for a sum of products, one of them with x + x.
_DEPTH = 3


def centring_gradients(g: Term, y: Term) -> Gradients | None:
    """For the two operands of the subtraction that gave y, if it centres."""
    operands = y.made_by(subtract)
    mean = None if operands is None else operands[0][1].made_by(reduce_mean)
    if operands is None or mean is None or mean[0][0].value != operands[0][0].value:
        return None
    total = _sum(g, y, mean[1]["axes"])
    return [g, None if total is None else -total]


def _sum(x: Term, centred: Term, axes: Sequence[int], depth: int = _DEPTH) -> Term | None:
    """None for 0."""
    if x.value == centred.value:
        return None
    if depth == 0:
        return x.sum(axes)
    if (terms := x.made_by(add)) is not None and all(each.shape == x.shape for each in terms[0]):
        a, b = (_sum(each, centred, axes, depth - 1) for each in terms[0])
        return b if a is None else a if b is None else a + b
    if (factors := x.made_by(multiply)) is not None:
        for whole, other in factors[0], factors[0][::-1]:
            if whole.shape == x.shape and (factor := _constant_along(other, axes, x.rank)) is not None:
                return None if (total := _sum(whole, centred, axes, depth - 1)) is None else total * factor
    return x.sum(axes)


def _constant_along(x: Term, axes: Sequence[int], rank: int) -> Term | None:
    if (view := x.made_by(broadcast_to)) is not None:
        x = view[0][0]
    aligned = (1,) * (rank - x.rank) + x.shape
    return x if all(aligned[axis] == 1 for axis in axes) else None
