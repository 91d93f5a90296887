"""Reductions, searches and sorting. Positions come out as floats."""

from collections.abc import Callable, Sequence

from tilewright.dialects.graph import reduction
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.frontends.arrays import axes_of, axis_of, drop_axes
from tilewright.frontends.mxnet.node import Converter, Node
from tilewright.frontends.normalizing import l1_norm, l2_norm, mean
from tilewright.frontends.searching import top_k
from tilewright.frontends.values import Value, apply
from tilewright.frontends.wrappers import widened


def _reduced(node: Node, x: Value, reducer: GraphOp | Callable[[Value, Sequence[int]], Value]) -> Value:
    axes = sorted(axes_of(node.integers("axis", list(range(x.rank))), x.rank))
    if node.flag("exclude") and node.has("axis"):
        axes = [axis for axis in range(x.rank) if axis not in axes]
    result = apply(reducer, x, axes=axes) if isinstance(reducer, GraphOp) else reducer(x, axes)
    return result if node.flag("keepdims") else drop_axes(result, axes)


def _norm(node: Node, x: Value) -> Value:
    order = node.integer("ord", 2)
    expect(order in (1, 2), f"ord must be 1 or 2, not {order}")
    return _reduced(node, x, l1_norm if order == 1 else l2_norm)


def _search(op: GraphOp) -> Converter:
    def convert(node: Node, x: Value) -> Value:
        expect(node.has("axis"), f"{node.op} needs an axis")
        axis = axis_of(node.integer("axis"), x.rank)
        found = apply(op, x, axis=axis).astype(x.dtype)
        return found if node.flag("keepdims") else drop_axes(found, [axis])

    return convert


def _ordered(node: Node, x: Value) -> list[Value]:
    """Sorting is `topk` of the whole axis, with other defaults."""
    is_top = node.op == "topk"
    x = x.reshape([x.type.size]) if node.is_none("axis") else x
    axis, count = axis_of(node.integer("axis", -1), x.rank), node.integer("k", int(is_top))
    values, order = top_k(
        x, count if count > 0 else x.shape[axis], axis, not node.flag("is_ascend", not is_top)
    )
    kind = node.choice("ret_typ", "indices", "value", "both") if node.op != "sort" else "value"
    indices = order.astype(node.dtype("float32"))
    return {"indices": [indices], "value": [values], "both": [values, indices]}[kind]


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(["argsort", "sort", "topk"], _ordered),
    "argmax": _search(reduction.argmax),
    "argmin": _search(reduction.argmin),
    "max": lambda node, x: _reduced(node, x, reduction.reduce_max),
    "mean": lambda node, x: _reduced(node, x, mean),
    "min": lambda node, x: _reduced(node, x, reduction.reduce_min),
    "norm": widened(_norm),
    "prod": lambda node, x: _reduced(node, x, reduction.reduce_prod),
    "sum": lambda node, x: _reduced(node, x, reduction.reduce_sum),
}
