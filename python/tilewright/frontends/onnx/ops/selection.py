"""Ops that pick elements by their values."""

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, indexing, reduction, suppression
from tilewright.dialects.graph.declare import expect
from tilewright.frontends import searching
from tilewright.frontends.arrays import (
    along,
    as_matrix,
    axis_of,
    chunks,
    concatenate,
    equal,
    full,
    item,
    moved,
    positions,
    sliced,
    stack,
    take,
)
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.values import Value, apply, require_equal, scalar
from tilewright.symbolic import format_shape


def _top_k(node: Node, x: Value, *_: Value) -> tuple[Value, Value]:
    node.ignore("sorted")
    count = node.size("K" if node.version >= 10 else "k")
    return searching.top_k(
        x, count, axis_of(node.integer("axis"), x.rank), bool(node.attribute("largest", 1))
    )


def _along_axis(node: Node, x: Value) -> tuple[Value, int]:
    """With no axis, the op is on the flattened tensor."""
    return (x, axis_of(node.integer("axis"), x.rank)) if node.has("axis") else (x.reshape([x.type.size]), 0)


def _compress(node: Node, x: Value, condition: Value) -> Value:
    expect(condition.rank == 1, f"the condition must be a vector, not {condition.type}")
    x, axis = _along_axis(node, x)
    return take(x, searching.true_positions(condition), axis)


def _unique(node: Node, x: Value) -> list[Value]:
    x, axis = _along_axis(node, x)
    rows = as_matrix(moved(x.astype("uint8") if x.dtype == "bool" else x, axis, 0), 1)
    firsts, members, counts = searching.distinct_rows(rows, not node.flag("sorted"))
    return [take(x, firsts, axis), firsts, members, counts]


def _hardmax(node: Node, x: Value) -> Value:
    axis = axis_of(node.integer("axis"), x.rank)
    rows, axis = (x, axis) if node.version >= 13 else (as_matrix(x, axis), 1)
    places = along(positions(rows.shape[axis]), axis, rows.rank)
    return equal(places, apply(reduction.argmax, rows, axis=axis)).astype(x.dtype).reshape(x.shape)


def _corners(node: Node, boxes: Value) -> Value:
    a, b = chunks(boxes, 2, 2)
    if node.flag("center_point_box"):
        return concatenate([a - b * 0.5, a + b * 0.5], 2)
    return concatenate([apply(elementwise.minimum, a, b), apply(elementwise.maximum, a, b)], 2)


def _non_max_suppression(
    node: Node,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    overlap: Value | None = None,
    least_score: Value | None = None,
) -> Value:
    problem = f"boxes of {format_shape(boxes.shape)} don't go with scores of {format_shape(scores.shape)}"
    expect(boxes.rank == scores.rank == 3, problem)
    batch, classes, count = scores.shape
    for size, wanted in zip(boxes.shape, (batch, count, 4), strict=True):
        require_equal(size, wanted, problem)
    rows = (batch * classes, count)
    ranked, order = searching.top_k(scores.reshape(rows), count, 1)
    corners = _corners(node, boxes.reshape((batch, count, 4)))
    picked = apply(indexing.gather_nd, corners, order.reshape((*scores.shape, 1)), batch_dims=1)
    found = apply(
        suppression.suppress,
        picked.reshape((*rows, 4)),
        full(rows, 1, "bool") if least_score is None else ranked > item(least_score, "score_threshold"),
        item(overlap, "iou_threshold") if overlap else scalar(0, "float32"),
        item(most, "max_output_boxes_per_class") if most else scalar(0, "int64"),
    )
    kept = apply(indexing.take_along_axis, order, sliced(found, {1: (0, count, 1)}), axis=1)
    slots = searching.true_positions(positions(count) < sliced(found, {1: (count, 1, 1)}))
    row = slots / count
    box = take(kept.reshape([sym.product(rows)]), slots, 0)
    return stack([row / classes, apply(elementwise.fmod, row, classes), box], 1)


CONVERTERS: dict[str, Converter] = {
    "Compress": _compress,
    "Hardmax": _hardmax,
    "NonMaxSuppression": _non_max_suppression,
    "NonZero": lambda node, x: searching.nonzero(x),
    "TopK": _top_k,
    "Unique": _unique,
}
