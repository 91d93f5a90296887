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
from tilewright.dialects.graph.movement import reshape, strided_slice, transpose
from tilewright.dialects.graph.window import conv, conv_packed
from tilewright.dialects.graph.winograd import (
    PAIRS,
    conv_winograd,
    filter_transform,
    winograd_input,
    winograd_output,
)
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import producer
from tilewright.passes.graph.choose_layouts import absorb_padding
from tilewright.passes.graph.rewrite import Rules, Sweep, elementwise_ops, rewrite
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
# A shorter row of tiles would not make up for reading the panels.
_FEWEST_ACROSS = 12
# So many floats stay in one core's share of the last cache.
_CACHED_VALUES = 1 << 20


@register("winograd")
def winograd(module: Module, target: Target) -> None:
    """On a CPU, use Winograd's algorithm for float32 3x3 convolutions with many constant filters."""
    if target.gpu:
        return
    rules: Rules = [
        ([conv], absorb_padding),
        ([conv], partial(_transform, module, target)),
        (elementwise_ops(), _before_the_cut),
    ]
    rewrite(module, rules)


def _transform(module: Module, target: Target, op: ir.Operation, _: Sweep) -> ir.Value | None:
    x, w = op.operands
    attributes, result = ops.attributes(op), type_of(op.result)
    form = type_of(w).shape[2:], attributes["strides"], attributes["dilations"]
    if form != ((3, 3), (1, 1), (1, 1)) or result.dtype != "float32" or not is_constant(w):
        return None
    # Enough padding would make a result of an empty image, which has no edge to read at.
    sides = zip(type_of(x).shape[2:], attributes["before"], attributes["after"], strict=True)
    if not all(sym.prove_less(0, size) or sym.prove_less(a + b, 3) for size, a, b in sides):
        return None
    (filters, channels, *_window), (batch, _filters, *sizes) = type_of(w).static_shape, result.shape
    groups = attributes["groups"]
    filters //= groups
    if (
        type_of(x).shape[1] != groups * channels
        or (tile := _choose_tile(target, batch, tuple(sizes), channels, filters)) is None
    ):
        return None
    tiles, side = [sym.ceildiv(size, tile) for size in sizes], tile + 2
    count = batch * sym.product(tiles)

    x, patches = (
        transpose(x, axes=(0, 2, 3, 1)),
        {"tile": tile, "before": attributes["before"], "tiles": tiles},
    )
    width = tile_columns(target, "float32", filters, count == 1)
    panels = _transformed_panels(module, reshape(w, shape=(groups, filters, channels, 9)), tile, width)
    values_a_tile = side * side * (channels + filters)
    if groups == 1 and _is_better_fused(count, tiles[1], type_of(panels).size, values_a_tile):
        y = conv_winograd(x, panels, filters=filters, **patches)
        y = reshape(y, shape=(batch, *(tile * n for n in tiles), filters))
        return _cut(transpose(y, axes=(0, 3, 1, 2)), result.shape)
    x = winograd_input(x, **patches)
    # Each point of each group is a group of a convolution with a window of one.
    x = reshape(x, shape=(1, count, side * side * groups * channels))
    y = conv_packed(x, panels, window=(1,), strides=(1,), dilations=(1,), filters=filters)
    y = winograd_output(reshape(y, shape=(batch, *tiles, side, side, groups * filters)), sizes=sizes)
    return transpose(y, axes=(0, 3, 1, 2))


def _is_better_fused(count: Dim, across: Dim, weights: Dim, values_a_tile: int) -> bool:
    """One kernel reads all the panels for each row of tiles. Three pass all the tiles' values on."""
    is_small = sym.prove_less(count * values_a_tile, _CACHED_VALUES)
    is_narrow = isinstance(across, int) and across < _FEWEST_ACROSS
    return not is_small and not is_narrow and sym.prove_less(weights, _CACHED_VALUES)


def _cut(y: ir.Value, shape: Shape) -> ir.Value:
    return y if type_of(y).shape == shape else strided_slice(y, starts=(0,) * 4, sizes=shape, steps=(1,) * 4)


def _before_the_cut(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """A bias and an activation are applied to whole tiles, where they can join the convolution's kernel."""
    shape, operands, padded = type_of(op.result).shape, [], set()
    for operand in op.operands:
        if type_of(operand).shape == shape and (whole := _uncut(operand)) is not None:
            operand = whole
            padded.add(type_of(whole).shape)
        elif any(size != 1 for size in type_of(operand).shape[-2:]):
            return None
        operands.append(operand)
    return _cut(ops.rebuild(op, *operands), shape) if len(padded) == 1 else None


def _uncut(value: ir.Value) -> ir.Value | None:
    """The whole tiles, if `value` is what `_cut` left of them."""
    cut = ops.produced_by(value, strided_slice)
    if cut is None or (ops.attributes(cut)["starts"], ops.attributes(cut)["steps"]) != ((0,) * 4, (1,) * 4):
        return None
    whole, op = cut.operands[0], producer(cut.operands[0])
    while (declared := ops.declaration(op)) is not conv_winograd:
        if op is None or not (declared in (reshape, transpose) or ops.is_elementwise(op)):
            return None
        size = type_of(op.result).size
        op = next((producer(operand) for operand in op.operands if type_of(operand).size == size), None)
    return whole if type_of(whole).shape[:2] == type_of(value).shape[:2] else None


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
    """From (groups, filters, channels, 9), packed first, while the weights are still small.

    The sums are in float64, and so are rounded once.
    """
    panels = pack(transpose(w, axes=(3, 0, 2, 1)), width=width)
    shape = type_of(panels).shape[1:]
    rows = reshape(cast(panels, dtype="float64"), shape=(1, 9, sym.product(shape)))
    matrix = constants.constant(filter_transform(tile), module.weights)
    values = cast(matmul_packed(matrix, rows, columns=sym.product(shape)), dtype="float32")
    return reshape(values, shape=((tile + 2) ** 2 * shape[0], *shape[1:]))
