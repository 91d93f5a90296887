"""Moves products and convolutions to the layouts that their fast kernels want.

The conversions are ordinary ops. On weights they fold away; between layers `sink-views` cancels them.
"""

from functools import partial

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import constants, ops
from tilewright.dialects.graph.adjoints import Term
from tilewright.dialects.graph.contraction import matmul, matmul_packed, pack
from tilewright.dialects.graph.conv_gradients import conv_filter_gradient, filter_gradient_by_conv
from tilewright.dialects.graph.implicit_gemm import conv_implicit
from tilewright.dialects.graph.movement import pad, reshape, transpose
from tilewright.dialects.graph.window import conv, conv_depthwise, conv_packed, conv_padded
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.passes.graph.few_rows import is_better_unpacked
from tilewright.passes.graph.padding import pads_in_place
from tilewright.passes.graph.rewrite import Rules, Sweep, rewrite
from tilewright.passes.registry import register
from tilewright.targets import Target
from tilewright.targets.tiles import lanes, tile_columns
from tilewright.tensor_type import accumulator

_FEWEST_CHANNELS = 8


@register("choose-layouts")
def choose_layouts(module: Module, target: Target) -> None:
    """Put convolutions channels last, and for a CPU pack the right operands of products in panels."""
    rules: Rules = [
        ([matmul], _join_rows if target.gpu else partial(_pack_matmul, target)),
        ([conv_filter_gradient], _filter_gradient_as_conv),
        ([conv], absorb_padding),
        ([conv], partial(_pack_conv, target)),
    ]
    rewrite(module, rules)


def absorb_padding(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """Zeros around a convolution's image become its own padding, which may need no copy."""
    x, w = op.operands
    if (padding := ops.produced_by(x, pad)) is None or constants.scalar_value(padding.operands[1]) != 0:
        return None
    merged = {}
    for side, amounts in ops.attributes(padding).items():
        own = ops.attributes(op)[side]
        if amounts[:2] != (0, 0) or not all(map(sym.prove_nonnegative, (*amounts, *own))):
            return None
        merged[side] = [a + b for a, b in zip(amounts[2:], own, strict=True)]
    return ops.rebuild(op, padding.operands[0], w, **merged)


def _panels(target: Target, matrix: ir.Value, rows: sym.Dim, run: sym.Dim) -> ir.Value:
    """`run` is how many terms of a sum lie side by side in the other operand."""
    tensor = type_of(matrix)
    width = lanes(target, tensor.dtype)
    if sym.prove_nonnegative(width - 4 * tensor.shape[-1]) and sym.prove_nonnegative(run - 16 * width):
        # So few columns would leave most of a vector empty. Apart, each is summed with vectors along it.
        return pack(matrix, width=1)
    return pack(matrix, width=tile_columns(target, tensor.dtype, tensor.shape[-1], single_row=rows == 1))


def _join_rows(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """If all batches meet the same matrix, their rows make one product. Transposed ones would be copied."""
    a, b = op.operands
    left, right = type_of(a), type_of(b)
    if max(left.rank, right.rank) == 2 or any(size != 1 for size in right.shape[:-2]) or ops.before_swap(a):
        return None
    a = reshape(a, shape=(sym.product(left.shape[:-1]), left.shape[-1]))
    return reshape(matmul(a, reshape(b, shape=right.shape[-2:])), shape=type_of(op.result).shape)


def _pack_matmul(target: Target, op: ir.Operation, sweep: Sweep) -> ir.Value | None:
    a, b = op.operands
    left, right, result = type_of(a), type_of(b), type_of(op.result)
    if right.shape[-1] == 1:
        return None  # One column is contiguous as it is.
    if is_better_unpacked(op, sweep):
        return None
    if all(size == 1 for size in right.shape[:-2]):
        # All batches meet the same matrix, so their rows make one product.
        a = a if ops.before_swap(a) else reshape(a, shape=(sym.product(left.shape[:-1]), left.shape[-1]))
        b = reshape(b, shape=right.shape[-2:])
    # A half-precision left operand is widened beforehand, or each tile would convert it number by number.
    # The panels stay narrow: they are converted in whole vectors, once for all the rows of a tile.
    y = matmul_packed(
        ops.converted(a, accumulator(left.dtype)),
        _panels(target, b, *type_of(a).shape[-2:]),
        columns=right.shape[-1],
    )
    return reshape(ops.converted(y, result.dtype), shape=result.shape)


def _filter_gradient_as_conv(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """Copies in which the terms of each sum lie side by side pay, unless there are very few channels."""
    x, g = map(Term, op.operands)
    if not all(isinstance(size, int) and size > 0 for size in (*x.shape[1:], *g.shape[1:])):
        return None
    if sym.prove_less(type_of(op.result).shape[-2], _FEWEST_CHANNELS):
        return None
    return filter_gradient_by_conv(x, g, **ops.attributes(op)).value


def _pack_conv(target: Target, op: ir.Operation, _: Sweep) -> ir.Value | None:
    x, w = op.operands
    filters, depth, *window = type_of(w).shape
    if not all(isinstance(size, int) for size in (filters, *window)) or type_of(w).size == 0:
        return None
    attributes, result = ops.attributes(op), type_of(op.result)
    groups, space = attributes["groups"], range(2, result.rank)
    steps = {"strides": attributes["strides"], "dilations": attributes["dilations"]}

    x = transpose(x, axes=(0, *space, 1))
    before, after = attributes["before"], attributes["after"]
    if depth == 1 and filters == groups:
        w = reshape(transpose(w, axes=(*space, 1, 0)), shape=(*window, filters))
        y = conv_depthwise(x, w, before=before, after=after, **steps)
    else:
        w = reshape(w, shape=(groups, filters // groups, depth, *window))
        w = transpose(w, axes=(0, *(axis + 1 for axis in space), 2, 1))
        w = reshape(w, shape=(groups, sym.product(window) * depth, filters // groups))
        panels = partial(_panels, target, w, sym.product((result.shape[0], *result.shape[2:])), depth)
        geometry = {"window": window, "filters": filters // groups, **steps}
        if target.gpu:
            y = conv_implicit(x, w, window=window, before=before, after=after, **steps)
        elif pads_in_place(op, target):
            y = conv_padded(x, panels(), before=before, after=after, **geometry)
        else:
            x = pad(x, constants.scalar(0, result.dtype), before=(0, *before, 0), after=(0, *after, 0))
            y = conv_packed(ops.converted(x, accumulator(result.dtype)), panels(), **geometry)
        y = reshape(ops.converted(y, result.dtype), shape=(result.shape[0], *result.shape[2:], filters))
    return transpose(y, axes=(0, result.rank - 1, *range(1, result.rank - 1)))
