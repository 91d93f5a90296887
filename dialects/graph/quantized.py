"""Ops on a matrix that is stored as small unsigned integers, with a scale and an offset for each group.

A group is a run of one column, and a number is `code * scale + offset`. Columns lie side by side in panels,
as `pack` leaves them, so that a product widens whole vectors:

    codes   int32 (panels, groups, words, width)    each word holds 32 / bits codes, the first lowest
    scales  bfloat16 (panels, groups, 2, width)     the scales, and then the offsets
"""

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Int
from tilewright.dialects.graph.adjoints import Gradients, Term, emit, gradient_of
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_dtype,
    require_at_most,
    require_indices_within,
)
from tilewright.dialects.graph.indexing import INDEX_DTYPES
from tilewright.dialects.graph.movement import iota, read_padded
from tilewright.dialects.loop.scalar import Scalar, apply, as_index, as_scalar, constant
from tilewright.dialects.loop.tensors import Reduction, Tensor, compute, reduce_axis, reduce_sum
from tilewright.symbolic import Dim

WORD_BITS, _HALF_BITS = 32, 16


class _Matrix:
    def __init__(self, codes: Tensor, scales: Tensor, bits: int, depth: Dim, columns: int):
        problem = f"{codes.type} and {scales.type} can't hold a matrix of ({depth}, {columns})"
        expect(bits in (4, 8), f"a code has 4 or 8 bits, not {bits}")
        expect(codes.dtype == "int32" and codes.rank == 4 and codes.type.is_static, problem)
        panels, self.groups, self.words, self._width = codes.type.static_shape
        expect(scales.dtype == "bfloat16" and scales.shape == (panels, self.groups, 2, self._width), problem)
        expect(codes.type.size != 0, problem)
        self._codes, self._scales, self.per_word = codes, scales, WORD_BITS // bits
        self.group_size = self.words * self.per_word
        require_at_most(depth, self.groups * self.group_size, problem)
        require_at_most(columns, panels * self._width, problem)

    def word(self, group: Dim, word: Dim, column: Dim) -> Scalar:
        return self._read(self._codes, group, word, column)

    def scale_and_offset(self, group: Dim, column: Dim) -> list[Scalar]:
        return [self._read(self._scales, group, k, column).astype("float32") for k in (0, 1)]

    def _read(self, panels: Tensor, group: Dim, row: Dim, column: Dim) -> Scalar:
        return panels[sym.floordiv(column, self._width), group, row, sym.mod(column, self._width)]


def _shifted(direction: str, value: Scalar | int, amount: Dim) -> Scalar:
    return apply(direction, as_scalar(value, "int32"), as_scalar(amount, "int32"))


@declare(Kind.ANCHOR, widens=False)
def matmul_quantized(a: Tensor, codes: Tensor, scales: Tensor, *, bits: Int, columns: Int) -> Tensor:
    """(m, k) of float32 by such a matrix. A group's sum is scaled once, rather than each of its numbers.

    A code is masked where it lies in its half of the word, which saves a shift. That multiplies it by a
    power of two, so `a` is divided by the same beforehand.
    """
    expect_dtype("matmul_quantized", ("float32",), a)
    expect(a.rank == 2, f"matmul_quantized needs a left operand of two axes, not {a.type}")
    matrix, rows, per_half = _Matrix(codes, scales, bits, a.shape[1], columns), a.shape[0], _HALF_BITS // bits
    groups, size = matrix.groups, matrix.group_size

    def left(i: Dim, k: Dim) -> Scalar:
        return read_padded(a, (i, k), constant(0, "float32"))

    def divide(i: Dim, k: Dim) -> Scalar:
        factor = _shifted("shr", 1 << _HALF_BITS, bits * sym.mod(k, per_half)).astype("float32")
        return left(i, k) * (factor * 2.0**-_HALF_BITS)

    def group_sum(i: Dim, g: Dim) -> Reduction | Scalar:
        return reduce_sum(left(i, g * size + (k := reduce_axis(size))), k)

    def group_product(i: Dim, g: Dim, j: Dim) -> Reduction | Scalar:
        word, half, code = axes = [reduce_axis(extent) for extent in (matrix.words, 2, per_half)]
        mask = _shifted("shl", (1 << bits) - 1, bits * code)
        masked = _shifted("shr", matrix.word(g, word, j), _HALF_BITS * half) & mask
        k = g * size + word * matrix.per_word + half * per_half + code
        return reduce_sum(divided[i, k] * masked.astype("float32"), axes)

    def element(i: Dim, j: Dim) -> Reduction | Scalar:
        scale, offset = matrix.scale_and_offset(g := reduce_axis(groups), j)
        return reduce_sum(products[i, g, j] * scale + sums[i, g] * offset, g)

    divided = compute((rows, groups * size), divide, "divided")
    sums = compute((rows, groups), group_sum, "group_sum")
    products = compute((rows, groups, columns), group_product, "group_product")
    return compute((rows, columns), element, "matmul")


@declare(Kind.INJECTIVE)
def take_quantized(
    codes: Tensor, scales: Tensor, indices: Tensor, *, bits: Int, depth: Int, columns: Int
) -> Tensor:
    """A column of such a matrix for each index, in float32: `take` from its transpose."""
    expect_dtype("take_quantized", INDEX_DTYPES, indices)
    require_indices_within(columns)
    matrix = _Matrix(codes, scales, bits, depth, columns)

    def element(*i: Dim) -> Scalar:
        column, extents = as_index(indices[i[:-1]], columns), (matrix.groups, matrix.words, matrix.per_word)
        group, word, place = sym.digits(i[-1], extents)
        code = _shifted("shr", matrix.word(group, word, column), bits * place) & (1 << bits) - 1
        scale, offset = matrix.scale_and_offset(group, column)
        return code.astype("float32") * scale + offset

    return compute((*indices.shape, depth), element, "take")


@gradient_of(matmul_quantized)
def _matmul_quantized_gradient(
    g: Term, _: Term, a: Term, codes: Term, scales: Term, *, bits: int, columns: int
) -> Gradients:
    """The matrix stays as it is."""
    every = emit(iota, length=columns)
    return [g @ emit(take_quantized, codes, scales, every, bits=bits, depth=a.shape[1], columns=columns)]
