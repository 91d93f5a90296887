"""Ops that rearrange, join and split tensors."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import movement, ops
from tilewright.dialects.graph.adjoints import Term
from tilewright.dialects.graph.declare import expect
from tilewright.graph.expr import as_dims, operator
from tilewright.graph.ops.arguments import (
    Axes,
    Operand,
    as_axes,
    as_axis,
    as_cut,
    as_integer,
    describe,
    reshaped,
    shape_of,
    sliced,
    tensor,
    tensors,
    without_axes,
)
from tilewright.symbolic import Dim


@operator
def reshape(x: ir.Value, shape: Any) -> ir.Value:
    """The same elements in another shape. One size may be -1, for whatever is left."""
    total = sym.product(shape_of(x))
    if isinstance(shape, ir.Value):
        return movement.reshape(x, shape=as_dims(shape))
    given = list(shape) if isinstance(shape, list | tuple) else [shape]
    unknown = [axis for axis, size in enumerate(given) if isinstance(size, Integral) and size == -1]
    expect(len(unknown) <= 1, "only one size of a shape can be -1")
    sizes = list(as_dims([1 if axis in unknown else size for axis, size in enumerate(given)]))
    for axis in unknown:
        known = sym.product(sizes)
        problem = f"can't reshape {describe(x)} to ({', '.join(map(str, given))})"
        expect(known != 0 and not sym.prove_less(0, sym.mod(total, known)), problem)
        sizes[axis] = sym.floordiv(total, known)
    return movement.reshape(x, shape=sizes)


@operator
def transpose(x: ir.Value, axes: Sequence[int] | None = None) -> ir.Value:
    """Axis k of the result is axis `axes[k]` of `x`. By default the axes are reversed."""
    rank = len(shape_of(x))
    return movement.transpose(x, axes=range(rank)[::-1] if axes is None else as_axes(axes, rank))


def _expanded(x: ir.Value, axis: Axes) -> ir.Value:
    sizes = list(shape_of(x))
    for position in sorted(as_axes(axis, len(sizes) + (len(axis) if isinstance(axis, Sequence) else 1))):
        sizes.insert(position, 1)
    return reshaped(x, sizes)


@operator
def expand_dims(x: Operand, axis: Axes) -> ir.Value:
    """Add axes of size 1, at these positions of the result."""
    return _expanded(tensor(x), axis)


@operator
def squeeze(x: ir.Value, axis: Axes | None = None) -> ir.Value:
    """Remove axes of size 1: by default, all that are 1 at compile time."""
    shape = shape_of(x)
    axes = [k for k, size in enumerate(shape) if size == 1] if axis is None else as_axes(axis, len(shape))
    for k in axes:
        expect(shape[k] == 1 or not isinstance(shape[k], int), f"axis {k} of {describe(x)} is not of size 1")
    return without_axes(x, axes)


@operator
def broadcast_to(x: Operand, shape: Any) -> ir.Value:
    """Repeat along new leading axes, and along those of size 1."""
    return movement.broadcast_to(tensor(x), shape=as_dims(shape))


def _parts(name: str, values: Sequence[Operand]) -> list[ir.Value]:
    expect(isinstance(values, list | tuple) and len(values) > 0, f"{name} needs a list of one tensor or more")
    return tensors(name, *values)


@operator
def concatenate(values: Sequence[ir.Value], axis: int = 0) -> ir.Value:
    """Join along an axis that they have."""
    parts = _parts("concatenate", values)
    return ops.concatenate(parts, as_axis(axis, len(shape_of(parts[0]))))


@operator
def stack(values: Sequence[Operand], axis: int = 0) -> ir.Value:
    """Join along a new axis."""
    parts = [_expanded(part, axis) for part in _parts("stack", values)]
    return ops.concatenate(parts, as_axis(axis, len(shape_of(parts[0]))))


@operator
def split(x: ir.Value, indices_or_sections: int | Sequence[Dim | str], axis: int = 0) -> tuple[ir.Value, ...]:
    """A tuple of so many equal parts, or of the parts between these positions."""
    shape = shape_of(x)
    axis = as_axis(axis, len(shape))
    if isinstance(indices_or_sections, list | tuple):
        cuts = zip([None, *indices_or_sections], [*indices_or_sections, None], strict=True)
        return tuple(sliced(x, axis, *as_cut(slice(*cut), shape[axis])[:2]) for cut in cuts)
    count = as_integer(indices_or_sections, "the number of parts")
    problem = f"can't split an axis of size {shape[axis]} into {count} equal parts"
    expect(count > 0 and not sym.prove_less(0, sym.mod(shape[axis], count)), problem)
    size = sym.floordiv(shape[axis], count)
    # If the size is symbolic, this reshape checks at run time that nothing is left over.
    whole = reshaped(x, movement.with_axis(shape, axis, size * count))
    return tuple(sliced(whole, axis, part * size, size) for part in range(count))


@operator
def pad(x: ir.Value, pad_width: Sequence[tuple[Dim | str, Dim | str]], value: Operand = 0) -> ir.Value:
    """Surround with `value`. `pad_width` has a pair (before, after) for each axis."""
    rank = len(shape_of(x))
    is_list = isinstance(pad_width, list | tuple) and len(pad_width) == rank
    expect(
        is_list and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pad_width),
        f"padding {describe(x)} takes {rank} pairs (before, after)",
    )
    before, after = (as_dims([pair[side] for pair in pad_width]) for side in (0, 1))
    return movement.pad(*tensors("pad", x, value), before=before, after=after)


@operator
def collapse_sum(x: ir.Value, shape: Any) -> ir.Value:
    """The reverse of `broadcast_to`: sum along the axes that `shape` lacks or has as 1."""
    return movement.collapse_sum(Term(tensor(x)), as_dims(shape)).value
