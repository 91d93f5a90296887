"""Attention, as the products, the sum and the softmax that it is made of, and rotary embeddings."""

import math
from collections.abc import Sequence

from tilewright.dialects.graph import contraction, elementwise, reduction
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    along,
    concatenate,
    equal,
    expect_broadcasts_to,
    padded,
    positions,
    sliced,
    stack,
    take,
    transposed,
    where,
    with_new_axis,
)
from tilewright.frontends.broadcasting import stretched
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.onnx.tensors import dtype_of
from tilewright.frontends.rearranging import with_heads_repeated
from tilewright.frontends.values import Operand, Value, apply, require_at_most, require_equal, scalar
from tilewright.symbolic import Dim, format_shape
from tilewright.tensor_type import FLOATS, accumulator


def split_heads(x: Value, heads: Dim) -> Value:
    """(batch, length, heads * size) as (batch, heads, length, size)."""
    expect(
        x.rank == 3 and (not isinstance(heads, int) or heads > 0), f"can't split {x.type} into {heads} heads"
    )
    return transposed(x.reshape((*x.shape[:2], heads, x.shape[2] // heads)), [0, 2, 1, 3])


def merge_heads(x: Value) -> Value:
    batch, heads, length, size = x.shape
    return transposed(x, [0, 2, 1, 3]).reshape((batch, length, heads * size))


def _for_each_head(x: Value, heads: Dim) -> Value:
    if (own := x.shape[1]) == heads:
        return x
    require_equal(heads // own * own if own != 0 else -1, heads, f"{heads} heads can't share {own} of keys")
    return with_heads_repeated(x, heads)


def barrier(is_allowed: Value, dtype: str, height: float = -math.inf) -> Value:
    return where(is_allowed, 0, scalar(height, accumulator(dtype)))


def attend(
    q: Value, k: Value, v: Value, scale: float | None, biases: Sequence[Value], softcap: float = 0
) -> tuple[Value, list[Value]]:
    """The result, and the scores after each step, in float32 or wider. A row that sees no key is 0."""
    expect(q.rank == k.rank == v.rank == 4, f"can't attend with {q.type}, {k.type} and {v.type}")
    q, k, v = (_for_each_head(x.astype(accumulator(q.dtype)), q.shape[1]) for x in (q, k, v))
    size = q.shape[3]
    usual: Operand = (
        max(size, 1) ** -0.5 if isinstance(size, int) else 1 / apply(elementwise.sqrt, scalar(size, q.dtype))
    )
    scores = apply(contraction.matmul, q, transposed(k, [0, 1, 3, 2])) * (usual if scale is None else scale)
    capped = apply(elementwise.tanh, scores / softcap) * softcap if softcap > 0 else scores
    if not biases:
        weights = apply(reduction.softmax, capped, axis=3)
        return apply(contraction.matmul, weights, v), [scores, capped, capped, weights]
    first, *rest = (stretched(bias.astype(q.dtype), scores.shape) for bias in biases)
    expect_broadcasts_to(bias := sum(rest, first), scores.shape)
    weights = apply(reduction.softmax, biased := capped + bias, axis=3)
    is_blind = equal(apply(reduction.reduce_max, bias, axes=range(bias.rank)[-1:]), -math.inf)
    y = where(is_blind, 0, apply(contraction.matmul, weights, v))
    return y, [scores, capped, biased, where(is_blind, 0, weights)]


def window_barriers(places: Value, keys: Dim, left: int, right: int, dtype: str) -> list[Value]:
    """`places` are those of the queries, with a last axis of 1. A negative bound is none."""
    ahead = positions(keys) - places
    return [barrier(ahead * sign <= bound, dtype) for sign, bound in ((-1, left), (1, right)) if bound >= 0]


def _attention(node: Node, q: Value, k: Value, v: Value, *optional: Value | None) -> list[Value]:
    mask, past_key, past_value, lengths = (*optional, *[None] * 4)[:4]
    expect((past_key is None) == (past_value is None), "past_key and past_value must be given together")
    expect(past_key is None or lengths is None, "nonpad_kv_seqlen can't be given together with a past")
    is_flat, heads, shared = q.rank == 3, node.attribute("q_num_heads", 0), node.attribute("kv_num_heads", 0)
    if is_flat:
        q, k, v = split_heads(q, heads), split_heads(k, shared), split_heads(v, shared)
    expect(q.rank == k.rank == v.rank == 4, "Q, K and V must all have three axes, or all four")
    fresh, places = k.shape[2], along(positions(q.shape[2]), 0, 2)
    if past_key and past_value:
        k, v = concatenate([past_key, k], 2), concatenate([past_value, v], 2)
    keys, biases = k.shape[2], []
    if mask is not None:
        expect(mask.rank > 0, "attn_mask needs at least one axis")
        require_at_most(mask.shape[-1], keys, f"attn_mask has {mask.shape[-1]} columns for {keys} keys")
        bias = barrier(mask, q.dtype) if mask.dtype == "bool" else mask.astype(accumulator(q.dtype))
        after = [*[0] * (mask.rank - 1), keys - mask.shape[-1]]
        biases.append(bias if after[-1] == 0 else padded(bias, [0] * mask.rank, after, "constant", -math.inf))
    if lengths is not None:
        lengths = lengths.reshape((q.shape[0], 1, 1, 1))
        biases.append(barrier(positions(keys) < lengths, q.dtype))
    places = places + (keys - fresh if lengths is None else lengths - q.shape[2])
    left, right = node.attribute("left_window_size", -1), node.attribute("right_window_size", -1)
    biases += window_barriers(places, keys, left, 0 if node.flag("is_causal") else right, q.dtype)

    precision, stage = dtype_of(node.attribute("softmax_precision", 1)), node.integer("qk_matmul_output_mode")
    expect(
        precision in FLOATS and stage in range(4), "softmax_precision or qk_matmul_output_mode is not valid"
    )
    wide = q.astype("float64") if precision == "float64" else q
    y, scores = attend(wide, k, v, node.attribute("scale"), biases, node.real("softcap"))
    return [(merge_heads(y) if is_flat else y).astype(q.dtype), k, v, scores[stage].astype(q.dtype)]


def rotated(x: Value, cosines: Value, sines: Value, is_interleaved: bool) -> Value:
    """x is (batch, heads, length, size), and the tables (batch, length, pairs). Only that many pairs turn."""
    problem = f"tables of {format_shape(cosines.shape)} can't rotate {format_shape(x.shape)}"
    expect(x.rank == 4 and cosines.rank == sines.rank == 3, problem)
    pairs, size, wide = cosines.shape[2], x.shape[3], accumulator(x.dtype)
    require_at_most(2 * pairs, size, problem)
    cosine, sine = (with_new_axis(table.astype(wide), 1) for table in (cosines, sines))
    starts, step = ((0, 1), 2) if is_interleaved else ((0, pairs), 1)
    a, b = (sliced(x, {3: (start, pairs, step)}).astype(wide) for start in starts)
    turned = stack([a * cosine - b * sine, a * sine + b * cosine], 3 + is_interleaved)
    turned = turned.reshape((*x.shape[:3], 2 * pairs)).astype(x.dtype)
    return (
        turned
        if size == 2 * pairs
        else concatenate([turned, sliced(x, {3: (2 * pairs, size - 2 * pairs, 1)})], 3)
    )


def _rotary_embedding(
    node: Node, x: Value, cosines: Value, sines: Value, places: Value | None = None
) -> Value:
    heads = node.attribute("num_heads", 0)
    split = x if x.rank == 4 else split_heads(x, heads)
    tables = [table if places is None else take(table, places, 0) for table in (cosines, sines)]
    expect(
        all(table.rank == 3 for table in tables), "the caches need two axes with position_ids, or else three"
    )
    pairs = (node.size("rotary_embedding_dim") or split.shape[3]) // 2
    cosines, sines = (sliced(table, {2: (0, pairs, 1)}) for table in tables)
    y = rotated(split, cosines, sines, node.flag("interleaved"))
    return y if x.rank == 4 else merge_heads(y)


CONVERTERS: dict[str, Converter] = {"Attention": _attention, "RotaryEmbedding": _rotary_embedding}
