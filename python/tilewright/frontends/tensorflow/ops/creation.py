"""Ops that make tensors from attributes and sizes."""

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, movement
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    along,
    broadcast_to,
    clip,
    diagonals,
    full,
    item,
    positions,
    size_from,
    where,
)
from tilewright.frontends.rearranging import one_hot
from tilewright.frontends.tensorflow.node import Converter, Node
from tilewright.frontends.values import Value, apply, from_sizes, from_weight, scalar
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS


def _shape(node: Node, x: Value) -> Value:
    return from_sizes(x.shape).astype(node["out_type"])


def _range(node: Node, *bounds: Value) -> Value:
    start, limit, delta = (item(x, "a bound of a range") for x in bounds)
    return positions(_range_length(node, start, limit, delta)).astype(start.dtype) * delta + start


def _range_length(node: Node, start: Value, limit: Value, delta: Value) -> Dim:
    first, last, step = (node.entries(x)[0] for x in (start, limit, delta))
    expect(isinstance(step, Value) or step != 0, "the step of a range can't be 0")
    if start.dtype in FLOATS:
        length = apply(elementwise.ceil, (limit - start) / delta).astype("int64")
    elif isinstance(step, int) and not isinstance(first, Value) and not isinstance(last, Value):
        return sym.maximum(sym.ceildiv(last - first if step > 0 else first - last, abs(step)), 0)
    else:
        length = -apply(elementwise.floor_divide, start - limit, delta)
    (count,) = node.entries(length := clip(length, 0, None))
    return size_from(length) if isinstance(count, Value) else count


def _broadcast_args(node: Node, a: Value, b: Value) -> Value:
    rank = max(x.type.static_shape[0] for x in (a, b))
    a, b = (apply(movement.pad, x, 1, before=[rank - x.shape[0]], after=[0]) for x in (a, b))
    return where(apply(elementwise.equal, a, 1), b, a)


def _one_hot(node: Node, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    return one_hot(indices, node.size(depth), node["axis"], item(on, "on_value"), item(off, "off_value"))


def _band_part(node: Node, x: Value, lower: Value, upper: Value) -> Value:
    expect(x.rank >= 2, f"expected matrices, not {x.type}")
    above = diagonals(*x.shape[-2:])
    lower, upper = (item(count, "a number of diagonals").astype("int64") for count in (lower, upper))
    return where(((lower < 0) | (-above <= lower)) & ((upper < 0) | (above <= upper)), x, 0)


def _diagonal_matrix(node: Node, x: Value, k: Value, rows: Value, columns: Value, fill: Value) -> Value:
    node.ignore("align")
    sizes = {*node.sizes(rows, open_size=True), *node.sizes(columns, open_size=True)}
    is_plain = x.rank > 0 and set(node.integers(k, "k")) == {0} and sizes <= {-1, x.shape[-1]}
    expect(is_plain, "only the main diagonal of a square matrix is supported")
    places = positions(x.shape[-1])
    return where(apply(elementwise.equal, places, along(places, 0, 2)), x.reshape((*x.shape, 1)), fill)


def _with_default(node: Node, x: Value) -> Value:
    """It is an input only if it is given a shape."""
    return x


def _constant(node: Node) -> Value:
    """A frozen graph's weights are constants, but so is each number in its code."""
    if (array := node["value"]).ndim == 0:
        return node.constant(array)
    return from_weight(array, node.library.module.weights, node.name)


CONVERTERS: dict[str, Converter] = {
    "BroadcastArgs": _broadcast_args,
    "Const": _constant,
    "Fill": lambda node, shape, x: broadcast_to(item(x, "the value"), node.sizes(shape)),
    "MatrixBandPart": _band_part,
    "MatrixDiagV3": _diagonal_matrix,
    "OneHot": _one_hot,
    "OnesLike": lambda node, x: full(x.shape, 1, x.dtype),
    "PlaceholderWithDefault": _with_default,
    "Range": _range,
    "Rank": lambda node, x: scalar(x.rank, "int32"),
    "Shape": _shape,
    "ShapeN": lambda node, *values: [_shape(node, x) for x in values],
    "Size": lambda node, x: scalar(x.type.size, node["out_type"]),
    "ZerosLike": lambda node, x: full(x.shape, 0, x.dtype),
}
