"""The two halves of attention, on tiles of queries. Fusion joins them, with the masks between, in one kernel.

Scores are kept transposed, with a tile's queries along the last axis. Vectors then run across queries, so
that keys and values are read where they lie, and the softmax never has to combine the lanes of a vector.
"""

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Int
from tilewright.dialects.graph.declare import Kind, declare, expect, expect_dtype, require_equal
from tilewright.dialects.loop.scalar import Scalar, apply, lowest, select
from tilewright.dialects.loop.tensors import Reduction, Tensor, compute, reduce_axis, reduce_sum, reducer
from tilewright.symbolic import Dim, Shape, format_shape

DTYPES = ("float32", "float64")
# The names of the blocks, which the default schedule goes by.
SCORES, MASKED, TOP, WEIGHTS, TOTAL, WEIGHTED = BLOCKS = tuple(
    f"attention_{name}" for name in ("scores", "masked", "top", "weights", "total", "weighted")
)

# One instruction, where a maximum that keeps NaN takes several. A NaN score still reaches the total.
_reduce_top = reducer(lambda top, score: select(score > top, score, top), lowest)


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


@declare(Kind.ANCHOR, widens=False)
def attention_scores(queries: Tensor, keys: Tensor, *, group: Int) -> Tensor:
    """(..., tiles, depth, width) and (..., keys, depth) give (..., tiles, keys, width).

    The keys' leading axes broadcast, and along the last of those `group` heads share one.
    """
    expect_dtype("attention_scores", DTYPES, queries, keys)
    problem = f"can't score queries {format_shape(queries.shape)} with keys {format_shape(keys.shape)}"
    steps = _sharing(keys, queries, group, problem)
    k = reduce_axis(require_equal(queries.shape[-2], keys.shape[-1], problem))

    def element(*i: Dim) -> Reduction | Scalar:
        return reduce_sum(keys[(*_shared_index(steps, i), i[-2], k)] * queries[(*i[:-2], k, i[-1])], k)

    return compute((*queries.shape[:-2], keys.shape[-2], queries.shape[-1]), element, SCORES)


@declare(Kind.ANCHOR, widens=False)
def attention_values(scores: Tensor, values: Tensor, *, group: Int, nan_to_zero: Int) -> Tensor:
    """The softmax of (..., tiles, keys, width) along the keys, times (..., keys, depth).

    That gives (..., tiles, width, depth). With `nan_to_zero`, a query whose softmax is NaN gives zeros.
    """
    expect_dtype("attention_values", DTYPES, scores, values)
    problem = f"can't weigh values {format_shape(values.shape)} by scores {format_shape(scores.shape)}"
    steps = _sharing(values, scores, group, problem)
    k = reduce_axis(require_equal(scores.shape[-2], values.shape[-2], problem))
    queries = (*scores.shape[:-2], scores.shape[-1])

    masked = compute(scores.shape, lambda *i: scores[i], MASKED)
    top = compute(queries, lambda *i: _reduce_top(masked[(*i[:-1], k, i[-1])], k), TOP)
    weights = compute(scores.shape, lambda *i: apply("exp", masked[i] - top[(*i[:-2], i[-1])]), WEIGHTS)
    total = compute(queries, lambda *i: reduce_sum(weights[(*i[:-1], k, i[-1])], k), TOTAL)

    def weigh(*i: Dim) -> Reduction | Scalar:
        return reduce_sum(weights[(*i[:-2], k, i[-2])] * values[(*_shared_index(steps, i), k, i[-1])], k)

    weighted = compute((*queries, values.shape[-1]), weigh, WEIGHTED)

    def element(*i: Dim) -> Scalar:
        # The top score's weight is 1, so the total is only less where there are no keys.
        divisor = total[i[:-1]]
        mean = weighted[i] * (1 / select(divisor < 1, 1, divisor))
        return select(divisor != divisor, 0, mean) if nan_to_zero else mean

    return compute(weighted.shape, element, "attention")
