"""Products and normalisations."""

from tilewright.dialects.graph import contraction, elementwise, reduction
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import as_matrix, axis_of, expect_rank, full, moved, per_channel
from tilewright.frontends.mxnet.node import Converter, Node
from tilewright.frontends.normalizing import batch_normalized, response_normalized, standardized
from tilewright.frontends.rearranging import swapped
from tilewright.frontends.training_marks import dropout_when_trained
from tilewright.frontends.values import Value, apply, require_equal
from tilewright.frontends.wrappers import widened


def _fully_connected(node: Node, x: Value, weight: Value, bias: Value | None = None) -> Value:
    node.ignore("no_bias")
    expect_rank(x, 1)
    count = node.integer("num_hidden")
    expect(
        weight.rank == 2 and weight.shape[0] == count, f"{count} outputs can't have a weight of {weight.type}"
    )
    outer = x.shape[:1] if node.flag("flatten", True) else x.shape[:-1]
    y = apply(contraction.matmul, as_matrix(x, len(outer)), swapped(weight))
    return (y if bias is None else y + per_channel(bias, y, "bias")).reshape((*outer, count))


def _dot(node: Node, a: Value, b: Value) -> Value:
    """The last axis of `a` meets the first of `b`. A flag means the axis at the other end."""
    node.ignore("forward_stype")
    expect(min(a.rank, b.rank) > 0, "dot can't take a scalar")
    a = moved(a, 0, -1) if node.flag("transpose_a") else a
    b = moved(b, b.rank - 1, 0) if node.flag("transpose_b") else b
    y = apply(contraction.matmul, as_matrix(a, a.rank - 1), as_matrix(b, 1))
    return y.reshape((*a.shape[:-1], *b.shape[1:]))


def _batch_dot(node: Node, a: Value, b: Value) -> Value:
    node.ignore("forward_stype")
    a, b = (swapped(x) if node.flag(flag) else x for x, flag in ((a, "transpose_a"), (b, "transpose_b")))
    return apply(contraction.matmul, a, b)


def _batch_norm(node: Node, x: Value, gamma: Value, beta: Value, average: Value, variance: Value) -> Value:
    node.ignore("use_global_stats", "output_mean_var", "ndev", "key")
    gamma = full(gamma.shape, 1, gamma.dtype) if node.flag("fix_gamma", True) else gamma
    axis = axis_of(node.integer("axis", 1), x.rank)
    epsilon, momentum = node.real("eps", 1e-3), 1 - node.real("momentum", 0.9)
    y = batch_normalized(x, axis, [gamma, beta, average, variance], epsilon, momentum)
    return apply(elementwise.relu, y) if node.op == "_contrib_BatchNormWithReLU" else y


def _layer_norm(node: Node, x: Value, gamma: Value, beta: Value) -> Value:
    node.ignore("output_mean_var")
    axis = axis_of(node.integer("axis", -1), x.rank)
    y = apply(reduction.layer_norm, moved(x, axis, -1), gamma, beta, epsilon=node.real("eps", 1e-5))
    return moved(y, x.rank - 1, axis)


def _instance_norm(node: Node, x: Value, gamma: Value, beta: Value) -> Value:
    expect_rank(x, 3)
    y = standardized(x, range(2, x.rank), node.real("eps", 1e-3))
    return y * per_channel(gamma, x, "gamma") + per_channel(beta, x, "beta")


def _group_norm(node: Node, x: Value, gamma: Value, beta: Value) -> Value:
    node.ignore("output_mean_var")
    expect_rank(x, 2)
    groups = node.integer("num_groups", 1)
    problem = f"can't divide {x.shape[1]} channels into {groups} groups"
    expect(groups > 0, problem)
    require_equal(x.shape[1] % groups, 0, problem)
    grouped = x.reshape((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    y = standardized(grouped, range(2, grouped.rank), node.real("eps", 1e-5))
    # MXNet 1 has a scale for each group, and MXNet 2 one for each channel.
    y = y if gamma.shape == (groups,) else y.reshape(x.shape)
    return (y * per_channel(gamma, y, "gamma") + per_channel(beta, y, "beta")).reshape(x.shape)


def _l2_normalization(node: Node, x: Value) -> Value:
    expect_rank(x, 2)
    axes = {"instance": range(1, x.rank), "channel": range(1, 2), "spatial": range(2, x.rank)}
    squares = apply(reduction.reduce_sum, x * x, axes=axes[node.choice("mode", *axes)])
    return x / apply(elementwise.sqrt, squares + node.real("eps", 1e-10))


def _response_norm(node: Node, x: Value) -> Value:
    size = node.integer("nsize")
    expect(size > 0 and size % 2 == 1, f"nsize must be odd, not {size}")
    bias, alpha, beta = node.real("knorm", 2), node.real("alpha", 1e-4), node.real("beta", 0.75)
    return response_normalized(x, 1, size, bias, alpha / size, beta)


def _dropout(node: Node, x: Value) -> Value:
    is_random = node.choice("mode", "training", "always") == "always" and node.real("p", 0.5) > 0
    expect(not is_random, "a compiled model draws no random numbers, so the mode can't be always")
    return dropout_when_trained(
        x, node.real("p", 0.5), [axis_of(k, x.rank) for k in node.integers("axes", ())]
    )


CONVERTERS: dict[str, Converter] = {
    "BatchNorm": _batch_norm,
    "BatchNorm_v1": _batch_norm,
    "Dropout": _dropout,
    "FullyConnected": _fully_connected,
    "GroupNorm": widened(_group_norm),
    "InstanceNorm": widened(_instance_norm),
    "L2Normalization": widened(_l2_normalization),
    "LRN": widened(_response_norm),
    "LayerNorm": widened(_layer_norm),
    "_contrib_BatchNormWithReLU": _batch_norm,
    "_contrib_SyncBatchNorm": _batch_norm,
    "batch_dot": _batch_dot,
    "dot": _dot,
}
