"""Running totals along an axis. They are explicit loops."""

from collections.abc import Callable

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Int, Ints, String
from tilewright.dialects.graph.adjoints import Gradients, Term, emit, gradient_of, number
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect_axes,
    expect_dtype,
    require_shape,
)
from tilewright.dialects.graph.elementwise import exp, where
from tilewright.dialects.graph.movement import flipped, padded, with_axis
from tilewright.dialects.graph.reduction import reduce_prod
from tilewright.dialects.graph.updates import combiner
from tilewright.dialects.loop.explicit import Destination, Explicit, for_each
from tilewright.dialects.loop.scalar import Scalar, guarded
from tilewright.dialects.loop.tensors import Tensor
from tilewright.symbolic import Shape, format_shape
from tilewright.tensor_type import FLOATS


def _scan(x: Tensor, axis: int, following: Callable[[Scalar, Shape], Scalar], name: str) -> Tensor:
    """It starts as `x` does. Each later element follows from the one before and its own place."""
    expect_axes(x, axis)

    def fill(out: Destination) -> None:
        def step(i: Shape) -> None:
            before = with_axis(i, axis, i[axis] - 1)
            out[i] = guarded([before[axis]], lambda: following(out[before], i), lambda: x[i])

        for_each(x.shape, step)

    return Explicit(x.type, fill, name)


@declare(Kind.REDUCTION)
def cumulative(x: Tensor, *, axis: Int, combine: String) -> Tensor:
    """Each element combined with all before it along an axis, as `cumsum` is for "add"."""
    combined = combiner("cumulative", combine, x)
    return _scan(x, axis, lambda total, i: combined(total, x[i]), "cumulative")


@declare(Kind.REDUCTION)
def linear_scan(factors: Tensor, x: Tensor, *, axis: Int) -> Tensor:
    """y[k] = factors[k] * y[k - 1] + x[k] along an axis, from y[0] = x[0]. Every scan's gradient is one."""
    expect_dtype("linear_scan", FLOATS, factors, x)
    problem = f"can't scan {format_shape(x.shape)} with factors of {format_shape(factors.shape)}"
    require_shape(factors.shape, x.shape, problem)
    return _scan(x, axis, lambda total, i: factors[i] * total + x[i], "scan")


def _delayed(x: Term, axis: int, first: float) -> Term:
    return padded(x, {axis: (1, -1)}, first)


def _scanned_back(factors: Term, g: Term, axis: int) -> Term:
    """The whole gradient of each running total, where the next one changes `factors` times as much."""
    later = _delayed(flipped(factors, axis), axis, 0)
    return flipped(emit(linear_scan, later, flipped(g, axis), axis=axis), axis)


@gradient_of(linear_scan)
def _linear_scan_gradient(g: Term, y: Term, factors: Term, _: Term, *, axis: int) -> Gradients:
    totals = _scanned_back(factors, g, axis)
    return [totals * _delayed(y, axis, 0), totals]


@gradient_of(cumulative)
def _cumulative_gradient(g: Term, y: Term, x: Term, *, axis: int, combine: str) -> Gradients:
    if combine == "replace":
        return [g]
    if combine == "add":
        return [_scanned_back(number(1, x.dtype).broadcast_to(x.shape), g, axis)]
    if combine == "multiply":
        return [_scanned_back(x, g, axis) * _delayed(y, axis, 1)]
    if combine == "logaddexp":
        own = emit(where, x.equals(y), 1, emit(exp, x - y))
    else:  # Of equal extremes the latest has it.
        own = x.equals(y).astype(x.dtype)
    return [_scanned_back(1 - own, g, axis) * own]


@gradient_of(reduce_prod)
def _product_gradient(g: Term, _: Term, x: Term, *, axes: Ints) -> Gradients:
    """The product of those before, times that of those after. With no division, a zero does no harm."""
    order = [*(axis for axis in range(x.rank) if axis not in axes), *axes]
    moved, last = x.transpose(order), x.rank - len(axes)
    rows = moved.reshape((*moved.shape[:last], sym.product(moved.shape[last:])))

    def of_earlier(factors: Term) -> Term:
        return emit(cumulative, _delayed(factors, last, 1), axis=last, combine="multiply")

    others = of_earlier(rows) * flipped(of_earlier(flipped(rows, last)), last)
    return [g * others.reshape(moved.shape).transpose([order.index(axis) for axis in range(x.rank)])]
