"""Attention, as the products and the softmax that the compiler recognises."""

import math
from typing import Any

from tilewright.dialects.graph import elementwise, reduction
from tilewright.frontends.arrays import along, equal, moved, positions, where
from tilewright.frontends.rearranging import with_heads_repeated
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import as_value, widened
from tilewright.frontends.torch.ops.contraction import matmul
from tilewright.frontends.torch.ops.creation import dropout
from tilewright.frontends.torch.sizes import Number
from tilewright.frontends.values import Value, apply, scalar
from tilewright.tensor_type import accumulator


def scores_of(
    query: Value, key: Value, mask: Value | None, is_causal: bool, scale: Number | None
) -> tuple[Value, Value | None]:
    """The scores, and which queries the mask leaves no key for."""
    scores = matmul(widened(query), moved(for_each_head(key, query), -1, -2)) * scale_of(query, scale)
    bias = None if mask is None else _additive(mask, scores.dtype)
    if is_causal:
        past = _additive(positions(key.shape[-2]) <= along(positions(query.shape[-2]), 0, 2), scores.dtype)
        bias = past if bias is None else bias + past
    if bias is None or mask is None:
        return scores if bias is None else scores + bias, None
    is_blind = equal(apply(reduction.reduce_max, bias, axes=[bias.rank - 1][: bias.rank]), -math.inf)
    # Their results are replaced, but a NaN in their softmax would still reach the gradients.
    return scores + where(is_blind, 0, bias), is_blind


def scale_of(query: Value, scale: Number | None) -> Value:
    depth, dtype = query.shape[-1], accumulator(query.dtype)
    if scale is not None:
        return as_value(scale, dtype)
    if isinstance(depth, int):
        return scalar(1 / math.sqrt(depth or 1), dtype)
    return 1 / apply(elementwise.sqrt, scalar(depth, dtype))


def _additive(mask: Value, dtype: str) -> Value:
    return where(mask, scalar(0, dtype), -math.inf) if mask.dtype == "bool" else mask.astype(dtype)


def for_each_head(x: Value, query: Value) -> Value:
    """Groups of the query's heads may share a key and a value."""
    x = widened(x)
    if min(x.rank, query.rank) < 3 or 1 in (x.shape[-3], query.shape[-3]) or x.shape[-3] == query.shape[-3]:
        return x
    return with_heads_repeated(x, query.shape[-3])


def _attend(node: Node, scores: Value, is_blind: Value | None, value: Value, p: float) -> Value:
    weights = dropout(node, apply(reduction.softmax, scores, axis=scores.rank - 1), p, True)[0]
    result = matmul(weights, for_each_head(value, scores))
    return result if is_blind is None else where(is_blind, 0, result)


def _attention(
    node: Node,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    p: float,
    is_causal: bool,
    scale: Number | None,
    **_: Any,
) -> Value:
    return _attend(node, *scores_of(query, key, mask, is_causal, scale), value, p)


def _attention_for_cpu(
    node: Node,
    query: Value,
    key: Value,
    value: Value,
    p: float,
    is_causal: bool,
    attn_mask: Value | None,
    scale: Number | None,
) -> list[Value]:
    scores, is_blind = scores_of(query, key, attn_mask, is_causal, scale)
    result = _attend(node, scores, is_blind, value, p)
    if not node.wants_output(1):
        return [result]
    last = [scores.rank - 1]
    top = apply(reduction.reduce_max, scores, axes=last)
    total = top + apply(
        elementwise.log, apply(reduction.reduce_sum, apply(elementwise.exp, scores - top), axes=last)
    )
    return [result, (total if is_blind is None else where(is_blind, 0, total)).reshape(scores.shape[:-1])]


CONVERTERS: dict[str, Converter] = {
    "scaled_dot_product_attention": _attention,
    "_scaled_dot_product_flash_attention_for_cpu": _attention_for_cpu,
}
