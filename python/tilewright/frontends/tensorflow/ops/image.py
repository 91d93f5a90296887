"""Ops on images of (batch, height, width, channels): resizing, and moving blocks between axes."""

from collections.abc import Callable

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import moved, padded, positions, transposed
from tilewright.frontends.rearranging import depth_to_space, space_to_depth
from tilewright.frontends.resampling import cubic, interpolated, resized, source_places
from tilewright.frontends.tensorflow.node import Converter, Node
from tilewright.frontends.values import Value, apply, scalar
from tilewright.symbolic import Dim

# TensorFlow looks the weights of bicubic interpolation up in a table of this many steps.
_CUBIC_STEPS = 1024


def _places(node: Node, x: Value, size: Value) -> dict[int, Value]:
    sizes = node.sizes(size)
    expect(x.rank == 4 and len(sizes) == 2, f"can't resize {x.type} to {sym.format_shape(sizes)}")
    corners, centres = node["align_corners"], node["half_pixel_centers"]
    alignment = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
    return {axis: source_places(sizes[axis - 1], x.shape[axis], alignment) for axis in (1, 2)}


def _nearest(node: Node, x: Value, size: Value) -> Value:
    places = _places(node, x, size)
    for axis, at in places.items():
        if node["align_corners"]:
            places[axis] = at + 0.5
        elif node["half_pixel_centers"]:
            # Taking a half off and putting it back would round.
            step = scalar(x.shape[axis], "float32") / scalar(at.shape[0], "float32")
            places[axis] = (positions(at.shape[0]).astype("float32") + 0.5) * step
    return resized(x, places, "nearest")


def _bicubic(node: Node, x: Value, size: Value) -> Value:
    y, centres = x.astype("float32"), node["half_pixel_centers"]
    for axis, at in sorted(_places(node, x, size).items(), reverse=True):
        stepped = apply(elementwise.rint, at * _CUBIC_STEPS) / _CUBIC_STEPS
        y = interpolated(y, axis, stepped, cubic(-0.5 if centres else -0.75), 2, skips_outside=centres)
    return y


def _in_blocks(rearrange: Callable[[Value, int], Value]) -> Converter:
    def convert(node: Node, x: Value) -> Value:
        expect(x.rank == 4, f"{node.op} needs four axes, not {x.type}")
        if node.choice("data_format", "NHWC", "NCHW") == "NCHW":
            return rearrange(x, node["block_size"])
        return moved(rearrange(moved(x, 3, 1), node["block_size"]), 1, 3)

    return convert


def _blocks(node: Node, x: Value, block: Value, margins: Value) -> tuple[list[int], list[Dim], list[Dim]]:
    """The block's sizes, and the margins before and after each axis of `x`."""
    blocks, amounts = node.integers(block, "block_shape"), node.sizes(margins)
    fits = len(blocks) < x.rank and len(amounts) == 2 * len(blocks) and all(size > 0 for size in blocks)
    expect(fits, f"can't rearrange {x.type} in blocks of {blocks}")
    rest = [0] * (x.rank - 1 - len(blocks))
    return blocks, [0, *amounts[::2], *rest], [0, *amounts[1::2], *rest]


def _space_to_batch(node: Node, x: Value, block: Value, pads: Value) -> Value:
    blocks, before, after = _blocks(node, x, block, pads)
    x, count = padded(x, before, after, "constant"), len(blocks)
    outer = [extent // size for extent, size in zip(x.shape[1:], blocks, strict=False)]
    batch, rest = x.shape[0], x.shape[1 + count :]
    x = x.reshape((batch, *(size for pair in zip(outer, blocks, strict=True) for size in pair), *rest))
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, x.rank)]
    return transposed(x, order).reshape((sym.product(blocks) * batch, *outer, *rest))


def _batch_to_space(node: Node, x: Value, block: Value, crops: Value) -> Value:
    blocks, before, after = _blocks(node, x, block, crops)
    count, batch = len(blocks), x.shape[0] // sym.product(blocks)
    space, rest = [x.shape[1 + k] * blocks[k] for k in range(count)], x.shape[1 + count :]
    x = x.reshape((*blocks, batch, *x.shape[1:]))
    order = [
        count,
        *(axis for k in range(count) for axis in (count + 1 + k, k)),
        *range(2 * count + 1, x.rank),
    ]
    x = transposed(x, order).reshape((batch, *space, *rest))
    return padded(x, [-cut for cut in before], [-cut for cut in after], "constant")


CONVERTERS: dict[str, Converter] = {
    "BatchToSpaceND": _batch_to_space,
    "DepthToSpace": _in_blocks(depth_to_space),
    "ResizeBicubic": _bicubic,
    "ResizeBilinear": lambda node, x, size: resized(x.astype("float32"), _places(node, x, size), "linear"),
    "ResizeNearestNeighbor": _nearest,
    "SpaceToBatchND": _space_to_batch,
    "SpaceToDepth": _in_blocks(space_to_depth),
}
