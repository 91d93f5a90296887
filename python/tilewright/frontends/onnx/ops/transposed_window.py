"""The ops that undo a sliding window: each element goes out to the places that its window covers."""

from collections.abc import Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph import updates
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import along, full, moved, padded, per_channel, positions, where
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.onnx.ops.window import declared_axes, kernel_sizes, padding_mode
from tilewright.frontends.transposed_conv import conv_transpose
from tilewright.frontends.values import Value, apply, require_equal, scalar
from tilewright.symbolic import Dim, format_shape


def _conv_transpose(node: Node, x: Value, w: Value, bias: Value | None = None) -> Value:
    axes, mode = declared_axes(node, x.shape, kernel_sizes(node, w)), padding_mode(node)
    extras, wanted = node.shape("output_padding") or [0] * len(axes), node.shape("output_shape")[-len(axes) :]
    if not wanted and mode.startswith("SAME"):
        wanted = [extent * axis.stride for extent, axis in zip(x.shape[2:], axes, strict=True)]
    fits = len(extras) == len(axes) and len(wanted) in (0, len(axes))
    expect(fits, f"output_padding and output_shape need {len(axes)} numbers")
    before, after = [], []
    for k, (axis, extent, extra) in enumerate(zip(axes, x.shape[2:], extras, strict=True)):
        cut = axis.covered(extent) + extra - wanted[k] if wanted else axis.before + axis.after
        half = sym.maximum(cut, 0) // 2
        before.append(
            axis.before if not wanted else half if mode == "SAME_UPPER" else sym.maximum(cut, 0) - half
        )
        after.append(cut - before[-1] - extra)
    y = conv_transpose(
        x,
        w,
        strides=[axis.stride for axis in axes],
        dilations=[axis.dilation for axis in axes],
        before=before,
        after=after,
        groups=node.integer("group"),
    )
    return y if bias is None else y + per_channel(bias, y, "B")


def _max_unpool(node: Node, x: Value, indices: Value, *_: Value | None) -> Value:
    axes = declared_axes(node, x.shape, node.integers("kernel_shape"))
    space = [
        axis.covered(count) - axis.before - axis.after for axis, count in zip(axes, x.shape[2:], strict=True)
    ]
    shape: Sequence[Dim] = node.shape("output_shape") or (*x.shape[:2], *space)
    expect(len(shape) == x.rank, f"output_shape needs {x.rank} sizes, not {len(shape)}")
    size = sym.product(shape)
    values, places = (each.reshape([x.type.size]) for each in (x, indices))
    places = where(places < 0, places - size, places)
    return apply(
        updates.scatter_along_axis, full([size], 0, x.dtype), values, places, axis=0, combine="replace"
    ).reshape(shape)


def _col2im(node: Node, x: Value, *_: Value) -> Value:
    space, block = node.shape("image_shape"), node.shape("block_shape")
    problem = f"columns of {format_shape(x.shape)} don't make an image of {space} in blocks of {block}"
    expect(x.rank == 3, problem)
    axes = declared_axes(node, (1, 1, *space), block)
    whole = [axis.before + extent + axis.after for axis, extent in zip(axes, space, strict=True)]
    counts = [axis.count(extent) for axis, extent in zip(axes, space, strict=True)]
    require_equal(x.shape[2], sym.product(counts), problem)
    places, rank = scalar(0, "int64"), 2 * len(axes)
    for k, axis in enumerate(axes):
        starts = along(positions(counts[k]) * axis.stride, len(axes) + k, rank)
        places = places * whole[k] + along(positions(axis.size) * axis.dilation, k, rank) + starts
    outer, size = (x.shape[0], x.shape[1] // sym.product(block)), places.type.size
    columns = moved(x.reshape((sym.product(outer), size)), 1, 0)
    zeros = full((sym.product(whole), columns.shape[1]), 0, x.dtype)
    image = apply(updates.scatter_nd, zeros, columns, places.reshape((size, 1)), combine="add")
    before, after = [-axis.before for axis in axes], [-axis.after for axis in axes]
    return padded(moved(image, 0, 1).reshape((*outer, *whole)), [0, 0, *before], [0, 0, *after], "constant")


CONVERTERS: dict[str, Converter] = {
    "Col2Im": _col2im,
    "ConvTranspose": _conv_transpose,
    "MaxUnpool": _max_unpool,
}
