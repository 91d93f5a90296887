"""Matrix products."""

from tilewright.dialects.graph import contraction, determinant, elementwise, ops, reduction
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import drop_axes, expect_broadcasts_to, where
from tilewright.frontends.broadcasting import aligned, stretched
from tilewright.frontends.einsum import einsum
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.rearranging import swapped
from tilewright.frontends.values import Value, apply, from_ir
from tilewright.symbolic import format_shape
from tilewright.tensor_type import HALVES


def _unrounded_weights(x: Value) -> Value | None:
    """A softmax in half precision, perhaps with some places replaced, as it is before it is rounded."""
    guard = ops.produced_by(x.mlir, elementwise.where)
    if (op := ops.produced_by(guard.operands[2] if guard else x.mlir, reduction.softmax)) is None:
        return None
    wide = apply(reduction.softmax, from_ir(op.operands[0]).astype("float32"), **ops.attributes(op))
    return (
        where(from_ir(guard.operands[0]), from_ir(guard.operands[1]).astype("float32"), wide)
        if guard
        else wide
    )


def matmul(node: Node, a: Value, b: Value) -> Value:
    # Attention that is spelled out then rounds its weighted sum once, as the Attention op does.
    if a.dtype in HALVES and (weights := _unrounded_weights(a)):
        return matmul(node, weights, b.astype("float32")).astype(a.dtype)
    # A vector is a row on the left and a column on the right, and that axis is not in the result.
    left = a.reshape((1, *a.shape)) if a.rank == 1 else a
    right = b.reshape((*b.shape, 1)) if b.rank == 1 else b
    product = apply(contraction.matmul, *aligned(left, right, skip=2))
    return drop_axes(product, [product.rank - 2] * (a.rank == 1) + [product.rank - 1] * (b.rank == 1))


def _gemm(node: Node, a: Value, b: Value, c: Value | None = None) -> Value:
    # From opset 29 on, the left operand may have any rank.
    fits = b.rank == 2 and (a.rank == 2 or node.version >= 29)
    expect(fits, f"Gemm needs matrices, not {format_shape(a.shape)} and {format_shape(b.shape)}")
    a = swapped(a) if node.flag("transA") and a.rank > 1 else a
    b = swapped(b) if node.flag("transB") else b
    product, beta = _scaled(matmul(node, a, b), node.real("alpha")), node.real("beta")
    if c is None or beta == 0:
        return product
    expect_broadcasts_to(c := stretched(c, product.shape), product.shape)
    return product + _scaled(c, beta)


def _scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else x * factor


CONVERTERS: dict[str, Converter] = {
    "Det": lambda node, x: apply(determinant.determinant, x),
    "Einsum": lambda node, *operands: einsum(node.attribute("equation").decode(errors="replace"), operands),
    "Gemm": _gemm,
    "MatMul": matmul,
}
