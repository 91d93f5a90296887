"""Ops that pick elements: by position, by order, or by value."""

import numbers
from typing import Any

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, indexing, movement, ops, sorting, structure
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.ops import converted
from tilewright.dialects.graph.slices import from_end
from tilewright.dialects.types import type_of
from tilewright.graph.expr import operator
from tilewright.graph.ops.arguments import (
    Operand,
    along_axis,
    as_cut,
    as_position,
    describe,
    flattened,
    reshaped,
    shape_of,
    sliced,
    tensor,
)
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS, INTEGERS


def _as_indices(indices: Operand) -> ir.Value:
    value = tensor(indices)
    dtype = type_of(value).dtype
    advice = "; nonzero gives the positions of a mask" if dtype == "bool" else ""
    expect(dtype in INTEGERS, f"indices must be integers, not {dtype}{advice}")
    return value if dtype in indexing.INDEX_DTYPES else converted(value, "int64")


@operator
def take(x: ir.Value, indices: Operand, axis: int | None = None) -> ir.Value:
    """The slices at `indices` along an axis. A negative index counts from the end; a bad one is an error."""
    x, axis = along_axis(x, axis)
    return indexing.take(x, _as_indices(indices), axis=axis)


@operator
def take_along_axis(x: ir.Value, indices: ir.Value, axis: int | None = -1) -> ir.Value:
    """One element for each of `indices`, which gives its position along one axis."""
    x, axis = along_axis(x, axis)
    return indexing.take_along_axis(x, _as_indices(indices), axis=axis)


@operator
def index(x: ir.Value, key: Any) -> ir.Value:
    """`x[key]`, with integers, slices, None, Ellipsis and at most one tensor of integers."""
    entries = list(key) if isinstance(key, tuple) else [key]
    expect(sum(isinstance(entry, ir.Value) for entry in entries) <= 1, "an index can hold only one tensor")
    extents = iter(shape_of(x))
    cuts: list[tuple[Dim, Dim, int]] = []
    shape: list[Dim] = []
    picked: tuple[ir.Value, int] | None = None
    for entry in _without_ellipsis(x, entries):
        if entry is None:
            shape.append(1)
        elif isinstance(entry, slice | ir.Value):
            if isinstance(entry, ir.Value):
                picked, entry = (_as_indices(entry), len(shape)), slice(None)
            cuts.append(as_cut(entry, next(extents)))
            shape.append(cuts[-1][1])
        else:
            cuts.append((_single_position(entry, next(extents)), 1, 1))
    if cuts != [(0, extent, 1) for extent in shape_of(x)]:
        starts, sizes, steps = zip(*cuts, strict=True)
        x = movement.strided_slice(x, starts=starts, sizes=sizes, steps=steps)
    x = reshaped(x, shape)
    return x if picked is None else _pick(x, *picked, entries)


def _without_ellipsis(x: ir.Value, entries: list[Any]) -> list[Any]:
    dots = [position for position, entry in enumerate(entries) if entry is ...]
    expect(len(dots) <= 1, "an index can hold only one ellipsis")
    count = sum(entry is not None and entry is not ... for entry in entries)
    expect(count <= len(shape_of(x)), f"{count} indices are too many for the shape {describe(x)}")
    at = dots[0] if dots else len(entries)
    return [*entries[:at], *[slice(None)] * (len(shape_of(x)) - count), *entries[at + 1 :]]


def _single_position(entry: object, extent: Dim) -> Dim:
    expect(
        isinstance(entry, numbers.Integral | sym.Expr) and not isinstance(entry, bool),
        f"can't index with a {type(entry).__name__}: use integers, slices, None, ... or a tensor of integers",
    )
    position = from_end(as_position(entry), extent)
    outside = sym.prove_less(position, 0) or sym.prove_nonnegative(position - extent)
    expect(not outside, f"index {entry} is out of range for an axis of size {extent}")
    return position


def _pick(x: ir.Value, indices: ir.Value, axis: int, entries: list[Any]) -> ir.Value:
    """As in numpy, the tensor's axes go first if anything stands between it and an integer of the index."""
    result = indexing.take(x, indices, axis=axis)
    places = [
        k for k, entry in enumerate(entries) if isinstance(entry, ir.Value | numbers.Integral | sym.Expr)
    ]
    if places[-1] - places[0] < len(places):
        return result
    end = axis + len(shape_of(indices))
    return movement.transpose(
        result, axes=[*range(axis, end), *range(axis), *range(end, len(shape_of(result)))]
    )


@operator
def sort(x: ir.Value, axis: int | None = -1) -> ir.Value:
    """In ascending order, with NaN last."""
    x, axis = along_axis(x, axis)
    return sorting.sort(x, axis=axis)


@operator
def argsort(x: ir.Value, axis: int | None = -1) -> ir.Value:
    """The int64 positions that would sort `x`. Equal elements keep their order."""
    x, axis = along_axis(x, axis)
    return sorting.argsort(x, axis=axis)


def _true_positions(mask: ir.Value) -> ir.Value:
    found = sorting.true_positions(mask)
    count = reshaped(sliced(found, 0, shape_of(mask)[0], 1), ())
    return sliced(found, 0, 0, structure.read_size(count))


@operator
def nonzero(x: ir.Value) -> ir.Value:
    """Where elements are not 0, as int64 of shape (rank, count). Data decides the count."""
    shape = shape_of(x)
    expect(len(shape) > 0, "nonzero needs a tensor with at least one axis")
    flat = _true_positions(converted(flattened(x), "bool"))
    rest, rows = reshaped(flat, (1, *shape_of(flat))), []
    for size in reversed(shape[1:]):
        rows.append(elementwise.fmod(rest, tensor(size)))
        rest = elementwise.divide(rest, tensor(size))
    return ops.concatenate([rest, *reversed(rows)], 0)


@operator
def unique(x: ir.Value) -> ir.Value:
    """The distinct elements in ascending order, with NaN once and last. Data decides how many they are."""
    ordered = sorting.sort(flattened(x), axis=0)
    dtype = type_of(x).dtype
    previous = movement.pad(ordered, tensor(0, dtype), before=[1], after=[-1])
    repeats = elementwise.equal(ordered, previous)
    if dtype in FLOATS:
        repeats = elementwise.logical_or(repeats, elementwise.isnan(previous))
    is_first = elementwise.equal(movement.iota(length=shape_of(ordered)[0]), tensor(0))
    is_new = elementwise.logical_or(is_first, elementwise.logical_not(repeats))
    return indexing.take(ordered, _true_positions(is_new), axis=0)
