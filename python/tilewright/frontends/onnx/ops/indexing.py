"""Ops that pick elements by position: slices, gathers, padding and triangles."""

import itertools

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, indexing, movement
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.frontends.arrays import (
    along,
    axes_of,
    axis_of,
    clip,
    expect_rank,
    item,
    positions,
    sliced,
    where,
)
from tilewright.frontends.folding import is_beyond_any_size, less
from tilewright.frontends.onnx.node import Converter, Node, static
from tilewright.frontends.values import Value, apply, require_at_most, require_equal, scalar
from tilewright.symbolic import Dim
from tilewright.tensor_type import MAX_BYTES


def _slice(node: Node, x: Value, *_: Value | None) -> Value:
    starts, ends = node.numbers("starts"), node.numbers("ends")
    axes = axes_of(node.integers("axes") if node.has("axes") else range(len(starts)), x.rank)
    steps = [static(step, "steps") for step in node.numbers("steps")] or [1] * len(starts)
    expect(
        len(starts) == len(ends) == len(axes) == len(steps), "starts, ends, axes and steps differ in length"
    )
    expect(0 not in steps, "a slice's step can't be 0")
    rows = zip(axes, starts, ends, steps, strict=True)
    return sliced(x, {axis: _cut(x.shape[axis], start, end, step) for axis, start, end, step in rows})


def _cut(extent: Dim, start: Dim, end: Dim, step: int) -> tuple[Dim, Dim, int]:
    """The first position, the count and the step."""
    if step > 0:
        first = _bound(start, extent, 0, extent)
        span = _bound(end, extent, 0, extent) - first
    else:
        first = _bound(start, extent, 0, extent - 1)
        span = first - _bound(end, extent, -1, extent - 1)
    step = max(-MAX_BYTES, min(step, MAX_BYTES))
    return first, sym.maximum(sym.ceildiv(span, abs(step)), 0), step


def _bound(index: Dim, extent: Dim, low: Dim, high: Dim) -> Dim:
    if is_beyond_any_size(index):
        return high if sym.prove_nonnegative(index) else sym.minimum(low, high)
    return sym.minimum(sym.maximum(index + extent * less(index, 0), low), high)


def _split(node: Node, x: Value, *_: Value | None) -> list[Value]:
    axis, count = axis_of(node.integer("axis"), x.rank), node.output_count
    extent, sizes = x.shape[axis], node.shape("split")
    problem = f"can't split an axis of size {extent} into {count} parts"
    if sizes:
        problem += f" of sizes {sizes}"
        expect(len(sizes) == count and not node.has("num_outputs"), problem)
    elif node.has("num_outputs"):
        expect(node.integer("num_outputs") == count, f"num_outputs differs from the node's {count} outputs")
        chunk = sym.ceildiv(extent, count)
        sizes = [*[chunk] * (count - 1), extent - chunk * (count - 1)]
        require_at_most(0, sizes[-1], problem)
    else:
        sizes = [extent // count] * count
    *starts, total = itertools.accumulate([0, *sizes])
    require_equal(total, extent, problem)
    return [sliced(x, {axis: (start, size, 1)}) for start, size in zip(starts, sizes, strict=True)]


def _gather(op: GraphOp) -> Converter:
    return lambda node, x, indices: apply(op, x, indices, axis=axis_of(node.integer("axis"), x.rank))


def _gather_nd(node: Node, x: Value, indices: Value) -> Value:
    return apply(indexing.gather_nd, x, indices, batch_dims=node.attribute("batch_dims", 0))


def _pad(node: Node, x: Value, _: Value | None = None, fill: Value | None = None, *__: Value | None) -> Value:
    axes = axes_of(node.integers("axes"), x.rank) if node.has("axes") else range(x.rank)
    pads, mode = node.sizes("pads"), node.choice("mode", "constant", "edge", "reflect", "wrap")
    expect(
        len(pads) == 2 * len(axes), f"padding {len(axes)} axes takes {2 * len(axes)} pads, not {len(pads)}"
    )
    before: list[Dim] = [0] * x.rank
    after = list(before)
    for axis, low, high in zip(axes, pads, pads[len(axes) :], strict=False):
        before[axis], after[axis] = low, high
        require_at_most(0, low + x.shape[axis] + high, f"the pads {pads} crop more than there is")
    value = item(fill, "constant_value") if fill else scalar(node.attribute("value", 0), x.dtype)
    if mode == "constant":
        return apply(movement.pad, x, value, before=before, after=after)
    for axis in axes:
        if (before[axis], after[axis]) != (0, 0):
            x = _pad_from_inside(x, axis, before[axis], after[axis], mode)
    return x


def _pad_from_inside(x: Value, axis: int, before: Dim, after: Dim, mode: str) -> Value:
    # Negative pads crop first, so what they remove is not repeated either.
    start = sym.maximum(-before, 0)
    extent = x.shape[axis] - start - sym.maximum(-after, 0)
    before, after = sym.maximum(before, 0), sym.maximum(after, 0)
    require_at_most(1, extent, f'can\'t pad an empty axis in the mode "{mode}"')
    index = positions(before + extent + after) - before
    if mode == "edge":
        index = clip(index, 0, extent - 1)
    elif mode == "wrap":
        index = apply(elementwise.remainder, index, extent)
    else:
        period = sym.maximum(2 * (extent - 1), 1)
        phase = apply(elementwise.remainder, index, period)
        index = apply(elementwise.minimum, phase, scalar(period, "int64") - phase)
    return apply(indexing.take, x, index + start, axis=axis)


def _trilu(node: Node, x: Value, k: Value | None = None) -> Value:
    expect_rank(x, 2)
    diagonal = positions(x.shape[-1]) - along(positions(x.shape[-2]), 0, 2)
    limit = item(k, "k") if k else 0
    return where(diagonal >= limit if node.flag("upper") else diagonal <= limit, x, 0)


CONVERTERS: dict[str, Converter] = {
    "Gather": _gather(indexing.take),
    "GatherElements": _gather(indexing.take_along_axis),
    "GatherND": _gather_nd,
    "Pad": _pad,
    "Slice": _slice,
    "Split": _split,
    "Trilu": _trilu,
}
