"""Ops that pick elements by their values."""

from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import axis_of, take, transposed, with_new_axis
from tilewright.frontends.searching import distinct_rows, nonzero, top_k
from tilewright.frontends.tensorflow.node import Converter, Node
from tilewright.frontends.values import Value


def _top_k(node: Node, x: Value, count: Value) -> list[Value]:
    node.ignore("sorted")
    values, order = top_k(x, node.size(count), axis_of(-1, x.rank))
    return [values, order.astype(node.get("index_type", "int32"))]


def _unique(node: Node, x: Value) -> list[Value]:
    expect(x.rank == 1, f"{node.op} needs a vector, not {x.type}")
    firsts, *rest = distinct_rows(with_new_axis(x, 1), keeps_order=True, equal_nan=False)
    return [take(x, firsts, 0), *(each.astype(node["out_idx"]) for each in rest)]


CONVERTERS: dict[str, Converter] = {
    "TopKV2": _top_k,
    "Unique": _unique,
    "UniqueWithCounts": _unique,
    "Where": lambda node, x: transposed(nonzero(x), [1, 0]),
}
