"""Reductions. `axis` is one axis, several, or None for all. Results keep the operand's element type."""

from mlir import ir

from tilewright.dialects.graph import reduction
from tilewright.dialects.graph.declare import GraphOp
from tilewright.dialects.graph.ops import converted
from tilewright.dialects.types import type_of
from tilewright.graph.expr import operator
from tilewright.graph.ops.arguments import (
    Axes,
    along_axis,
    as_axes,
    reshaped,
    shape_of,
    tensor,
    without_axes,
)


def _reduce(op: GraphOp, x: ir.Value, axis: Axes | None, keepdims: bool) -> ir.Value:
    rank = len(shape_of(x))
    axes = range(rank) if axis is None else sorted(as_axes(axis, rank))
    result = op(x, axes=axes)
    return result if keepdims else without_axes(result, axes)


def _countable(x: ir.Value) -> ir.Value:
    x = tensor(x)
    return converted(x, "int64") if type_of(x).dtype == "bool" else x


@operator
def sum(x: ir.Value, axis: Axes | None = None, keepdims: bool = False) -> ir.Value:
    """The sum. Bools are counted, as int64."""
    return _reduce(reduction.reduce_sum, _countable(x), axis, keepdims)


@operator
def prod(x: ir.Value, axis: Axes | None = None, keepdims: bool = False) -> ir.Value:
    """The product."""
    return _reduce(reduction.reduce_prod, _countable(x), axis, keepdims)


@operator
def mean(x: ir.Value, axis: Axes | None = None, keepdims: bool = False) -> ir.Value:
    """The mean of floats."""
    return _reduce(reduction.reduce_mean, x, axis, keepdims)


@operator
def max(x: ir.Value, axis: Axes | None = None, keepdims: bool = False) -> ir.Value:
    """The largest element, or NaN if there is one. Of no elements, the type's lowest value."""
    return _reduce(reduction.reduce_max, x, axis, keepdims)


@operator
def min(x: ir.Value, axis: Axes | None = None, keepdims: bool = False) -> ir.Value:
    """The smallest element, or NaN if there is one. Of no elements, the type's highest value."""
    return _reduce(reduction.reduce_min, x, axis, keepdims)


@operator
def any(x: ir.Value, axis: Axes | None = None, keepdims: bool = False) -> ir.Value:
    """Whether some element is not 0."""
    return _reduce(reduction.reduce_max, converted(tensor(x), "bool"), axis, keepdims)


@operator
def all(x: ir.Value, axis: Axes | None = None, keepdims: bool = False) -> ir.Value:
    """Whether no element is 0."""
    return _reduce(reduction.reduce_min, converted(tensor(x), "bool"), axis, keepdims)


def _search(op: GraphOp, x: ir.Value, axis: int | None, keepdims: bool) -> ir.Value:
    searched, along = along_axis(x, axis)
    result = op(searched, axis=along)
    if not keepdims:
        return without_axes(result, [along])
    return reshaped(result, [1] * len(shape_of(x))) if axis is None else result


@operator
def argmax(x: ir.Value, axis: int | None = None, keepdims: bool = False) -> ir.Value:
    """The first position of the largest element or of NaN, as int64."""
    return _search(reduction.argmax, x, axis, keepdims)


@operator
def argmin(x: ir.Value, axis: int | None = None, keepdims: bool = False) -> ir.Value:
    """The first position of the smallest element or of NaN, as int64."""
    return _search(reduction.argmin, x, axis, keepdims)


@operator
def cumsum(x: ir.Value, axis: int | None = None) -> ir.Value:
    """Running sums. Bools are counted, as int64."""
    x, axis = along_axis(_countable(x), axis)
    return reduction.cumsum(x, axis=axis)
