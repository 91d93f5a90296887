"""Ops that make tensors from attributes and sizes."""

import math

import numpy as np

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.arrays import (
    broadcast_to,
    clip,
    diagonals,
    equal,
    item,
    positions,
    size_from,
    take,
    where,
)
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.onnx.tensors import dtype_of
from tilewright.frontends.rearranging import one_hot
from tilewright.frontends.values import Value, apply, from_sizes, require_at_most, scalar
from tilewright.symbolic import Dim, Expr
from tilewright.tensor_type import FLOATS, accumulator

_LITERALS = {"value_int": "int64", "value_ints": "int64", "value_float": "float32", "value_floats": "float32"}


def _constant(node: Node) -> Value:
    for name in "value", "sparse_value":
        if node.has(name):
            return node.tensor(name)
    for name, dtype in _LITERALS.items():
        if node.has(name):
            return node.constant(np.array(node.attribute(name), dtype))
    raise Error("Constant needs a numeric value")


def _constant_of_shape(node: Node, shape: Value) -> Value:
    fill = item(node.tensor("value"), "value") if node.has("value") else scalar(0, "float32")
    return broadcast_to(fill, node.shape("input"))


def _range(node: Node, start: Value, limit: Value, delta: Value) -> Value:
    # This only concerns half precision, which is always computed in float32.
    node.ignore("stash_type")
    first, last, step = (item(x, "each operand").astype(accumulator(x.dtype)) for x in (start, limit, delta))
    length = None
    if not any(map(node.is_late, ("start", "limit", "delta"))):
        length = _range_length(node.number("start"), node.number("limit"), node.number("delta"), first.dtype)
    if length is None:
        length = _late_length(first, last, step)
    return (positions(length).astype(first.dtype) * step + first).astype(start.dtype)


def _late_length(first: Value, last: Value, step: Value) -> Dim:
    require_at_most(1, size_from(~equal(step, 0)), "the step of a range can't be 0")
    if step.dtype in FLOATS:
        count = apply(elementwise.ceil, (last - first).astype("float64") / step.astype("float64"))
    else:
        count = -apply(
            elementwise.floor_divide, first.astype("int64") - last.astype("int64"), step.astype("int64")
        )
    return size_from(clip(count, 0, None))


def _range_length(start: Expr | float, limit: Expr | float, delta: Expr | float, dtype: str) -> Dim | None:
    """None if symbolic sizes can't express it."""
    expect(delta != 0, "the step of a range can't be 0")
    numbers = start, limit, delta
    problem = f"can't tell the length of the range from {start} to {limit} in steps of {delta}"
    if dtype in FLOATS and not any(isinstance(number, Expr) for number in numbers):
        with np.errstate(all="ignore"):
            first, last, step = np.array(numbers, dtype)
            length = float(last - first) / float(step)
        expect(math.isfinite(length), problem)
        return max(math.ceil(length), 0)
    if not all(isinstance(number, Expr) or number % 1 == 0 for number in numbers):
        return None
    begin, end, stride = (number if isinstance(number, Expr) else int(number) for number in numbers)
    if not sym.prove_nonnegative(stride):
        begin, end, stride = end, begin, -stride
    return sym.maximum(sym.ceildiv(end - begin, stride), 0) if sym.prove_nonnegative(stride) else None


def _eye_like(node: Node, x: Value) -> Value:
    expect(x.rank == 2, f"EyeLike needs a matrix, not {x.type}")
    return equal(diagonals(*x.shape), node.integer("k")).astype(
        dtype_of(node.integer("dtype")) if node.has("dtype") else x.dtype
    )


def _one_hot(node: Node, indices: Value, depth: Value, values: Value) -> Value:
    expect(values.shape == (2,), f"values must hold two numbers, not {values.type}")
    count, places = size_from(node.settled(item(depth, "depth").astype("int64"))), indices.astype("int64")
    off, on = (take(values, scalar(k, "int64"), 0) for k in range(2))
    return one_hot(where(places < 0, places + count, places), count, node.integer("axis"), on, off)


def _shape(node: Node, x: Value) -> Value:
    return from_sizes(x.shape[node.attribute("start") : node.attribute("end")])


CONVERTERS: dict[str, Converter] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "EyeLike": _eye_like,
    "OneHot": _one_hot,
    "Range": _range,
    "Shape": _shape,
    "Size": lambda node, x: scalar(x.type.size, "int64"),
}
