"""Softmax and the normalisations. Their later results are the statistics, for the backward pass."""

from collections.abc import Sequence
from typing import Any

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, reduction
from tilewright.dialects.graph.declare import GraphOp
from tilewright.frontends.arrays import along, full
from tilewright.frontends.normalizing import batch_normalized
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import widened, with_axis
from tilewright.frontends.torch.ops.reduction import moments
from tilewright.frontends.values import Value, apply, scalar
from tilewright.symbolic import Dim


def _softmax(op: GraphOp) -> Converter:
    def convert(node: Node, x: Value, dim: int, _: bool) -> Value:
        rows, axis = with_axis(x.astype(node.dtype), dim)
        return apply(op, rows, axis=axis).reshape(x.shape)

    return convert


def _inverse_deviation(variance: Value, epsilon: float) -> Value:
    return 1 / apply(elementwise.sqrt, variance + epsilon)


def _layer_norm(
    node: Node, x: Value, inner: Sequence[Dim], weight: Value | None, bias: Value | None, epsilon: float
) -> list[Value]:
    outer, length = x.shape[: x.rank - len(inner)], sym.product(inner)
    rows = widened(x).reshape((*outer, length))
    vectors = [
        full([length], neutral, rows.dtype) if vector is None else vector.astype(rows.dtype).reshape([length])
        for vector, neutral in ((weight, 1), (bias, 0))
    ]
    y = apply(reduction.layer_norm, rows, *vectors, epsilon=epsilon).reshape(x.shape)
    if not (node.wants_output(1) or node.wants_output(2)):
        return [y]
    mean, variance = moments(widened(x), range(len(outer), x.rank))
    return [y, mean, _inverse_deviation(variance, epsilon)]


def _affine(y: Value, weight: Value | None, bias: Value | None) -> Value:
    y = y if weight is None else y * along(weight.astype(y.dtype), 1, y.rank)
    return y if bias is None else y + along(bias.astype(y.dtype), 1, y.rank)


def _group_norm(node: Node, x: Value, weight: Value | None, bias: Value | None, *numbers: Any) -> list[Value]:
    batch, channels, space, groups, epsilon = numbers
    grouped = widened(x).reshape((batch, groups, channels // groups * space))
    neutral = [full(grouped.shape[2:], each, grouped.dtype) for each in (1, 0)]
    y = _affine(
        apply(reduction.layer_norm, grouped, *neutral, epsilon=epsilon).reshape(x.shape), weight, bias
    )
    if not (node.wants_output(1) or node.wants_output(2)):
        return [y]
    mean, variance = moments(grouped, [2])
    scale = _inverse_deviation(variance, epsilon)
    return [y, mean.reshape((batch, groups)), scale.reshape((batch, groups))]


def _batch_norm(
    node: Node,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_variance: Value | None,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    """The last two results are the running statistics, updated."""
    x = widened(x)
    running = [each.astype(x.dtype) for each in (running_mean, running_variance) if each is not None]
    if not training:
        affine = [weight or full(x.shape[1:2], 1, x.dtype), bias or full(x.shape[1:2], 0, x.dtype)]
        y = batch_normalized(x, 1, [*affine, *running], epsilon, momentum)
        return [y, *[full([0], 0, x.dtype)] * 2, *running]
    axes = [0, *range(2, x.rank)]
    mean, variance = moments(x, axes)
    y = _affine((x - mean) * _inverse_deviation(variance, epsilon), weight, bias)
    mean, variance = mean.reshape(x.shape[1:2]), variance.reshape(x.shape[1:2])
    count = scalar(sym.product(x.shape[axis] for axis in axes), x.dtype)
    seen = mean, variance * (count / (count - 1))
    updated = [old * (1 - momentum) + new * momentum for old, new in zip(running, seen, strict=False)]
    return [y, mean, _inverse_deviation(variance, epsilon), *updated]


def _with_arguments(place: int, *missing: Any) -> Converter:
    """A batch norm whose schema leaves some arguments out."""
    return lambda *given: _batch_norm(*given[:place], *missing, *given[place:])


CONVERTERS: dict[str, Converter] = {
    "_softmax": _softmax(reduction.softmax),
    "_log_softmax": _softmax(reduction.log_softmax),
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "_native_batch_norm_legit_functional": _batch_norm,
    "_native_batch_norm_legit_no_training": _with_arguments(6, False),
    "_native_batch_norm_legit.no_stats": _with_arguments(4, None, None),
}
