"""Scatters, which combine elements one after another in explicit loops. They and the gathers of `indexing.py`
are each other's gradients.
"""

import math
from collections.abc import Callable

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Int, String
from tilewright.dialects.graph.adjoints import Gradients, Term, emit, gradient_of, number, zeros
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_axes,
    expect_dtype,
    require_at_most,
    require_equal,
    require_shape,
)
from tilewright.dialects.graph.elementwise import exp, log_one_plus, where
from tilewright.dialects.graph.indexing import expect_indices, gather_nd, take, take_along_axis
from tilewright.dialects.graph.movement import concat, iota, with_axis
from tilewright.dialects.loop.explicit import Destination, Explicit, for_each
from tilewright.dialects.loop.scalar import Scalar, apply, as_index, select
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


def combiner(op: str, combine: str, *tensors: Tensor) -> Callable[[Scalar, Scalar], Scalar]:
    expect(combine in _COMBINERS, f'combine must be one of {", ".join(_COMBINERS)}, not "{combine}"')
    expect_dtype(op, FLOATS if combine == "logaddexp" else DTYPES, *tensors)
    return _COMBINERS[combine]


def _scatter(x: Tensor, updates: Tensor, place: Callable[[Shape], Shape], combine: str) -> Tensor:
    combined = combiner("scatter", combine, x, updates)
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
    require_shape(updates.shape, (*indices.shape[:-1], *x.shape[depth:]), problem)
    expect_indices(indices, *x.shape[:depth])

    def place(i: Shape) -> Shape:
        return (*(as_index(indices[(*i[:rows], k)], x.shape[k]) for k in range(depth)), *i[rows:])

    return _scatter(x, updates, place, combine)


@declare(Kind.REDUCTION, widens=False)
def add_at(x: Tensor, updates: Tensor, indices: Tensor, *, axis: Int) -> Tensor:
    """`x`, with each update added to the place that `take` would read."""
    expect_axes(x, axis)
    expect_indices(indices, x.shape[axis])
    shapes = [format_shape(each.shape) for each in (updates, indices, x)]
    problem = "can't add updates of {} at indices of {} to {}".format(*shapes)
    taken, end = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), axis + indices.rank
    require_shape(updates.shape, taken, problem)
    return _scatter(
        x, updates, lambda i: (*i[:axis], as_index(indices[i[axis:end]], x.shape[axis]), *i[end:]), "add"
    )


@gradient_of(take)
def _take_gradient(g: Term, _: Term, x: Term, indices: Term, *, axis: int) -> Gradients:
    return [emit(add_at, zeros(x.type), g, indices, axis=axis)]


@gradient_of(add_at)
def _add_at_gradient(g: Term, _: Term, x: Term, updates: Term, indices: Term, *, axis: int) -> Gradients:
    return [g, emit(take, g, indices, axis=axis)]


@gradient_of(take_along_axis)
def _take_along_axis_gradient(g: Term, _: Term, x: Term, indices: Term, *, axis: int) -> Gradients:
    return [emit(scatter_along_axis, zeros(x.type), g, indices, axis=axis, combine="add")]


@gradient_of(gather_nd)
def _gather_nd_gradient(g: Term, _: Term, x: Term, indices: Term, *, batch_dims: int) -> Gradients:
    for axis in reversed(range(batch_dims)):
        own = emit(iota, length=indices.shape[axis]).astype(indices.dtype)
        own = own.reshape(with_axis((1,) * indices.rank, axis, indices.shape[axis]))
        indices = emit(concat, own.broadcast_to((*indices.shape[:-1], 1)), indices, axis=indices.rank - 1)
    return [emit(scatter_nd, zeros(x.type), g, indices, combine="add")]


def _scatter_gradient(
    g: Term,
    y: Term,
    x: Term,
    updates: Term,
    combine: str,
    put: Callable[..., Term],
    read: Callable[..., Term],
) -> Gradients:
    """`put(x, updates, combine)` is the scatter, and `read(x)` the gather, both at the op's indices."""
    if combine == "add":
        return [g, read(g)]
    if combine == "logaddexp":
        return [g * emit(exp, x - y), read(g) * emit(exp, updates - read(y))]
    if combine == "replace":
        order = emit(iota, length=sym.product(updates.shape)).reshape(updates.shape)
        last = put(number(-1, "int64").broadcast_to(x.shape), order, combine)
        return [emit(where, last < 0, g, 0), emit(where, read(last).equals(order), read(g), 0)]
    is_product = combine == "multiply"
    marks = [x.equals(0), updates.equals(0)] if is_product else [x.equals(y), updates.equals(read(y))]
    counts = put(*(mark.astype("int32") for mark in marks), "add")
    if not is_product:  # Ties share it evenly.
        share = g / counts.astype(g.dtype)
        return [emit(where, marks[0], share, 0), emit(where, marks[1], read(share), 0)]
    # The product of the other factors. Zeros are left out and counted, so that it can be a quotient.
    factors = [emit(where, mark, 1, each) for mark, each in zip(marks, (x, updates), strict=True)]
    product = g * put(*factors, combine)
    return [
        emit(where, count.equals(mark.astype("int32")), whole / factor, 0)
        for count, mark, whole, factor in zip(
            (counts, read(counts)), marks, (product, read(product)), factors, strict=True
        )
    ]


@gradient_of(scatter_along_axis)
def _scatter_along_axis_gradient(
    g: Term, y: Term, x: Term, updates: Term, indices: Term, *, axis: int, combine: str
) -> Gradients:
    def put(into: Term, values: Term, how: str) -> Term:
        return emit(scatter_along_axis, into, values, indices, axis=axis, combine=how)

    return _scatter_gradient(
        g, y, x, updates, combine, put, lambda whole: emit(take_along_axis, whole, indices, axis=axis)
    )


@gradient_of(scatter_nd)
def _scatter_nd_gradient(
    g: Term, y: Term, x: Term, updates: Term, indices: Term, *, combine: str
) -> Gradients:
    def put(into: Term, values: Term, how: str) -> Term:
        return emit(scatter_nd, into, values, indices, combine=how)

    def read(whole: Term) -> Term:
        if indices.shape[-1] == 0:
            return whole.broadcast_to(updates.shape)
        return emit(gather_nd, whole, indices, batch_dims=0)

    return _scatter_gradient(g, y, x, updates, combine, put, read)
