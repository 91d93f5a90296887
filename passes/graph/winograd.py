"""Computes 3x3 convolutions with fewer products, where that outweighs the transforms and the larger weights.

The rounding error is a few times a direct sum's, and goes by the largest input near a result. An infinity or
a NaN spreads to all the results of the tiles that it touches.
"""

from functools import partial

from mlir import ir

from tilewright import symbolic as sym
from tilewright.backend.evaluate import is_constant
from tilewright.dialects.graph import constants, ops
from tilewright.dialects.graph.contraction import matmul_packed, pack
from tilewright.dialects.graph.elementwise import cast
from tilewright.dialects.graph.movement import reshape, transpose
from tilewright.dialects.graph.window import conv, conv_packed
from tilewright.dialects.graph.winograd import PAIRS, filter_transform, winograd_input, winograd_output
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.passes.graph.choose_layouts import absorb_padding
from tilewright.passes.graph.rewrite import Sweep, rewrite
from tilewright.passes.registry import register
from tilewright.symbolic import Dim, Shape
from tilewright.targets import Target
from tilewright.targets.tiles import tile_columns

# What it costs to transform a value and pass it on, in multiply-adds.
_TRANSFORM = 16
# The share of the direct cost above which the gain is not worth the memory.
_WORTHWHILE = 0.75
# Stands in for an image's symbolic height or width.
_TYPICAL_SIDE = 28


@register("winograd")
def winograd(module: Module, target: Target) -> None:
    """Use Winograd's algorithm for float32 3x3 convolutions with constant filters and enough channels."""
    rewrite(module, [([conv], absorb_padding), ([conv], partial(_transform, module, target))])


def _transform(module: Module, target: Target, op: ir.Operation, _: Sweep) -> ir.Value | None:
    x, w = op.operands
    attributes, result = ops.attributes(op), type_of(op.result)
    form = type_of(w).shape[2:], attributes["strides"], attributes["dilations"], attributes["groups"]
    if form != ((3, 3), (1, 1), (1, 1), 1) or result.dtype != "float32" or not is_constant(w):
        return None
    # Enough padding would make a result of an empty image, which has no edge to read at.
    sides = zip(type_of(x).shape[2:], attributes["before"], attributes["after"], strict=True)
    if not all(sym.prove_less(0, size) or sym.prove_less(a + b, 3) for size, a, b in sides):
        return None
    (filters, channels, *_window), (batch, _filters, *sizes) = type_of(w).static_shape, result.shape
    if (
        type_of(x).shape[1] != channels
        or (tile := _choose_tile(target, batch, tuple(sizes), channels, filters)) is None
    ):
        return None
    tiles, side = [sym.ceildiv(size, tile) for size in sizes], tile + 2
    count = batch * sym.product(tiles)

    x = winograd_input(transpose(x, axes=(0, 2, 3, 1)), tile=tile, before=attributes["before"], tiles=tiles)
    panels = _transformed_panels(module, w, tile, tile_columns(target, "float32", filters, count == 1))
    # Each point is a group of a convolution with a window of one.
    x = reshape(x, shape=(1, count, side * side * channels))
    y = conv_packed(x, panels, window=(1,), strides=(1,), dilations=(1,), filters=filters)
    y = winograd_output(reshape(y, shape=(batch, *tiles, side, side, filters)), sizes=sizes)
    return transpose(y, axes=(0, 3, 1, 2))


def _choose_tile(target: Target, batch: Dim, sizes: Shape, channels: int, filters: int) -> int | None:
    images = batch if isinstance(batch, int) else 1
    height, width = (size if isinstance(size, int) else _TYPICAL_SIDE for size in sizes)
    # In the time that a weight takes to come from memory, it could have been used so many times.
    fetch = 24 if target.vector_bytes > 32 else 16

    def cost(tile: int) -> int:
        count = images * -(-height // tile) * -(-width // tile)
        products = max(count, fetch) * channels * filters
        return (tile + 2) ** 2 * (products + _TRANSFORM * count * (channels + filters))

    best, direct = min(PAIRS, key=cost), 9 * max(images * height * width, fetch) * channels * filters
    return best if cost(best) < _WORTHWHILE * direct else None


def _transformed_panels(module: Module, w: ir.Value, tile: int, width: int) -> ir.Value:
    """Packed first, while the weights are still small. The sums are in float64, and so are rounded once."""
    filters, channels, *_ = type_of(w).shape
    panels = pack(transpose(reshape(w, shape=(filters, channels, 9)), axes=(2, 1, 0)), width=width)
    shape = type_of(panels).shape[1:]
    rows = reshape(cast(panels, dtype="float64"), shape=(1, 9, sym.product(shape)))
    matrix = constants.constant(filter_transform(tile), module.weights)
    values = cast(matmul_packed(matrix, rows, columns=sym.product(shape)), dtype="float32")
    return reshape(values, shape=((tile + 2) ** 2, *shape))
