"""Finds softmax(queries @ keys, scaled and masked) @ values, and rewrites it to run a tile at a time.

The scores of all queries then never exist together, so memory is linear in the length of the sequence.
"""

from functools import partial

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import constants, ops
from tilewright.dialects.graph.attention import (
    DTYPES,
    ONLINE_DTYPES,
    attention_chunk_scores,
    attention_online,
    attention_scores,
    attention_values,
)
from tilewright.dialects.graph.contraction import matmul
from tilewright.dialects.graph.declare import GraphOp
from tilewright.dialects.graph.elementwise import cast, divide, isnan, multiply, where
from tilewright.dialects.graph.movement import broadcast_to, reshape, strided_slice, transpose
from tilewright.dialects.graph.reduction import softmax
from tilewright.dialects.graph.variants import choose, first_rows, may_be_either
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import producer, users
from tilewright.passes.graph.query_tiles import QueryTiles
from tilewright.passes.graph.rewrite import Sweep, rewrite
from tilewright.passes.registry import register
from tilewright.targets import Target
from tilewright.targets.tiles import lanes
from tilewright.tensor_type import HALVES, TensorType, accumulator, itemsize

# How many elementwise ops deep the scores are followed.
_MOST_STEPS = 8
# A scale this near 1 can move to another factor with no risk of overflow or underflow that matters.
_MILD = 2.0**-16, 2.0**16
# Keys in a chunk of the online softmax. On a CPU, joining a chunk's sums costs as much as dozens of keys do.
_CHUNK, _GPU_CHUNK = 512, 64
# Queries in a tile on a GPU.
_GPU_WIDTH = 32


@register("fuse-attention")
def fuse_attention(module: Module, target: Target) -> None:
    """Replace the products and the softmax of attention by ops on tiles of queries."""
    rewrite(module, [([matmul], partial(_attention, target))])


def _attention(target: Target, op: ir.Operation, _: Sweep) -> ir.Value | None:
    result, (weights, values) = type_of(op.result), op.operands
    # On a GPU the scores are in float32 from the one product to the other, whatever casts lie between.
    dropped = HALVES if target.gpu else ()
    if (narrowing := producer(weights)) and _is_half_cast(narrowing, dropped) and len(users(weights)) == 1:
        weights = narrowing.operands[0]
    normalising, nan_to_zero = _softmax_behind(weights)
    dtypes = DTYPES + dropped
    if normalising is None or result.dtype not in dtypes or type_of(weights).shape[:-1] != result.shape[:-1]:
        return None
    path = _path_to_product(normalising.operands[0], _MOST_STEPS, dropped)
    if path is None or 0 in (*type_of(weights).shape, *(n for x in op.operands for n in type_of(x).shape)):
        return None
    queries, count, length = type_of(path[0].operands[0]), result.shape[-2], type_of(weights).shape[-1]
    if queries.shape[:-1] != result.shape[:-1] or queries.shape[-1] == 0:
        return None
    # With a few queries, as in decoding, most lanes would be idle.
    # A tile is two vectors, unless it is known that one is enough.
    few = (lanes(target, result.dtype) - 1) // 2 if isinstance(count, int) else lanes(target, result.dtype)
    if sym.prove_nonnegative(few - count):
        return None
    fused = _fused(target, path, values, nan_to_zero)
    if count == length or not may_be_either(count, few):
        return fused
    return choose(_unfused(path, values, nan_to_zero, few), fused, size=count, most=few)


def _unfused(path: list[ir.Operation], values: ir.Value, nan_to_zero: bool, most: int) -> ir.Value:
    """As it was, for the first few queries."""
    product, *steps = path
    scores, before = matmul(first_rows(product.operands[0], most), product.operands[1]), product.result
    for step in steps:
        operands = [scores if each == before else first_rows(each, most) for each in step.operands]
        scores, before = ops.rebuild(step, *operands), step.result
    weights = softmax(scores, axis=type_of(scores).rank - 1)
    if nan_to_zero:
        weights = where(isnan(weights), constants.scalar(0, type_of(weights).dtype), weights)
    return matmul(ops.converted(weights, type_of(values).dtype), values)


def _fused(target: Target, path: list[ir.Operation], values: ir.Value, nan_to_zero: bool) -> ir.Value:
    product, *steps = path
    stored = type_of(product.result)
    whole = TensorType(stored.shape, accumulator(stored.dtype))
    (count, length), width = whole.shape[-2:], _GPU_WIDTH // 2 if target.gpu else lanes(target, whole.dtype)
    # Narrow tiles also serve where wide ones would leave a GPU's multiprocessors idle.
    spare = target.gpu.multiprocessors * 2 * width - sym.product(whole.shape[:-1]) if target.gpu else -1
    is_narrow = sym.prove_nonnegative(width - count) or sym.prove_nonnegative(spare)
    tiles = QueryTiles(whole.rank, width if is_narrow else 2 * width)
    keys, scale, key_group = _as_stored(_swapped(tiles.with_rank(product.operands[1])))
    values, group = _ungrouped(tiles.with_rank(values))
    queries = _widened(product.operands[0])
    queries = tiles.of(queries if scale == 1 else multiply(queries, constants.scalar(scale, whole.dtype)))

    def halves(scoring: GraphOp, weighing: GraphOp, **chunk: sym.Dim) -> ir.Value:
        scores, before = scoring(queries, keys, group=key_group, **chunk), product.result
        for step in steps:
            operands = [scores if each == before else _widened(tiles.of_mask(each)) for each in step.operands]
            scores, before = _rebuilt(step, operands), step.result
        return weighing(scores, values, group=group, nan_to_zero=int(nan_to_zero), **chunk)

    longest = _longest_row(target, tiles.width)
    if whole.dtype not in ONLINE_DTYPES or sym.prove_nonnegative(longest - length):
        tiled = halves(attention_scores, attention_values)
    else:
        tiled = halves(attention_chunk_scores, attention_online, chunk=_chunk(target, length))
        if target.gpu is None and may_be_either(length, longest):
            tiled = choose(halves(attention_scores, attention_values), tiled, size=length, most=longest)
    tiled = ops.converted(tiled, type_of(values).dtype)
    *batch, count_of_tiles, per_tile, depth = type_of(tiled).shape
    padded = reshape(tiled, shape=(*batch, count_of_tiles * per_tile, depth))
    sizes = (*batch, count, depth)
    return strided_slice(padded, starts=[0] * whole.rank, sizes=sizes, steps=[1] * whole.rank)


def _widened(x: ir.Value) -> ir.Value:
    """Scores are never in half precision."""
    if (kind := type_of(x)).dtype not in HALVES:
        return x
    number = constants.scalar_value(x) if kind.rank == 0 else None
    return cast(x, dtype="float32") if number is None else constants.scalar(number, "float32")


def _longest_row(target: Target, width: int) -> int:
    """Up to so many keys, a tile's scores and weights fit in half the cache, and chunks gain nothing."""
    return _GPU_CHUNK if target.gpu else max(target.l2_bytes // (4 * width * itemsize("float32")), _CHUNK)


def _chunk(target: Target, length: sym.Dim) -> sym.Dim:
    """On a CPU the chunks are even, so that the last is not mostly padding."""
    if target.gpu:
        return _GPU_CHUNK
    spare = _CHUNK - 1 - sym.mod(length + _CHUNK - 1, _CHUNK)
    return _CHUNK - sym.floordiv(spare, sym.ceildiv(length, _CHUNK))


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


def _path_to_product(value: ir.Value, steps_left: int, halves: tuple[str, ...]) -> list[ir.Operation] | None:
    """A matmul, and the elementwise ops that lead from it to the value and nowhere else."""
    op = producer(value)
    if op is None or len(users(value)) != 1 or (declared := ops.declaration(op)) is None:
        return None
    if declared is matmul:
        return [op]
    for operand in op.operands if ops.is_elementwise(op) and steps_left else ():
        is_alike = type_of(operand) == type_of(value) or _is_half_cast(op, halves)
        if is_alike and (path := _path_to_product(operand, steps_left - 1, halves)):
            return [*path, op]
    return None


def _is_half_cast(op: ir.Operation, halves: tuple[str, ...]) -> bool:
    if ops.declaration(op) is not cast:
        return False
    return any(
        {type_of(op.operands[0]).dtype, type_of(op.result).dtype} == {"float32", half} for half in halves
    )


def _rebuilt(step: ir.Operation, operands: list[ir.Value]) -> ir.Value:
    """A division costs as much as a dozen multiply-adds."""
    if ops.declaration(step) is cast:
        return operands[0]
    if ops.declaration(step) is divide and (divisor := _mild_number(operands[1])):
        return multiply(operands[0], constants.scalar(1 / divisor, type_of(operands[0]).dtype))
    return ops.rebuild(step, *operands)


def _mild_number(value: ir.Value) -> float | None:
    number = constants.scalar_value(value) if type_of(value).rank == 0 else None
    return number if number is not None and _MILD[0] <= abs(number) <= _MILD[1] else None


def _swapped(x: ir.Value) -> ir.Value:
    """With the last two axes exchanged. A scale stays outermost, and two transposes become one."""
    op, axes = ops.produced_by(x, transpose, multiply), list(ops.swapped_axes(type_of(x).rank))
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
