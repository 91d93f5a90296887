"""The two halves of attention, on tiles of queries. Fusion joins them, with the masks between, in one kernel.

Scores are kept transposed, with a tile's queries along the last axis. Vectors then run across queries, so
that keys and values are read where they lie, and the softmax never has to combine the lanes of a vector.
"""

from collections.abc import Callable
from typing import TypeAlias

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Int, Size
from tilewright.dialects.graph.declare import Kind, declare, expect, expect_dtype, require_equal
from tilewright.dialects.loop.scalar import Scalar, all_nonnegative, apply, guarded, lowest, select
from tilewright.dialects.loop.scaled import factor_of, least_finite, reduce_scaled, scaled
from tilewright.dialects.loop.tensors import (
    Reduction,
    Tensor,
    compute,
    inlined,
    reduce_axis,
    reduce_sum,
    reducer,
)
from tilewright.symbolic import Dim, Shape, format_shape
from tilewright.tensor_type import HALVES

Sum: TypeAlias = Reduction | Scalar
DTYPES, ONLINE_DTYPES = ("float32", "float64"), ("float32",)
# The names of the blocks, which the default schedule goes by.
SCORES, MASKED, TOP, WEIGHTS, TOTAL, WEIGHTED = BLOCKS = tuple(
    f"attention_{name}" for name in ("scores", "masked", "top", "weights", "total", "weighted")
)
RUNNING = "attention_running"

# One instruction, where a maximum that keeps NaN takes several. A NaN score still reaches the total.
# It starts finite, so that keys that are all masked weigh 0, and not NaN.
_reduce_top = reducer(lambda top, score: select(score > top, score, top), least_finite)


def _sharing(shared: Tensor, tiles: Tensor, group: int, problem: str) -> tuple[Dim, ...]:
    """For each leading axis, how many entries of `tiles` meet one of `shared`. A 0 stands for all."""
    expect(shared.rank >= 2 and tiles.rank == shared.rank + 1 and group > 0, problem)
    steps: list[Dim] = []
    for axis, (own, other) in enumerate(zip(shared.shape[:-2], tiles.shape, strict=False)):
        steps.append(0 if own == 1 else group if axis == shared.rank - 3 else 1)
        if own != 1:
            require_equal(own * steps[-1], other, problem)
    return tuple(steps)


def _shared_index(steps: Shape, indices: Shape) -> Shape:
    return tuple(0 if step == 0 else sym.floordiv(k, step) for step, k in zip(steps, indices, strict=False))


def _beside(x: Tensor, partner: Tensor) -> Tensor:
    """Keys and values may be stored in half precision."""
    if x.dtype not in HALVES or partner.dtype != "float32":
        return x
    return inlined(compute(x.shape, lambda *i: x[i].astype("float32"), x.name))


def _scorer(name: str, queries: Tensor, keys: Tensor, group: int) -> Callable[[Shape, Dim, Dim], Sum]:
    """The score at the indices of a tile, of a key and of one of the tile's queries."""
    keys = _beside(keys, queries)
    expect_dtype(name, DTYPES, queries, keys)
    problem = f"can't score queries {format_shape(queries.shape)} with keys {format_shape(keys.shape)}"
    steps = _sharing(keys, queries, group, problem)
    k = reduce_axis(require_equal(queries.shape[-2], keys.shape[-1], problem))
    return lambda tile, key, query: reduce_sum(
        keys[(*_shared_index(steps, tile), key, k)] * queries[(*tile, k, query)], k
    )


@declare(Kind.ANCHOR, widens=False)
def attention_scores(queries: Tensor, keys: Tensor, *, group: Int) -> Tensor:
    """(..., tiles, depth, width) and (..., keys, depth) give (..., tiles, keys, width).

    The keys' leading axes broadcast, and along the last of those `group` heads share one.
    """
    score = _scorer("attention_scores", queries, keys, group)
    shape = (*queries.shape[:-2], keys.shape[-2], queries.shape[-1])
    return compute(shape, lambda *i: score(i[:-2], *i[-2:]), SCORES)


@declare(Kind.ANCHOR, widens=False)
def attention_chunk_scores(queries: Tensor, keys: Tensor, *, group: Int, chunk: Size) -> Tensor:
    """`attention_scores`, worked out for `chunk` keys at a time. The last key fills up the last chunk."""
    score = _scorer("attention_chunk_scores", queries, keys, group)
    tiles, count, width = queries.shape[:-2], keys.shape[-2], queries.shape[-1]
    chunks = compute(
        (*tiles, _count_of_chunks(count, chunk), chunk, width),
        lambda *i: score(i[:-3], sym.minimum(i[-3] * chunk + i[-2], count - 1), i[-1]),
        SCORES,
    )

    def element(*i: Dim) -> Scalar:
        return chunks[(*i[:-2], sym.floordiv(i[-2], chunk), sym.mod(i[-2], chunk), i[-1])]

    return compute((*tiles, count, width), element, "scores")


def _count_of_chunks(keys: Dim, chunk: Dim) -> Dim:
    expect(sym.prove_less(0, chunk), f"a chunk must hold at least one key, and {chunk} may be less")
    return sym.ceildiv(keys, chunk)


def _value_reader(scores: Tensor, values: Tensor, group: int) -> Callable[[Shape, Dim, Dim], Scalar]:
    """The value at the indices of a tile, of a key and of a channel."""
    problem = f"can't weigh values {format_shape(values.shape)} by scores {format_shape(scores.shape)}"
    steps = _sharing(values, scores, group, problem)
    require_equal(scores.shape[-2], values.shape[-2], problem)
    return lambda tile, key, channel: values[(*_shared_index(steps, tile), key, channel)]


def _softmax_sums(
    masked: Tensor, value: Callable[[Shape, Dim, Dim], Scalar], depth: Dim
) -> tuple[Tensor, Tensor, Tensor]:
    """For each query of (..., keys, width): its top score, its total weight and its weighted values."""
    k, queries = reduce_axis(masked.shape[-2]), (*masked.shape[:-2], masked.shape[-1])
    top = compute(queries, lambda *i: _reduce_top(masked[(*i[:-1], k, i[-1])], k), TOP)
    weights = compute(masked.shape, lambda *i: apply("exp", masked[i] - top[(*i[:-2], i[-1])]), WEIGHTS)
    total = compute(queries, lambda *i: reduce_sum(weights[(*i[:-1], k, i[-1])], k), TOTAL)

    def weigh(*i: Dim) -> Sum:
        return reduce_sum(weights[(*i[:-2], k, i[-2])] * value(i[:-2], k, i[-1]), k)

    return top, total, compute((*queries, depth), weigh, WEIGHTED)


def _mean(weighted: Scalar, total: Scalar, keys: Dim, nan_to_zero: int) -> Scalar:
    """The total is 0 where every key is masked, and NaN where a score is NaN or infinite."""
    mean = weighted * (1 / total)
    if nan_to_zero:
        return select(total > 0, mean, 0)
    has_keys = all_nonnegative([keys - 1])
    return mean if has_keys is None else select(has_keys, mean, 0)


@declare(Kind.ANCHOR, widens=False)
def attention_values(scores: Tensor, values: Tensor, *, group: Int, nan_to_zero: Int) -> Tensor:
    """The softmax of (..., tiles, keys, width) along the keys, times (..., keys, depth).

    That gives (..., tiles, width, depth). With `nan_to_zero`, a query whose softmax is NaN gives zeros.
    """
    values = _beside(values, scores)
    expect_dtype("attention_values", DTYPES, scores, values)
    value, masked = _value_reader(scores, values, group), compute(scores.shape, lambda *i: scores[i], MASKED)
    _, total, weighted = _softmax_sums(masked, value, values.shape[-1])
    return compute(
        weighted.shape,
        lambda *i: _mean(weighted[i], total[i[:-1]], scores.shape[-2], nan_to_zero),
        "attention",
    )


@declare(Kind.ANCHOR, widens=False)
def attention_online(scores: Tensor, values: Tensor, *, group: Int, nan_to_zero: Int, chunk: Size) -> Tensor:
    """`attention_values` with an online softmax: each chunk's sums join those under a running maximum."""
    values = _beside(values, scores)
    expect_dtype("attention_online", ONLINE_DTYPES, scores, values)
    value, depth = _value_reader(scores, values, group), values.shape[-1]
    *tiles, keys, width = scores.shape
    c = reduce_axis(count := _count_of_chunks(keys, chunk))

    def score(*i: Dim) -> Scalar:
        key = i[-3] * chunk + i[-2]
        return guarded([keys - 1 - key], lambda: scores[(*i[:-3], key, i[-1])], lambda: lowest(scores.dtype))

    top, total, weighted = _softmax_sums(
        compute((*tiles, count, chunk, width), score, MASKED),
        lambda i, k, channel: value(i[:-1], sym.minimum(i[-1] * chunk + k, keys - 1), channel),
        depth,
    )

    def join(*i: Dim) -> Sum:
        """The total is one more channel, since two reductions could not share the loop over chunks."""
        query = (*i[:-2], c, i[-2])
        part = guarded([depth - 1 - i[-1]], lambda: weighted[(*query, i[-1])], lambda: total[query])
        return reduce_scaled(scaled(top[query], part), c)

    running = compute((*tiles, width, depth + 1), join, RUNNING)

    def element(*i: Dim) -> Scalar:
        return _mean(factor_of(running[i]), factor_of(running[(*i[:-1], depth)]), keys, nan_to_zero)

    return compute((*tiles, width, depth), element, "attention")


SCORING, WEIGHING = (attention_scores, attention_chunk_scores), (attention_values, attention_online)
