"""Activation functions, softmax among them."""

from tilewright.dialects.graph import elementwise, reduction
from tilewright.dialects.graph.declare import GraphOp
from tilewright.frontends.activations import elu, hard_sigmoid, leaky_relu, softplus, softsign
from tilewright.frontends.arrays import as_matrix, axis_of, clip, expect_broadcasts_to, where
from tilewright.frontends.broadcasting import stretched
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.values import Value, apply
from tilewright.frontends.wrappers import direct
from tilewright.tensor_type import FLOATS


def _gelu(node: Node, x: Value) -> Value:
    exact = node.choice("approximate", "none", "tanh") == "none"
    return apply(elementwise.gelu if exact else elementwise.gelu_tanh, x)


def _prelu(node: Node, x: Value, slope: Value) -> Value:
    expect_broadcasts_to(slope := stretched(slope, x.shape), x.shape)
    return leaky_relu(x, slope)


def _celu(node: Node, x: Value) -> Value:
    alpha = node.real("alpha")
    # An overflow on the side that is not chosen would make the gradient NaN.
    return where(x < 0, apply(elementwise.expm1, clip(x, None, 0) / alpha) * alpha, x)


def _shrink(node: Node, x: Value) -> Value:
    wide, limit, bias = x if x.dtype in FLOATS else x.astype("float64"), node.real("lambd"), node.real("bias")
    return where(wide < -limit, wide + bias, where(wide > limit, wide - bias, 0)).astype(x.dtype)


def _softmax(op: GraphOp) -> Converter:
    def convert(node: Node, x: Value) -> Value:
        axis = axis_of(node.integer("axis"), x.rank)
        if node.version >= 13 or axis == x.rank - 1:
            return apply(op, x, axis=axis)
        # Before opset 13, all the axes from `axis` on count as one.
        return apply(op, as_matrix(x, axis), axis=1).reshape(x.shape)

    return convert


CONVERTERS: dict[str, Converter] = {
    "Celu": _celu,
    "Elu": lambda node, x: elu(x, node.real("alpha")),
    "Gelu": _gelu,
    "HardSigmoid": lambda node, x: hard_sigmoid(x, node.real("alpha"), node.real("beta")),
    "HardSwish": lambda node, x: x * hard_sigmoid(x, 1 / 6, 0.5),
    "LeakyRelu": lambda node, x: leaky_relu(x, node.real("alpha")),
    "LogSoftmax": _softmax(reduction.log_softmax),
    "Mish": lambda node, x: x * apply(elementwise.tanh, softplus(x)),
    "PRelu": _prelu,
    "Relu": direct(elementwise.relu),
    "Selu": lambda node, x: elu(x, node.real("alpha")) * node.real("gamma"),
    "Shrink": _shrink,
    "Sigmoid": direct(elementwise.sigmoid),
    "Softmax": _softmax(reduction.softmax),
    "Softplus": lambda node, x: softplus(x),
    "Softsign": lambda node, x: softsign(x),
    "Swish": lambda node, x: x * apply(elementwise.sigmoid, x * node.real("alpha")),
    "Tanh": direct(elementwise.tanh),
    "ThresholdedRelu": lambda node, x: where(x > node.real("alpha"), x, 0),
}
