"""Activation functions, softmax among them, and the loss layers that are one at inference."""

import math
from collections.abc import Callable
from functools import partial

from tilewright.dialects.graph import elementwise, reduction
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.frontends.activations import elu, leaky_relu, selu, softplus, softsign
from tilewright.frontends.arrays import (
    along,
    as_matrix,
    axis_of,
    expect_broadcasts_to,
    expect_rank,
    positions,
    where,
)
from tilewright.frontends.broadcasting import stretched
from tilewright.frontends.mxnet.node import Converter, Node
from tilewright.frontends.values import Value, apply
from tilewright.frontends.wrappers import widened
from tilewright.tensor_type import accumulator

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": partial(apply, elementwise.relu),
    "sigmoid": partial(apply, elementwise.sigmoid),
    "softrelu": softplus,
    "softsign": softsign,
    "tanh": partial(apply, elementwise.tanh),
}


def _activation(node: Node, x: Value) -> Value:
    expect(node.has("act_type"), 'Activation needs the attribute "act_type"')
    return _ACTIVATIONS[node.choice("act_type", *_ACTIVATIONS)](x)


def _leaky_relu(node: Node, x: Value, gamma: Value | None = None) -> Value:
    kind, slope = (
        node.choice("act_type", "leaky", "elu", "gelu", "prelu", "rrelu", "selu"),
        node.real("slope", 0.25),
    )
    middle = (node.real("lower_bound", 0.125) + node.real("upper_bound", 0.334)) / 2
    expect((gamma is not None) == (kind == "prelu"), "prelu takes a second input, and no other kind does")
    if gamma is not None:
        gamma = along(gamma, 1, x.rank) if gamma.rank == 1 else gamma
        expect_broadcasts_to(gamma := stretched(gamma, x.shape), x.shape)
        return leaky_relu(x, gamma)
    if kind in ("leaky", "rrelu"):
        return leaky_relu(x, slope if kind == "leaky" else middle)
    return apply(elementwise.gelu, x) if kind == "gelu" else selu(x) if kind == "selu" else elu(x, slope)


def _normalized(node: Node, op: GraphOp, x: Value, mask: Value | None) -> Value:
    """Half precision is widened first: dividing by a small temperature would overflow it."""
    axis, temperature = axis_of(node.integer("axis", -1), x.rank), node.real("temperature", 1)
    expect(temperature != 0, "the temperature can't be 0")
    wide = x.astype("float64" if node.dtype(x.dtype) == "float64" else accumulator(x.dtype))
    scaled = wide if temperature == 1 else wide / temperature
    if mask is None:
        return apply(op, scaled, axis=axis).astype(node.dtype(x.dtype))
    # Masking again makes a row that has nothing left zeros, where the softmax has NaN.
    expect_broadcasts_to(mask := stretched(mask, x.shape), x.shape)
    result = apply(op, where(mask, scaled, -math.inf), axis=axis)
    return where(mask, result, 0 if op is reduction.softmax else -math.inf).astype(node.dtype(x.dtype))


def _softmax(node: Node, x: Value, length: Value | None = None) -> Value:
    expect(node.flag("use_length") == (length is not None), "use_length and a second input go together")
    if length is None:
        return _normalized(node, reduction.softmax, x, None)
    axis = axis_of(node.integer("axis", -1), x.rank)
    ends = length.astype("int64").reshape([1 if k == axis else size for k, size in enumerate(x.shape)])
    return _normalized(node, reduction.softmax, x, along(positions(x.shape[axis]), axis, x.rank) < ends)


def _log_softmax(node: Node, x: Value) -> Value:
    expect(not node.flag("use_length"), "log_softmax takes no lengths")
    return _normalized(node, reduction.log_softmax, x, None)


def _masked(op: GraphOp) -> Converter:
    """These are MXNet 2's. `normalize` only says whether the maximum is taken out first."""

    def convert(node: Node, x: Value, mask: Value) -> Value:
        node.ignore("normalize")
        return _normalized(node, op, x, mask.astype("bool"))

    return convert


def _over_instance(x: Value) -> Value:
    expect_rank(x, 1)
    return apply(reduction.softmax, as_matrix(x, 1), axis=1).reshape(x.shape)


def _softmax_activation(node: Node, x: Value) -> Value:
    by_channel = node.choice("mode", "instance", "channel") == "channel"
    return apply(reduction.softmax, x, axis=1) if by_channel else _over_instance(x)


def _softmax_output(node: Node, x: Value) -> Value:
    node.ignore("grad_scale", "ignore_label", "normalization", "out_grad", "smooth_alpha", "use_ignore")
    by_channel, by_last = node.flag("multi_output"), node.flag("preserve_shape")
    if by_channel or by_last:
        return apply(reduction.softmax, x, axis=axis_of(1 if by_channel else -1, x.rank))
    return _over_instance(x)


def _regression(node: Node, x: Value) -> Value:
    node.ignore("grad_scale")
    return apply(elementwise.sigmoid, x) if node.op == "LogisticRegressionOutput" else x


LOSSES: dict[str, Converter] = {
    "LinearRegressionOutput": _regression,
    "LogisticRegressionOutput": _regression,
    "MAERegressionOutput": _regression,
    "Softmax": _softmax_output,
    "SoftmaxOutput": _softmax_output,
}

CONVERTERS: dict[str, Converter] = {
    "Activation": widened(_activation),
    "LeakyReLU": widened(_leaky_relu),
    "SoftmaxActivation": _softmax_activation,
    "log_softmax": _log_softmax,
    "masked_log_softmax": _masked(reduction.log_softmax),
    "masked_softmax": _masked(reduction.softmax),
    "softmax": _softmax,
    "softmin": lambda node, x: _softmax(node, -x),
}
