"""Matrix products, plain and on packed operands."""

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Int, Size
from tilewright.dialects.graph.adjoints import Gradients, Term, expansion_of, gradient_of
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_dtype,
    require_at_most,
    require_equal,
)
from tilewright.dialects.graph.elementwise import broadcast_index, broadcast_shapes
from tilewright.dialects.graph.movement import part, read_padded, transpose
from tilewright.dialects.loop.scalar import Scalar, constant
from tilewright.dialects.loop.tensors import Reduction, Tensor, compute, inlined, reduce_axis, reduce_sum
from tilewright.symbolic import Dim, format_shape
from tilewright.tensor_type import HALVES, NUMBERS


def _product(a: Tensor, b: Tensor) -> Tensor:
    expect_dtype("matmul", NUMBERS, a, b)
    problem = f"can't multiply {format_shape(a.shape)} by {format_shape(b.shape)}"
    expect(a.rank >= 2 and b.rank >= 2, f"{problem}: each needs at least two axes")
    k = reduce_axis(require_equal(a.shape[-1], b.shape[-2], problem))
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])

    def element(*i: Dim) -> Reduction | Scalar:
        left = a[(*broadcast_index(a.shape[:-2], i[:-2]), i[-2], k)]
        right = b[(*broadcast_index(b.shape[:-2], i[:-2]), k, i[-1])]
        return reduce_sum(left * right, k)

    return compute((*batch, a.shape[-2], b.shape[-1]), element, "matmul")


@declare(Kind.ANCHOR)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """(..., m, k) by (..., k, n). The leading axes broadcast."""
    return _product(a, b)


def _is_swapped(x: Term) -> bool:
    view = x.made_by(transpose)
    return view is not None and view[1]["axes"][-2] == x.rank - 1


def _product_like(operand: Term, left: Term, right: Term) -> Term:
    """left @ right, made in the layout that the operand has in memory, so that no transpose is left over."""
    return (right.swapped() @ left.swapped()).swapped() if _is_swapped(operand) else left @ right


def _as_rows(x: Term) -> Term:
    return x.reshape((sym.product(x.shape[:-1]), x.shape[-1]))


@gradient_of(matmul)
def _matmul_gradient(g: Term, _: Term, a: Term, b: Term) -> Gradients:
    """Where all batches meet the same matrix, the sum over them is part of its product."""
    columns = (
        [_as_rows(x.swapped()) for x in (g, b)] if set(a.shape[:-2]) <= {1} else [g.swapped(), b.swapped()]
    )
    rows = [_as_rows(a), _as_rows(g)] if set(b.shape[:-2]) <= {1} else [a, g]
    of_a, of_b = (
        _product_like(a, columns[0].swapped(), columns[1]),
        _product_like(b, rows[0].swapped(), rows[1]),
    )
    return [each.reshape(x.shape) if each.rank == 2 else each for each, x in ((of_a, a), (of_b, b))]


@declare(Kind.INJECTIVE)
def pack(x: Tensor, *, width: Int) -> Tensor:
    """(..., k, n) as panels of columns, (..., ceil(n / width), k, width), the last filled up with zeros.

    A product then reads each panel from start to end, in whole vectors.
    """
    expect(x.rank >= 2 and width > 0, f"can't pack {format_shape(x.shape)} in panels of {width} columns")
    *batch, depth, columns = x.shape

    def element(*i: Dim) -> Scalar:
        return read_padded(x, (*i[:-3], i[-2], i[-3] * width + i[-1]), constant(0, x.dtype))

    return compute((*batch, sym.ceildiv(columns, width), depth, width), element, "pack")


def matrix_of(panels: Term, columns: Dim) -> Term:
    """What `pack` was given."""
    *batch, count, depth, width = panels.shape
    by_rows = panels.transpose([*range(len(batch)), len(batch) + 1, len(batch), len(batch) + 2])
    return part(by_rows.reshape((*batch, depth, count * width)), len(batch) + 1, 0, columns)


@gradient_of(pack)
def _pack_gradient(g: Term, _: Term, x: Term, *, width: int) -> Gradients:
    return [matrix_of(g, x.shape[-1])]


def unpacked(panels: Tensor, columns: Dim, partner: Tensor) -> Tensor:
    """The matrix that `pack` was given. Half-precision panels may meet a `partner` of float32."""
    problem = f"panels of shape {format_shape(panels.shape)} can't hold {columns} columns"
    expect(panels.rank >= 3, problem)
    *batch, count, depth, width = panels.shape
    require_at_most(columns, count * width, problem)
    dtype = "float32" if panels.dtype in HALVES and partner.dtype == "float32" else panels.dtype

    def element(*i: Dim) -> Scalar:
        return panels[(*i[:-2], sym.floordiv(i[-1], width), i[-2], sym.mod(i[-1], width))].astype(dtype)

    return inlined(compute((*batch, depth, columns), element))


@declare(Kind.ANCHOR)
def matmul_packed(a: Tensor, panels: Tensor, *, columns: Size) -> Tensor:
    """`matmul` whose right operand has been through `pack`."""
    return _product(a, unpacked(panels, columns, a))


@expansion_of(matmul_packed)
def _matmul_unpacked(a: Term, panels: Term, *, columns: Dim) -> Term:
    return a @ matrix_of(panels, columns).astype(a.dtype)
