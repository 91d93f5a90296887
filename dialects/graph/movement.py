"""Ops that rearrange elements, and ops that make them from sizes."""

from collections.abc import Mapping

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Int, Ints, Size, Sizes
from tilewright.dialects.graph.adjoints import Gradients, Term, emit, gradient_of, number
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_axes,
    expect_dtype,
    require_at_most,
    require_equal,
)
from tilewright.dialects.graph.elementwise import broadcast_index, where
from tilewright.dialects.loop.analysis import flat_index
from tilewright.dialects.loop.scalar import Scalar, as_scalar, guarded, margins_of
from tilewright.dialects.loop.tensors import Tensor, compute
from tilewright.symbolic import Dim, Shape, format_shape
from tilewright.tensor_type import STORED


def with_axis(values: Shape, axis: int, value: Dim) -> Shape:
    return (*values[:axis], value, *values[axis + 1 :])


def reshape_groups(source: Shape, target: Shape) -> list[tuple[range, range]]:
    """Pair up the shortest runs of axes that hold the same elements. Unit axes join the run they touch."""
    groups, i, j = [], 0, 0
    for end in range(1, len(source)):
        size = sym.product(source[i:end])
        match = next((k for k in range(j + 1, len(target)) if sym.product(target[j:k]) == size), None)
        if match is not None and size != 0:
            groups.append((range(i, end), range(j, match)))
            i, j = end, match
    return [*groups, (range(i, len(source)), range(j, len(target)))]


def only_splits(source: Shape, target: Shape) -> bool:
    """Whether reading through this reshape needs no division."""
    return all(sum(source[axis] != 1 for axis in run) <= 1 for run, _ in reshape_groups(source, target))


@declare(Kind.STRIDED)
def reshape(x: Tensor, *, shape: Sizes) -> Tensor:
    problem = f"can't reshape {format_shape(x.shape)} to {format_shape(shape)}"
    require_equal(sym.product(x.shape), sym.product(shape), problem)
    groups = reshape_groups(x.shape, shape)

    def element(*i: Dim) -> Scalar:
        indices: list[Dim] = [0] * x.rank
        for source, target in groups:
            flat = flat_index(i[target.start : target.stop], shape[target.start : target.stop])
            axes = [axis for axis in source if x.shape[axis] != 1]
            for axis, index in zip(
                axes, sym.digits(flat, tuple(x.shape[axis] for axis in axes)), strict=True
            ):
                indices[axis] = index
        return x[indices]

    return compute(shape, element, "reshape")


@gradient_of(reshape)
def _reshape_gradient(g: Term, _: Term, x: Term, *, shape: Shape) -> Gradients:
    return [g.reshape(x.shape)]


@declare(Kind.STRIDED)
def transpose(x: Tensor, *, axes: Ints) -> Tensor:
    """Axis k of the result is axis `axes[k]` of the operand."""
    expect(
        sorted(axes) == list(range(x.rank)),
        f"{list(axes)} is no order of the axes of {format_shape(x.shape)}",
    )
    shape = [x.shape[axis] for axis in axes]
    return compute(shape, lambda *i: x[[i[axes.index(axis)] for axis in range(x.rank)]], "transpose")


@gradient_of(transpose)
def _transpose_gradient(g: Term, *_: Term, axes: tuple[int, ...]) -> Gradients:
    return [g.transpose([axes.index(axis) for axis in range(g.rank)])]


@declare(Kind.STRIDED)
def broadcast_to(x: Tensor, *, shape: Sizes) -> Tensor:
    problem = f"can't broadcast {format_shape(x.shape)} to {format_shape(shape)}"
    expect(x.rank <= len(shape), problem)
    for size, target in zip(reversed(x.shape), reversed(shape), strict=False):
        if size != 1:
            require_equal(size, target, problem)
    return compute(shape, lambda *i: x[broadcast_index(x.shape, i)], "broadcast")


@gradient_of(broadcast_to)
def _broadcast_gradient(g: Term, _: Term, x: Term, *, shape: Shape) -> Gradients:
    return [collapse_sum(g, x.shape)]


def stretches(shape: Shape, target: Shape) -> bool:
    """Whether the shape may broadcast to the target."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(
        a == 1 or not (sym.prove_less(a, b) or sym.prove_less(b, a)) for a, b in pairs
    )


def collapse_sum(x: Term, shape: Shape) -> Term:
    """Undo a broadcast from `shape`: sum along the axes that it added or stretched."""
    expect(stretches(shape, x.shape), f"can't collapse {format_shape(x.shape)} to {format_shape(shape)}")
    extra = x.rank - len(shape)
    summed = x.sum([axis for axis, size in enumerate((1,) * extra + shape) if size == 1])
    return summed.reshape(summed.shape[extra:]).broadcast_to(shape)


@declare(Kind.STRIDED, "slice")
def strided_slice(x: Tensor, *, starts: Sizes, sizes: Sizes, steps: Ints) -> Tensor:
    """Along each axis, `size` elements from `start` on, `step` apart."""
    expect(len(starts) == len(sizes) == len(steps) == x.rank, f"slice needs {x.rank} starts, sizes and steps")
    expect(0 not in steps, "a slice's step can't be 0")
    for extent, start, size, step in zip(x.shape, starts, sizes, steps, strict=True):
        if size != 0:
            first, last = (start, start + (size - 1) * step)[:: 1 if step > 0 else -1]
            require_at_most(0, first, f"the slice starts before {format_shape(x.shape)} does")
            require_at_most(last + 1, extent, f"the slice ends after {format_shape(x.shape)} does")
    return compute(
        sizes, lambda *i: x[[a + k * s for a, k, s in zip(starts, i, steps, strict=True)]], "slice"
    )


def part(x: Term, axis: int, start: Dim, size: Dim, step: int = 1) -> Term:
    """A slice along one axis."""
    starts, steps = with_axis((0,) * x.rank, axis, start), with_axis((1,) * x.rank, axis, step)
    return emit(strided_slice, x, starts=starts, sizes=with_axis(x.shape, axis, size), steps=steps)


def flipped(x: Term, axis: int) -> Term:
    return x if x.shape[axis] == 1 else part(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def padded(x: Term, amounts: Mapping[int, tuple[Dim, Dim]], value: float = 0) -> Term:
    """`amounts` has what goes before and after some axes."""
    before, after = ([amounts.get(axis, (0, 0))[side] for axis in range(x.rank)] for side in (0, 1))
    return x if set(before + after) <= {0} else emit(pad, x, value, before=before, after=after)


def spaced(x: Term, axis: int, step: int) -> Term:
    """With step - 1 zeros after each element along the axis."""
    if step == 1:
        return x
    apart = padded(x.reshape((*x.shape[: axis + 1], 1, *x.shape[axis + 1 :])), {axis + 1: (0, step - 1)})
    return apart.reshape(with_axis(x.shape, axis, x.shape[axis] * step))


@gradient_of(strided_slice)
def _slice_gradient(g: Term, _: Term, x: Term, *, starts: Shape, sizes: Shape, steps: Ints) -> Gradients:
    amounts = {}
    for axis, (start, size, step) in enumerate(zip(starts, sizes, steps, strict=True)):
        if step < 0:
            g, start = flipped(g, axis), start + (size - 1) * step
        g = spaced(g, axis, abs(step))
        amounts[axis] = start, x.shape[axis] - start - g.shape[axis]
    return [padded(g, amounts)]


@declare(Kind.INJECTIVE)
def concat(a: Tensor, b: Tensor, *, axis: Int) -> Tensor:
    """Two operands, since all values of an IRDL variadic must have one type. See `ops.concatenate`."""
    expect_dtype("concat", STORED, a, b)
    expect_axes(a, axis)
    problem = f"can't join {format_shape(a.shape)} and {format_shape(b.shape)} along axis {axis}"
    expect(a.rank == b.rank, problem)
    pairs = enumerate(zip(a.shape, b.shape, strict=True))
    shape = [m + n if k == axis else require_equal(m, n, problem) for k, (m, n) in pairs]

    def element(*i: Dim) -> Scalar:
        past = i[axis] - a.shape[axis]
        return guarded([past], lambda: b[with_axis(i, axis, past)], lambda: a[i])

    return compute(shape, element, "concat")


@gradient_of(concat)
def _concat_gradient(g: Term, _: Term, a: Term, b: Term, *, axis: int) -> Gradients:
    start: Dim = 0
    # Of a tree of joins, each leaf's gradient is one slice of the whole.
    if (view := g.made_by(strided_slice)) is not None and set(view[1]["steps"]) == {1}:
        (whole,), attributes = view
        if with_axis(whole.shape, axis, g.shape[axis]) == g.shape:
            g, start = whole, attributes["starts"][axis]
    return [part(g, axis, start, a.shape[axis]), part(g, axis, start + a.shape[axis], b.shape[axis])]


def read_padded(x: Tensor, indices: Shape, fill: Scalar) -> Scalar:
    """`x[indices]`, or `fill` outside the tensor."""
    return guarded(margins_of(indices, x.shape), lambda: x[indices], lambda: fill)


@declare(Kind.INJECTIVE)
def pad(x: Tensor, value: Tensor, *, before: Sizes, after: Sizes) -> Tensor:
    """Surround with a scalar `value`. A negative amount crops."""
    expect_dtype("pad", STORED, x, value)
    expect(value.rank == 0, f"pad needs a scalar value, not {value.type}")
    expect(len(before) == len(after) == x.rank, f"pad needs {x.rank} amounts before and after")
    shape = [sum(parts) for parts in zip(before, x.shape, after, strict=True)]

    def element(*i: Dim) -> Scalar:
        return read_padded(x, tuple(k - low for k, low in zip(i, before, strict=True)), value[()])

    return compute(shape, element, "pad")


@gradient_of(pad)
def _pad_gradient(g: Term, _: Term, x: Term, value: Term, *, before: Shape, after: Shape) -> Gradients:
    is_border = emit(pad, number(0, "bool").broadcast_to(x.shape), 1, before=before, after=after)
    inside = emit(pad, g, 0, before=[-n for n in before], after=[-n for n in after])
    return [inside, emit(where, is_border, g, 0)]


@declare(Kind.INJECTIVE)
def iota(*, length: Size) -> Tensor:
    """0, 1, 2... as int64."""
    return compute([length], as_scalar, "iota")


@declare(Kind.INJECTIVE)
def size_value(*, value: Size) -> Tensor:
    """A symbolic size as an int64 scalar."""
    return compute([], lambda: as_scalar(value), "size")
