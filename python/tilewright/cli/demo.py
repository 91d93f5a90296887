"""The built-in network: a small image classifier with seeded weights, so that a first run needs no file."""

import math
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

_CLASSES = 10


def demo_network() -> ModelProto:
    random = np.random.default_rng(0)
    nodes: list[NodeProto] = []
    weights: list[TensorProto] = []

    def weight(*shape: int, fan_in: int) -> str:
        data = random.standard_normal(shape, np.float32) * math.sqrt(2 / fan_in)
        weights.append(numpy_helper.from_array(data, f"weight{len(weights)}"))
        return str(weights[-1].name)

    def node(op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = output or f"{op.lower()}{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def convolve(x: str, channels: int, features: int) -> str:
        kernel, bias = weight(features, channels, 3, 3, fan_in=9 * channels), weight(features, fan_in=100)
        return node("Relu", node("Conv", x, kernel, bias, pads=[1, 1, 1, 1]))

    x = node("MaxPool", convolve("image", 3, 32), kernel_shape=[2, 2], strides=[2, 2])
    x = node("Flatten", node("GlobalAveragePool", convolve(x, 32, 64)))
    x = node("Add", node("MatMul", x, weight(64, _CLASSES, fan_in=256)), weight(_CLASSES, fan_in=100))
    node("Softmax", x, output="probabilities")

    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 32, 32])
    result = helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", _CLASSES])
    graph = helper.make_graph(nodes, "demo", [image], [result], weights)
    # Versions old enough for any ONNX Runtime.
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
