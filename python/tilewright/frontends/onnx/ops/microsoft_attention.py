"""The attention ops of ONNX Runtime's own domain."""

from tilewright import symbolic as sym
from tilewright.dialects.graph import indexing
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    along,
    broadcast_to,
    chunks,
    clip,
    concatenate,
    equal,
    item,
    parts,
    positions,
    sliced,
    stack,
    take,
    where,
    with_new_axis,
)
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.onnx.ops.attention import (
    attend,
    barrier,
    merge_heads,
    rotated,
    split_heads,
    window_barriers,
)
from tilewright.frontends.onnx.ops.contraction import matmul
from tilewright.frontends.onnx.schemas import Schema, written_schema
from tilewright.frontends.values import Value, apply, require_equal, scalar
from tilewright.symbolic import Dim


def _key_barrier(node: Node, mask: Value, q: Value, keys: Dim) -> Value:
    """A vector has where each row's keys end, and perhaps then where they start. Else it is 1 for a key."""
    batch = q.shape[0]
    if mask.rank == 1:
        extra, ends = mask.shape[0] - batch, mask.astype("int64")
        require_equal(
            extra, sym.minimum(sym.maximum(extra, 0), 1) * batch, "a mask needs batch or 2 * batch offsets"
        )
        end, start = (sliced(ends, {0: (at, batch, 1)}).reshape((batch, 1, 1, 1)) for at in (0, extra))
        is_seen = (positions(keys) < end) & (positions(keys) >= start * sym.minimum(extra, 1))
    else:
        expect(mask.rank in (2, 3), f"a mask needs one, two or three axes, not {mask.rank}")
        is_seen = mask.reshape((mask.shape[0], *[1] * (4 - mask.rank), *mask.shape[1:])) > 0
    return barrier(is_seen, q.dtype, node.real("mask_filter_value"))


def _masked_attention(
    node: Node, q: Value, k: Value, v: Value, past: Dim, mask: Value | None, bias: Value | None
) -> Value:
    node.ignore("mask_filter_value")
    biases = [each for each in (mask and _key_barrier(node, mask, q, k.shape[2]), bias) if each]
    if node.flag("unidirectional"):
        # A single query sees every key.
        last = where(scalar(q.shape[2], "int64") > 1, scalar(past, "int64"), k.shape[2])
        biases += window_barriers(along(positions(q.shape[2]), 0, 2) + last, k.shape[2], -1, 0, q.dtype)
    return merge_heads(attend(q, k, v, node.real("scale") or None, biases)[0]).astype(q.dtype)


def _attention(node: Node, x: Value, weights: Value, *optional: Value | None) -> list[Value | None]:
    bias, mask, past, attention_bias = (*optional, *[None] * 4)[:4]
    expect(not node.flag("do_rotary"), "do_rotary is not supported")
    expect(not node.flag("past_present_share_buffer"), "past_present_share_buffer is not supported")
    expect(x.rank == 3 and weights.rank == 2, f"can't project {x.type} by {weights.type}")
    node.ignore("rotary_embedding_dim")
    sizes = node.shape("qkv_hidden_sizes") or [weights.shape[1] // 3] * 3
    expect(len(sizes) == 3, "qkv_hidden_sizes needs three numbers")
    projected = matmul(node, x, weights)
    q, k, v = (
        split_heads(y, node.integer("num_heads"))
        for y in parts(projected + bias if bias else projected, 2, sizes)
    )
    if past is not None:
        expect(past.rank == 5, f"past needs five axes, not {past.rank}")
        k, v = (concatenate([take(past, scalar(n, "int64"), 0), new], 2) for n, new in enumerate((k, v)))
    y = _masked_attention(node, q, k, v, k.shape[2] - q.shape[2], mask, attention_bias)
    return [y, stack([k, v], 0) if node.wants_output(1) else None]


def _multi_head_attention(node: Node, q: Value, *optional: Value | None) -> list[Value]:
    k, v, bias, mask, attention_bias, past_key, past_value = (*optional, *[None] * 7)[:7]
    node.refuse("past_sequence_length", "cache_indirection")
    heads = node.integer("num_heads")
    if k is None or v is None:
        packed = k or q
        expect(packed.rank == 5, "packed queries, keys and values need five axes")
        members = [
            each.reshape((*each.shape[:2], sym.product(each.shape[2:])))
            for each in chunks(packed, 2 + (k is None), 3)
        ]
        q, k, v = [q, *members][-3:]
    expect(
        q.rank == 3 and k.rank == v.rank and k.rank in (3, 4),
        f"can't attend with {q.type}, {k.type} and {v.type}",
    )
    if bias is not None:
        expect(bias.rank == 1, "the bias must be a vector")
        shifts = parts(bias, 0, [q.shape[2], q.shape[2], bias.shape[0] - 2 * q.shape[2]])
        # Keys and values that are already split into heads have had theirs.
        q, k, v = (x + shift if x.rank == 3 else x for x, shift in zip((q, k, v), shifts, strict=True))
    q, k, v = (split_heads(x, heads) if x.rank == 3 else x for x in (q, k, v))
    fresh = k.shape[2]
    if past_key and past_value:
        k, v = concatenate([past_key, k], 2), concatenate([past_value, v], 2)
    return [_masked_attention(node, q, k, v, k.shape[2] - fresh, mask, attention_bias), k, v]


def _rotary_embedding(node: Node, x: Value, places: Value, cosines: Value, sines: Value) -> Value:
    expect(not node.flag("is_packed_batching"), "is_packed_batching is not supported")
    expect(x.rank in (3, 4) and cosines.rank == sines.rank == 2, f"can't rotate {x.type} by {cosines.type}")
    node.ignore("scale")
    heads, pairs = node.integer("num_heads"), node.size("rotary_embedding_dim") // 2 or cosines.shape[1]
    split = x if x.rank == 4 else split_heads(x, heads or x.shape[2] // sym.maximum(2 * cosines.shape[1], 1))
    if places.rank < 2:
        places = with_new_axis(positions(split.shape[2]), 0) + item(places, "position_ids").astype("int64")
    cosines, sines = (take(sliced(table, {1: (0, pairs, 1)}), places, 0) for table in (cosines, sines))
    y = rotated(split, cosines, sines, node.flag("interleaved"))
    return y if x.rank == 4 else merge_heads(y)


def _written(past: Value | None, new: Value, starts: Value, length: Dim) -> Value:
    """The cache: each row's first `starts` places of the past, the new ones, and zeros."""
    old, fresh, at = 0 if past is None else past.shape[2], new.shape[2], positions(length)
    sources = where(at < starts, at, clip(at - starts, None, fresh - 1) + old)
    indices = broadcast_to(sources.reshape((new.shape[0], 1, length, 1)), (*new.shape[:2], length, 1))
    found = apply(indexing.gather_nd, concatenate([past, new], 2) if past else new, indices, batch_dims=2)
    return where((at < starts + fresh).reshape((new.shape[0], 1, length, 1)), found, 0)


def _group_query_attention(node: Node, q: Value, *optional: Value | None) -> list[Value]:
    k, v, past_key, past_value, last, _, cosines, sines, given_places, bias = (*optional, *[None] * 10)[:10]
    node.refuse("head_sink")
    assert last is not None
    heads, shared = node.integer("num_heads"), node.integer("kv_num_heads")
    expect(
        node.integer("smooth_softmax") != 1 and not node.flag("qk_output"),
        "smooth_softmax and qk_output are not supported",
    )
    expect(heads > 0 and shared > 0, "num_heads and kv_num_heads must be positive")
    if k is None or v is None:
        q, k, v = parts(split_heads(q, heads + 2 * shared), 1, [heads, shared, shared])
    else:
        q, k, v = split_heads(q, heads), split_heads(k, shared), split_heads(v, shared)
    expect(all(past is None or past.rank == 4 for past in (past_key, past_value)), "a past needs four axes")
    (batch, _, fresh, _), total = q.shape, node.size("total_sequence_length")
    ends = last.astype("int64").reshape((batch, 1)) + 1
    # In a first prompt, shorter rows are padded on the right.
    starts = where(equal(scalar(total, "int64"), fresh), 0, ends - fresh)
    places, is_interleaved = starts + positions(fresh), node.flag("rotary_interleaved")
    if node.flag("do_rotary"):
        expect(cosines is not None and sines is not None, "do_rotary needs cos_cache and sin_cache")
        tables = [take(table, given_places or places, 0) for table in (cosines, sines) if table]
        q, k = (rotated(x, tables[0], tables[1], is_interleaved) for x in (q, k))
    length = sym.maximum(total, past_key.shape[2] if past_key else 0)
    k, v = _written(past_key, k, starts, length), _written(past_value, v, starts, length)
    window = node.integer("local_window_size")
    biases = window_barriers(places.reshape((batch, 1, fresh, 1)), length, window - 1, 0, q.dtype)
    biases += [
        barrier(positions(length) < ends.reshape((batch, 1, 1, 1)), q.dtype),
        *([bias] if bias else []),
    ]
    y, _ = attend(q, k, v, node.real("scale") or None, biases, node.real("softcap"))
    return [merge_heads(y).astype(q.dtype), k, v]


_MASKING = {"num_heads": 0, "unidirectional": 0, "scale": 0.0, "mask_filter_value": -10000.0}
OPS: list[tuple[Schema, Converter]] = [
    (
        written_schema(
            "com.microsoft.Attention",
            "*input *weights *bias? mask_index? *past? *attention_bias? past_sequence_length?",
            2,
            **_MASKING,
            qkv_hidden_sizes=list[int],
            do_rotary=0,
            rotary_embedding_dim=0,
            past_present_share_buffer=0,
        ),
        _attention,
    ),
    (
        written_schema(
            "com.microsoft.MultiHeadAttention",
            "*query *key? *value? *bias? key_padding_mask? *attention_bias? *past_key? *past_value? "
            "past_sequence_length? cache_indirection?",
            4,
            **_MASKING,
        ),
        _multi_head_attention,
    ),
    (
        written_schema(
            "com.microsoft.GroupQueryAttention",
            "*query *key? *value? *past_key? *past_value? #seqlens_k #total_sequence_length "
            "*cos_cache? *sin_cache? #position_ids? *attention_bias? *head_sink?",
            4,
            num_heads=0,
            kv_num_heads=0,
            scale=0.0,
            softcap=0.0,
            local_window_size=-1,
            do_rotary=0,
            rotary_interleaved=0,
            smooth_softmax=0,
            qk_output=0,
        ),
        _group_query_attention,
    ),
    (
        written_schema(
            "com.microsoft.RotaryEmbedding",
            "*input #position_ids *cos_cache *sin_cache",
            num_heads=0,
            rotary_embedding_dim=0,
            interleaved=0,
            is_packed_batching=0,
            scale=1.0,
        ),
        _rotary_embedding,
    ),
]
