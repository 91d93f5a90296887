"""Ops that combine elements one after another: scatters and running totals. They are explicit loops."""

import math
from collections.abc import Callable

from tilewright.dialects.attributes import Int, String
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_axes,
    expect_dtype,
    require_at_most,
    require_equal,
)
from tilewright.dialects.graph.elementwise import log_one_plus
from tilewright.dialects.graph.indexing import expect_indices
from tilewright.dialects.graph.movement import with_axis
from tilewright.dialects.loop.explicit import Destination, Explicit, serial
from tilewright.dialects.loop.scalar import Scalar, apply, as_index, guarded, select
from tilewright.dialects.loop.tensors import Tensor, compute
from tilewright.symbolic import Shape, format_shape
from tilewright.tensor_type import DTYPES, FLOATS


def _log_add_exp(a: Scalar, b: Scalar) -> Scalar:
    top = apply("max", a, b)
    return select(abs(top) == math.inf, top, top + log_one_plus(apply("exp", -abs(a - b))))


_COMBINERS: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "replace": lambda _, new: new,
    "add": lambda old, new: old + new,
    "multiply": lambda old, new: old * new,
    "maximum": lambda old, new: apply("max", old, new),
    "minimum": lambda old, new: apply("min", old, new),
    "logaddexp": _log_add_exp,
}


def _combiner(op: str, combine: str, *tensors: Tensor) -> Callable[[Scalar, Scalar], Scalar]:
    expect(combine in _COMBINERS, f'combine must be one of {", ".join(_COMBINERS)}, not "{combine}"')
    expect_dtype(op, FLOATS if combine == "logaddexp" else DTYPES, *tensors)
    return _COMBINERS[combine]


def for_each(shape: Shape, visit: Callable[[Shape], None], outer: Shape = ()) -> None:
    """Inside an explicit block: loops over every index of a shape, in order."""
    if len(outer) == len(shape):
        visit(outer)
    else:
        for position in serial(shape[len(outer)]):
            for_each(shape, visit, (*outer, 0 if shape[len(outer)] == 1 else position.args[0]))


def _scatter(x: Tensor, updates: Tensor, place: Callable[[Shape], Shape], combine: str) -> Tensor:
    combined = _combiner("scatter", combine, x, updates)
    if 0 in x.shape or 0 in updates.shape:
        return compute(x.shape, lambda *i: x[i], "scatter")

    def fill(out: Destination) -> None:
        def copy(i: Shape) -> None:
            out[i] = x[i]

        def update(i: Shape) -> None:
            at = place(i)
            out[at] = combined(out[at], updates[i])

        for_each(x.shape, copy)
        for_each(updates.shape, update)

    return Explicit(x.type, fill, "scatter")


@declare(Kind.REDUCTION, widens=False)
def scatter_along_axis(x: Tensor, updates: Tensor, indices: Tensor, *, axis: Int, combine: String) -> Tensor:
    """`x`, with each update combined into the place that `take_along_axis` would read, in order."""
    expect_axes(x, axis)
    expect_indices(indices, x.shape[axis])
    shapes = [format_shape(each.shape) for each in (updates, indices, x)]
    problem = "can't scatter updates of {} at indices of {} into {}".format(*shapes)
    expect(indices.rank == updates.rank == x.rank, problem)
    for other in range(x.rank):
        require_equal(indices.shape[other], updates.shape[other], problem)
        if other != axis:
            require_at_most(indices.shape[other], x.shape[other], problem)
    return _scatter(x, updates, lambda i: with_axis(i, axis, as_index(indices[i], x.shape[axis])), combine)


@declare(Kind.REDUCTION, widens=False)
def scatter_nd(x: Tensor, updates: Tensor, indices: Tensor, *, combine: String) -> Tensor:
    """`x`, with each update combined into the place that `gather_nd` would read, in order."""
    shapes = [format_shape(each.shape) for each in (updates, indices, x)]
    problem = "can't scatter updates of {} at indices of {} into {}".format(*shapes)
    depth, rows = indices.shape[-1] if indices.rank else None, indices.rank - 1
    expect(depth in range(x.rank + 1), problem)
    assert isinstance(depth, int)
    expect(updates.rank == rows + x.rank - depth, problem)
    for size, wanted in zip(updates.shape, (*indices.shape[:-1], *x.shape[depth:]), strict=True):
        require_equal(size, wanted, problem)
    expect_indices(indices, *x.shape[:depth])

    def place(i: Shape) -> Shape:
        return (*(as_index(indices[(*i[:rows], k)], x.shape[k]) for k in range(depth)), *i[rows:])

    return _scatter(x, updates, place, combine)


@declare(Kind.REDUCTION)
def cumulative(x: Tensor, *, axis: Int, combine: String) -> Tensor:
    """Each element combined with all before it along an axis, as `cumsum` is for "add"."""
    combined = _combiner("cumulative", combine, x)
    expect_axes(x, axis)

    def fill(out: Destination) -> None:
        def step(i: Shape) -> None:
            before = with_axis(i, axis, i[axis] - 1)
            out[i] = guarded([before[axis]], lambda: combined(out[before], x[i]), lambda: x[i])

        for_each(x.shape, step)

    return Explicit(x.type, fill, "cumulative")
