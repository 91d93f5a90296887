"""Ops that make tensors from attributes and sizes."""

import math

import numpy as np

from tilewright import symbolic as sym
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.arrays import broadcast_to, item, positions
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.values import Value, from_sizes, scalar
from tilewright.symbolic import Dim, Expr
from tilewright.tensor_type import FLOATS

_LITERALS = {"value_int": "int64", "value_ints": "int64", "value_float": "float32", "value_floats": "float32"}


def _constant(node: Node) -> Value:
    if node.has("value"):
        return node.tensor("value")
    for name, dtype in _LITERALS.items():
        if node.has(name):
            return node.constant(np.array(node.attribute(name), dtype))
    raise Error("Constant needs a value that is dense and numeric")


def _constant_of_shape(node: Node, shape: Value) -> Value:
    fill = item(node.tensor("value"), "value") if node.has("value") else scalar(0, "float32")
    return broadcast_to(fill, node.shape("input"))


def _range(node: Node, start: Value, limit: Value, delta: Value) -> Value:
    # This only concerns half precision.
    node.ignore("stash_type")
    length = _range_length(node.number("start"), node.number("limit"), node.number("delta"), start.dtype)
    return positions(length).astype(start.dtype) * item(delta, "delta") + item(start, "start")


def _range_length(start: Expr | float, limit: Expr | float, delta: Expr | float, dtype: str) -> Dim:
    expect(delta != 0, "the step of a range can't be 0")
    numbers = start, limit, delta
    problem = f"can't tell the length of the range from {start} to {limit} in steps of {delta}"
    if dtype in FLOATS and not any(isinstance(number, Expr) for number in numbers):
        with np.errstate(all="ignore"):
            first, last, step = np.array(numbers, dtype)
            length = float(last - first) / float(step)
        expect(math.isfinite(length), problem)
        return max(math.ceil(length), 0)
    expect(all(isinstance(number, Expr) or number % 1 == 0 for number in numbers), problem)
    begin, end, stride = (number if isinstance(number, Expr) else int(number) for number in numbers)
    if not sym.prove_nonnegative(stride):
        begin, end, stride = end, begin, -stride
    expect(sym.prove_nonnegative(stride), problem)
    return sym.maximum(sym.ceildiv(end - begin, stride), 0)


def _shape(node: Node, x: Value) -> Value:
    return from_sizes(x.shape[node.attribute("start") : node.attribute("end")])


CONVERTERS: dict[str, Converter] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Range": _range,
    "Shape": _shape,
    "Size": lambda node, x: scalar(x.type.size, "int64"),
}
