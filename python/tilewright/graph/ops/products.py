"""Matrix products."""

from mlir import ir

from tilewright.dialects.graph import contraction
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.dialects.graph.dense import dense as dense_op
from tilewright.dialects.graph.ops import converted, swapped
from tilewright.dialects.types import type_of
from tilewright.graph.expr import operator
from tilewright.graph.ops.arguments import (
    DType,
    as_dtype,
    reshaped,
    shape_of,
    tensors,
    without_axes,
)
from tilewright.tensor_type import FLOATS, HALVES, accumulator, itemsize


def _working_dtype(given: str, wanted: str) -> str:
    """The type to multiply in, so that converting to `wanted` afterwards is the only loss."""
    if given in FLOATS and wanted not in FLOATS:
        return accumulator(given)
    if given != wanted and wanted in HALVES:
        return "float64" if given == "float64" else "float32"
    is_wider = itemsize(wanted) >= itemsize(given) or (wanted in FLOATS and given not in FLOATS)
    return wanted if is_wider and wanted != "bool" else given


def _product(
    op: GraphOp, a: ir.Value, b: ir.Value, transpose_a: bool, transpose_b: bool, out_dtype: DType | None
) -> ir.Value:
    a, b = tensors(op.name, a, b)
    left, right, given = shape_of(a), shape_of(b), type_of(a).dtype
    expect(len(left) > 0 and len(right) > 0, f"{op.name} can't take a scalar; use multiply")
    wanted = given if out_dtype is None else as_dtype(out_dtype)
    a, b = (converted(x, _working_dtype(given, wanted)) for x in (a, b))
    a = reshaped(a, (1, *left)) if len(left) == 1 else swapped(a) if transpose_a else a
    one_column = (1, *right) if op is dense_op else (*right, 1)
    b = reshaped(b, one_column) if len(right) == 1 else swapped(b) if transpose_b else b
    result = converted(op(a, b), wanted)
    rank = len(shape_of(result))
    return without_axes(
        result, [axis for axis, own in ((rank - 2, left), (rank - 1, right)) if len(own) == 1]
    )


@operator
def matmul(
    a: ir.Value,
    b: ir.Value,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out_dtype: DType | None = None,
) -> ir.Value:
    """a @ b as in numpy: leading axes broadcast, and either operand may be a vector.

    The flags swap an operand's last two axes first. If `out_dtype` is wider than the operands' type, the
    sums are made in it.
    """
    return _product(contraction.matmul, a, b, transpose_a, transpose_b, out_dtype)


@operator
def dense(x: ir.Value, weight: ir.Value, out_dtype: DType | None = None) -> ir.Value:
    """x of (..., inputs) times the transpose of a weight of (outputs, inputs)."""
    return _product(dense_op, x, weight, False, False, out_dtype)
