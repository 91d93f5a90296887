"""Slices, splits and padding."""

from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.slices import python_cut
from tilewright.frontends.arrays import axis_of, chunks, drop_axes, item, padded, parts, sliced, take
from tilewright.frontends.tensorflow.node import Converter, Node, signed
from tilewright.frontends.values import Value, require_at_most, require_equal, scalar
from tilewright.symbolic import Dim


def _strided_slice(node: Node, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    starts, ends, steps = node.entries(begin), node.entries(end), node.integers(strides, "the strides")
    expect(len(starts) == len(ends) == len(steps), "begin, end and strides differ in length")
    no_start, no_end, dots, added, dropped = (
        {k for k in range(len(steps)) if mask >> k & 1}
        for mask in (node[f"{name}_mask"] for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis"))
    )
    unnamed = x.rank - (len(steps) - len(dots | added))
    expect(unnamed >= 0 and len(dots) < 2, f"the slice doesn't fit {x.type}")

    cuts: dict[int, tuple[Dim, Dim, int]] = {}
    shape: list[Dim] = []
    axis = 0
    for k, (start, stop, step) in enumerate(zip(starts, ends, steps, strict=True)):
        if k in dots:
            shape += x.shape[axis : axis + unnamed]
            axis += unnamed
            continue
        if k in added:
            shape.append(1)
            continue
        if k not in dropped:
            first, last = None if k in no_start else signed(start), None if k in no_end else signed(stop)
            cuts[axis] = python_cut(x.shape[axis], first, last, step)
            shape.append(cuts[axis][1])
        elif isinstance(start, int):
            problem = f"the index {start} is out of range for axis {axis} of {x.type}"
            require_at_most(start + 1 if start >= 0 else -start, x.shape[axis], problem)
            cuts[axis] = (start if start >= 0 else x.shape[axis] + start, 1, 1)
        else:
            index = start.astype("int64") if isinstance(start, Value) else scalar(start, "int64")
            x = take(x, index.reshape([1]), axis)
        axis += 1
    return (sliced(x, cuts) if cuts else x).reshape((*shape, *x.shape[axis:]))


def _slice(node: Node, x: Value, begin: Value, size: Value) -> Value:
    starts, sizes = node.sizes(begin), node.sizes(size, open_size=True)
    expect(len(starts) == len(sizes) == x.rank, f"a slice of {x.type} needs {x.rank} starts and sizes")
    counts = [x.shape[axis] - starts[axis] if size == -1 else size for axis, size in enumerate(sizes)]
    return sliced(x, {axis: (starts[axis], count, 1) for axis, count in enumerate(counts)})


def _split(node: Node, axis: Value, x: Value) -> list[Value]:
    expect(node["num_split"] > 0, "num_split must be positive")
    return chunks(x, node["num_split"], node.integer(axis, "the axis"))


def _split_by_sizes(node: Node, x: Value, size_splits: Value, split_dim: Value) -> list[Value]:
    axis, sizes = (
        axis_of(node.integer(split_dim, "the axis"), x.rank),
        node.sizes(size_splits, open_size=True),
    )
    problem = f"can't split axis {axis} of {x.type} into parts of sizes {sizes}"
    expect(sizes.count(-1) < 2, problem)
    return parts(x, axis, [x.shape[axis] - 1 - sum(sizes) if size == -1 else size for size in sizes])


def _unpack(node: Node, x: Value) -> list[Value]:
    axis, count = axis_of(node["axis"], x.rank), node["num"]
    require_equal(x.shape[axis], count, f"can't unpack axis {axis} of {x.type} into {count} tensors")
    return [drop_axes(sliced(x, {axis: (k, 1, 1)}), [axis]) for k in range(count)]


def _pad(node: Node, x: Value, paddings: Value, fill: Value | None = None) -> Value:
    amounts = node.sizes(paddings)
    expect(len(amounts) == 2 * x.rank, f"padding {x.type} takes {x.rank} pairs of amounts")
    mode = node.choice("mode", "REFLECT", "SYMMETRIC").lower() if node.op == "MirrorPad" else "constant"
    return padded(x, amounts[::2], amounts[1::2], mode, item(fill, "constant_values") if fill else 0)


CONVERTERS: dict[str, Converter] = {
    "MirrorPad": _pad,
    "Pad": _pad,
    "PadV2": _pad,
    "Slice": _slice,
    "Split": _split,
    "SplitV": _split_by_sizes,
    "StridedSlice": _strided_slice,
    "Unpack": _unpack,
}
