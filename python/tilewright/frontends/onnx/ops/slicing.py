"""Slice and Split."""

from collections.abc import Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.slices import slice_bound
from tilewright.frontends import late
from tilewright.frontends.arrays import (
    axes_of,
    axis_of,
    clip,
    full,
    parts,
    positions,
    size_from,
    sliced,
    stack,
    take,
    where,
)
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.values import Value, apply, require_at_most, scalar
from tilewright.limits import MAX_BYTES
from tilewright.symbolic import Dim


def _slice(node: Node, x: Value, *inputs: Value | None) -> Value:
    starts, ends = node.entries("starts"), node.entries("ends")
    steps = node.entries("steps") or [scalar(1, "int64")] * len(starts)
    count = len(node.entries("axes")) if node.has("axes") else len(starts)
    expect(len(starts) == len(ends) == len(steps) == count, "starts, ends, axes and steps differ in length")
    if node.is_late("axes") and (given := inputs[2]) is not None:
        axes: Sequence[int] = range(x.rank)
        starts, ends, steps = (
            late.entries(late.spread(stack(row, 0), given, full([x.rank], whole, "int64")), [None] * x.rank)
            for row, whole in ((starts, 0), (ends, MAX_BYTES), (steps, 1))
        )
    else:
        axes = axes_of(node.integers("axes") if node.has("axes") else range(count), x.rank)
    cuts = {}
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        start, end, step = (None if each.elements is None else each.elements.item() for each in bounds)
        expect(step != 0, "a slice's step can't be 0")
        if start is None or end is None or not isinstance(step, int):
            x = _cut_late(x, axis, *bounds)
        else:
            cuts[axis] = _cut(x.shape[axis], start, end, step)
    return sliced(x, cuts) if cuts else x


def _cut(extent: Dim, start: Dim, end: Dim, step: int) -> tuple[Dim, Dim, int]:
    """The first position, the count and the step."""
    if step > 0:
        first = slice_bound(start, extent, 0, extent)
        span = slice_bound(end, extent, 0, extent) - first
    else:
        first = slice_bound(start, extent, 0, extent - 1)
        span = first - slice_bound(end, extent, -1, extent - 1)
    step = max(-MAX_BYTES, min(step, MAX_BYTES))
    return first, sym.maximum(sym.ceildiv(span, abs(step)), 0), step


def _cut_late(x: Value, axis: int, start: Value, end: Value, step: Value) -> Value:
    """`_cut`, worked out as the model runs."""
    extent, step = scalar(x.shape[axis], "int64"), clip(step, -MAX_BYTES, MAX_BYTES)
    back, stride = (step < 0).astype("int64"), apply(elementwise.absolute, step)
    first = clip(where(start < 0, start + extent, start), 0, extent - back)
    last = clip(where(end < 0, end + extent, end), -back, extent - back)
    count = clip((last - first) * (1 - 2 * back) + stride - 1, 0, None) / stride
    if step.elements is not None and step.elements.item() == 1:
        offset, size = late.sizes_from(stack([first, count], 0))
        return sliced(x, {axis: (offset, size, 1)})
    require_at_most(1, size_from(stride), "a slice's step can't be 0")
    return take(x, positions(size_from(count)) * step + first, axis)


def _split(node: Node, x: Value, *_: Value | None) -> list[Value]:
    axis, count = axis_of(node.integer("axis"), x.rank), node.output_count
    extent, sizes = x.shape[axis], node.shape("split")
    problem = f"can't split an axis of size {extent} into {count} parts"
    if sizes:
        expect(len(sizes) == count and not node.has("num_outputs"), f"{problem} of sizes {sizes}")
    elif node.has("num_outputs"):
        expect(node.integer("num_outputs") == count, f"num_outputs differs from the node's {count} outputs")
        chunk = sym.ceildiv(extent, count)
        sizes = [*[chunk] * (count - 1), extent - chunk * (count - 1)]
        require_at_most(0, sizes[-1], problem)
    else:
        sizes = [extent // count] * count
    return parts(x, axis, sizes)


CONVERTERS: dict[str, Converter] = {"Slice": _slice, "Split": _split}
