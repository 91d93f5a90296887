"""The backward ops that PyTorch doesn't decompose. Only `torch.compile` meets them, in training."""

from typing import Any

from tilewright import symbolic as sym
from tilewright.dialects.graph import reduction, updates, window
from tilewright.dialects.graph.adjoints import Term
from tilewright.dialects.graph.conv_gradients import filter_gradient, image_gradient, padding_after
from tilewright.dialects.graph.pool_gradients import window_spread
from tilewright.frontends.arrays import full, moved, where, with_new_axis
from tilewright.frontends.sliding import adaptive_windows, geometry, window_counts
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import each_axis, widened
from tilewright.frontends.torch.ops.attention import for_each_head, scale_of, scores_of
from tilewright.frontends.torch.ops.contraction import matmul
from tilewright.frontends.torch.ops.pooling import counted_padding, slides_of
from tilewright.frontends.torch.sizes import Number
from tilewright.frontends.values import Value, apply, from_ir


def _total(x: Value, *axes: int) -> Value:
    return apply(reduction.reduce_sum, x, axes=axes)


def _convolution(node: Node, gradient: Value, x: Value, w: Value, _: Any, *arguments: Any) -> list[Value]:
    *rows, is_transposed, _, groups, _ = arguments
    strides, before, dilations = (tuple(each_axis(row, x.rank - 2)) for row in rows)
    steps: dict[str, Any] = {"strides": strides, "dilations": dilations, "before": before, "groups": groups}
    # A transposed convolution is the way back of a plain one, from `gradient` to `x`.
    image, taps = (Term(each.mlir) for each in ((gradient, x) if is_transposed else (x, gradient)))
    after = padding_after(taps.shape[2:], w.shape[2:], image.shape[2:], strides, dilations, before)
    if is_transposed:
        for_input = apply(window.conv, gradient, w, after=after, **steps)
    else:
        for_input = from_ir(image_gradient(taps, Term(w.mlir), x.shape[2:], **steps).value)
    for_weights = from_ir(filter_gradient(image, taps, w.shape[2:], after=after, **steps).value)
    return [for_input, for_weights, _total(gradient, 0, *range(2, x.rank)).reshape(gradient.shape[1:2])]


def _max_pool(count: int) -> Converter:
    def convert(node: Node, gradient: Value, x: Value, *arguments: Any) -> Value:
        zeros, gradient, places = (
            each.reshape((*each.shape[:-count], sym.product(each.shape[-count:])))
            for each in (full(x.shape, 0, x.dtype), gradient, arguments[-1])
        )
        sums = apply(updates.scatter_along_axis, zeros, gradient, places, axis=zeros.rank - 1, combine="add")
        return sums.reshape(x.shape)

    return convert


def _average_pool(node: Node, gradient: Value, x: Value, *arguments: Any) -> Value:
    *rows, ceil_mode, counts_padding, divisor = arguments
    slides, gradient = slides_of(x, 2, ceil_mode, *rows, [1]), widened(gradient)
    if divisor is None:
        divisor = window_counts(x.shape, gradient.dtype, slides, counted_padding(slides, counts_padding))
    sizes = [slide.size for slide in slides]
    return apply(window_spread, gradient / divisor, shape=x.shape, window=sizes, **geometry(slides))


def _adaptive_average(node: Node, gradient: Value, x: Value) -> Value:
    gradient = widened(gradient)
    for axis in x.rank - 2, x.rank - 1:
        places, counted = adaptive_windows(x.shape[axis], gradient.shape[axis])
        shares = counted.astype(gradient.dtype) / _total(counted.astype(gradient.dtype), 1)
        parts = with_new_axis(moved(gradient, axis, 0), 1) * shares.reshape(
            (*shares.shape, *[1] * (x.rank - 1))
        )
        zeros = full((x.shape[axis], *parts.shape[2:]), 0, parts.dtype)
        gradient = moved(
            apply(updates.scatter_nd, zeros, parts, with_new_axis(places, 2), combine="add"), 0, axis
        )
    return gradient


def _attention(
    node: Node,
    gradient: Value,
    query: Value,
    key: Value,
    value: Value,
    *rest: Any,
    attn_mask: Value | None,
    scale: Number | None,
) -> list[Value]:
    result, _, _, is_causal = rest
    scores, is_blind = scores_of(query, key, attn_mask, is_causal, scale)
    weights, gradient = apply(reduction.softmax, scores, axis=3), widened(gradient)
    weights = weights if is_blind is None else where(is_blind, 0, weights)
    for_weights = matmul(gradient, moved(for_each_head(value, query), 2, 3))
    for_scores = weights * (for_weights - _total(gradient * widened(result), 3)) * scale_of(query, scale)

    def shared(found: Value, x: Value) -> Value:
        batch, groups, *rest = x.shape
        return _total(found.reshape((batch, groups, query.shape[1] // groups, *rest)), 2).reshape(x.shape)

    return [
        matmul(for_scores, for_each_head(key, query)),
        shared(matmul(moved(for_scores, 2, 3), widened(query)), key),
        shared(matmul(moved(weights, 2, 3), gradient), value),
    ]


CONVERTERS: dict[str, Converter] = {
    "convolution_backward": _convolution,
    **{f"max_pool{count}d_with_indices_backward": _max_pool(count) for count in (2, 3)},
    **{f"adaptive_max_pool{count}d_backward": _max_pool(count) for count in (2, 3)},
    "avg_pool2d_backward": _average_pool,
    "_adaptive_avg_pool2d_backward": _adaptive_average,
    "_scaled_dot_product_flash_attention_for_cpu_backward": _attention,
}
