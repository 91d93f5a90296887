"""The ops of `attention.py` are differentiated as the products and the softmax that they stand for."""

from tilewright.dialects.graph.adjoints import Term, emit, expansion_of
from tilewright.dialects.graph.attention import (
    attention_chunk_scores,
    attention_online,
    attention_scores,
    attention_values,
)
from tilewright.dialects.graph.elementwise import isnan, where
from tilewright.dialects.graph.reduction import softmax
from tilewright.symbolic import Dim


def _for_each_tile(shared: Term, group: int) -> Term:
    """Keys or values, with the leading axes of the queries' tiles."""
    *leading, length, depth = shared.shape
    if leading and leading[-1] != 1 and group != 1:
        shared = shared.reshape((*leading, 1, length, depth)).broadcast_to((*leading, group, length, depth))
        leading[-1] *= group
    return shared.reshape((*leading, 1, length, depth))


@expansion_of(attention_scores)
@expansion_of(attention_chunk_scores)
def _scores(queries: Term, keys: Term, *, group: int, **_: Dim) -> Term:
    return _for_each_tile(keys, group) @ queries


@expansion_of(attention_values)
@expansion_of(attention_online)
def _values(scores: Term, values: Term, *, group: int, nan_to_zero: int, **_: Dim) -> Term:
    axis = scores.rank - 2
    if not nan_to_zero:
        return emit(softmax, scores, axis=axis).swapped() @ _for_each_tile(values, group)
    # The NaN is kept out of what is differentiated, since it would survive a product with zero.
    is_void = emit(isnan, emit(softmax, scores, axis=axis))
    weights = emit(where, is_void, 0, emit(softmax, emit(where, is_void, 0, scores), axis=axis))
    return weights.swapped() @ _for_each_tile(values, group)
