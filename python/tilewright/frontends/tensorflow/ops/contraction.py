"""Matrix products."""

from tilewright.dialects.graph import contraction
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.dense import dense
from tilewright.frontends.broadcasting import aligned
from tilewright.frontends.einsum import einsum
from tilewright.frontends.rearranging import swapped
from tilewright.frontends.tensorflow.node import Converter, Node
from tilewright.frontends.values import Value, apply


def _product(left_flag: str, right_flag: str) -> Converter:
    """A transposed operand is a view, which the product or the packing of its operand reads through."""

    def convert(node: Node, a: Value, b: Value) -> Value:
        node.ignore("grad_a", "grad_b", "grad_x", "grad_y")
        expect(min(a.rank, b.rank) >= 2, f"{node.op} needs matrices, not {a.type} and {b.type}")
        if node.op == "BatchMatMulV3":
            a, b = a.astype(node["Tout"]), b.astype(node["Tout"])
        a, b = aligned(a, b, skip=2)
        a = swapped(a) if node[left_flag] else a
        if node.library.use_dense:
            return apply(dense, a, b if node[right_flag] else swapped(b))
        return apply(contraction.matmul, a, swapped(b) if node[right_flag] else b)

    return convert


CONVERTERS: dict[str, Converter] = {
    "BatchMatMul": _product("adj_x", "adj_y"),
    "BatchMatMulV2": _product("adj_x", "adj_y"),
    "BatchMatMulV3": _product("adj_x", "adj_y"),
    "Einsum": lambda node, *operands: einsum(node["equation"], operands),
    "MatMul": _product("transpose_a", "transpose_b"),
}
