"""Finds softmax(queries @ keys, scaled and masked) @ values, and rewrites it to run a tile at a time.

The scores of all queries then never exist together, so memory is linear in the length of the sequence.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import constants, ops
from tilewright.dialects.graph.attention import DTYPES, attention_scores, attention_values
from tilewright.dialects.graph.contraction import matmul, pack
from tilewright.dialects.graph.declare import Kind
from tilewright.dialects.graph.elementwise import divide, isnan, multiply, where
from tilewright.dialects.graph.in_place import is_view_of_written
from tilewright.dialects.graph.movement import broadcast_to, reshape, strided_slice, transpose
from tilewright.dialects.graph.reduction import softmax
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import producer, users
from tilewright.passes.graph.rewrite import Sweep, rewrite
from tilewright.passes.registry import register
from tilewright.targets import Target
from tilewright.targets.tiles import lanes

# How many elementwise ops deep the scores and the masks are followed.
_MOST_STEPS = 8
# A scale this near 1 can move to another factor with no risk of overflow or underflow that matters.
_MILD = 2.0**-16, 2.0**16


@register("fuse-attention")
def fuse_attention(module: Module, target: Target) -> None:
    """Replace the products and the softmax of attention by ops on tiles of queries."""
    rewrite(module, [([matmul], partial(_attention, target))])


def _attention(target: Target, op: ir.Operation, _: Sweep) -> ir.Value | None:
    result, (weights, values) = type_of(op.result), op.operands
    normalising, nan_to_zero = _softmax_behind(weights)
    if normalising is None or result.dtype not in DTYPES or type_of(weights).shape[:-1] != result.shape[:-1]:
        return None
    path = _path_to_product(normalising.operands[0], _MOST_STEPS)
    if path is None or 0 in (*type_of(weights).shape, *(n for x in op.operands for n in type_of(x).shape)):
        return None
    product, *steps = path
    queries, keys = product.operands
    count, width = result.shape[-2], lanes(target, result.dtype)
    # With a few queries, as in decoding, most lanes would be idle.
    if sym.prove_less(2 * count, width) or is_view_of_written(keys) or is_view_of_written(values):
        return None
    if type_of(queries).shape[:-1] != result.shape[:-1] or type_of(queries).shape[-1] == 0:
        return None
    tiles = _Tiles(result.rank, width if sym.prove_nonnegative(width - count) else 2 * width)

    keys, scale, group = _as_stored(_swapped(tiles.with_rank(keys)))
    queries = tiles.of(queries if scale == 1 else multiply(queries, constants.scalar(scale, result.dtype)))
    scores, before = attention_scores(queries, keys, group=group), product.result
    for step in steps:
        operands = [scores if each == before else tiles.of_mask(each) for each in step.operands]
        scores, before = _rebuilt(step, operands), step.result
    values, group = _ungrouped(tiles.with_rank(values))
    tiled = attention_values(scores, values, group=group, nan_to_zero=int(nan_to_zero))
    *batch, count_of_tiles, per_tile, depth = type_of(tiled).shape
    padded = reshape(tiled, shape=(*batch, count_of_tiles * per_tile, depth))
    return strided_slice(padded, starts=[0] * result.rank, sizes=result.shape, steps=[1] * result.rank)


def _softmax_behind(weights: ir.Value) -> tuple[ir.Operation | None, bool]:
    """A softmax along the last axis that nothing else needs, and whether its NaNs are turned to zeros."""
    guard, uses = ops.produced_by(weights, where), 1
    if len(users(weights)) != 1:
        return None, False
    if guard is not None:
        test, zero, weights = guard.operands
        found, uses = ops.produced_by(test, isnan), 2
        if found is None or found.operands[0] != weights or len(users(test)) != 1:
            return None, False
        if constants.scalar_value(zero) != 0 or type_of(guard.result) != type_of(weights):
            return None, False
    op = ops.produced_by(weights, softmax)
    if op is None or len(users(weights)) != uses or ops.attributes(op)["axis"] != type_of(weights).rank - 1:
        return None, False
    return op, guard is not None


def _path_to_product(value: ir.Value, steps_left: int) -> list[ir.Operation] | None:
    """A matmul, and the elementwise ops that lead from it to the value and nowhere else."""
    op = producer(value)
    if op is None or len(users(value)) != 1 or (declared := ops.declaration(op)) is None:
        return None
    if declared is matmul:
        return [op]
    for operand in op.operands if declared.kind is Kind.ELEMENTWISE and steps_left else ():
        if type_of(operand) == type_of(value) and (path := _path_to_product(operand, steps_left - 1)):
            return [*path, op]
    return None


def _rebuilt(step: ir.Operation, operands: list[ir.Value]) -> ir.Value:
    """A division costs as much as a dozen multiply-adds."""
    if ops.declaration(step) is divide and (divisor := _mild_number(operands[1])):
        return multiply(operands[0], constants.scalar(1 / divisor, type_of(step.result).dtype))
    return ops.rebuild(step, *operands)


def _mild_number(value: ir.Value) -> float | None:
    number = constants.scalar_value(value) if type_of(value).rank == 0 else None
    return number if number is not None and _MILD[0] <= abs(number) <= _MILD[1] else None


def _swapped(x: ir.Value) -> ir.Value:
    """With the last two axes exchanged. A scale stays outermost, and two transposes become one."""
    op, rank = ops.produced_by(x, transpose, multiply), type_of(x).rank
    axes = [*range(rank - 2), rank - 1, rank - 2]
    if op is not None and ops.declaration(op) is multiply and _mild_number(op.operands[1]):
        return multiply(_swapped(op.operands[0]), op.operands[1])
    if op is not None and ops.declaration(op) is transpose:
        x, axes = op.operands[0], [ops.attributes(op)["axes"][k] for k in axes]
    return x if axes == sorted(axes) else transpose(x, axes=axes)


def _as_stored(keys: ir.Value) -> tuple[ir.Value, float, int]:
    """Without a scale, which the queries can take as they are packed, and without repeated heads."""
    scaling, scale = ops.produced_by(keys, multiply), 1.0
    if scaling is not None and (number := _mild_number(scaling.operands[1])):
        keys, scale = scaling.operands[0], number
    keys, group = _ungrouped(keys)
    return keys, scale, group


def _ungrouped(x: ir.Value) -> tuple[ir.Value, int]:
    """Grouped-query attention repeats each head of the keys and values, by a broadcast and a reshape."""
    merging, shape = ops.produced_by(x, reshape), type_of(x).shape
    spread = merging and ops.produced_by(merging.operands[0], broadcast_to)
    if spread is None or len(shape) < 3 or len(wide := type_of(spread.result).shape) != len(shape) + 1:
        return x, 1
    *batch, heads, group, length, depth = wide
    is_repeated = type_of(spread.operands[0]).shape == (*batch, heads, 1, length, depth)
    if not (is_repeated and isinstance(group, int) and shape == (*batch, heads * group, length, depth)):
        return x, 1
    return reshape(spread.operands[0], shape=(*batch, heads, length, depth)), group


@dataclass(frozen=True)
class _Tiles:
    """Takes (..., queries, n) to (..., tiles, n, width)."""

    rank: int
    width: int

    def with_rank(self, x: ir.Value) -> ir.Value:
        shape = type_of(x).shape
        return x if len(shape) == self.rank else reshape(x, shape=(1,) * (self.rank - len(shape)) + shape)

    def of(self, x: ir.Value) -> ir.Value:
        return pack(
            transpose(x, axes=(*range(self.rank - 2), self.rank - 1, self.rank - 2)), width=self.width
        )

    def of_mask(self, x: ir.Value) -> ir.Value:
        """It need only broadcast to the scores. One that is computed is computed in tiles to begin with."""
        return self._followed(x, range(self.rank - type_of(x).rank, self.rank), _MOST_STEPS)

    def _followed(self, x: ir.Value, places: Sequence[int], steps_left: int) -> ir.Value:
        """`places` has the scores' axis for each of x's. That of an axis of size 1 doesn't matter."""
        shape, op = type_of(x).shape, producer(x)
        spans = {place: size for place, size in zip(places, shape, strict=True) if size != 1}
        is_square = spans.keys() >= {self.rank - 2, self.rank - 1}
        if op is None or not (is_square and steps_left) or (declared := ops.declaration(op)) is None:
            return self._stored(x, places, spans)
        inner = type_of(op.operands[0]).shape if len(op.operands) else ()
        if declared is transpose:
            axes = ops.attributes(op)["axes"]
            return self._followed(
                op.operands[0], [places[axes.index(k)] for k in range(len(axes))], steps_left
            )
        if declared is reshape and [size for size in inner if size != 1] == list(spans.values()):
            kept = iter(spans)
            return self._followed(op.operands[0], [0 if n == 1 else next(kept) for n in inner], steps_left)
        if declared is not broadcast_to and declared.kind is not Kind.ELEMENTWISE:
            return self._stored(x, places, spans)
        operands = [
            self._followed(each, places[len(places) - type_of(each).rank :], steps_left - 1)
            for each in op.operands
        ]
        return operands[0] if declared is broadcast_to else ops.rebuild(op, *operands)

    def _stored(self, x: ir.Value, places: Sequence[int], spans: Mapping[int, sym.Dim]) -> ir.Value:
        if not places:
            return x
        if list(spans) != sorted(spans):
            x = transpose(x, axes=sorted(range(len(places)), key=places.__getitem__))
        *batch, queries, keys = shape = [spans.get(axis, 1) for axis in range(self.rank)]
        return reshape(x, shape=(*batch, 1, keys, 1)) if queries == 1 else self.of(reshape(x, shape=shape))
