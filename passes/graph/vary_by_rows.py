"""Gives a product with a symbolic number of rows a second kernel, for when there are only a few.

Packing a matrix in each call takes several times as long as multiplying it by a row.
"""

from mlir import ir

from tilewright.dialects.graph import ops
from tilewright.dialects.graph.contraction import matmul, matmul_packed, pack
from tilewright.dialects.graph.variants import choose, first_rows, may_be_either
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, nested, operations
from tilewright.passes.lowering.partition import partition
from tilewright.passes.registry import register
from tilewright.schedule.tiling import estimate

_MOST_ROWS = 4
# A smaller matrix is packed within the cache, too fast to be worth compiling another kernel.
_LEAST_BYTES = 1 << 20


@register("vary-by-rows")
def vary_by_rows(module: Module) -> None:
    """Choose at run time, by the rows, whether to pack a product's matrix. Run `fold-constants` first."""
    for function in functions(module).values():
        if any(map(_packed_in_each_call, nested(function, "graph.matmul_packed"))):
            for members in partition(operations(body(function))):
                for position, op in enumerate(members):
                    if (matrix := _packed_in_each_call(op)) is not None:
                        _add_variant(op, matrix, members[position + 1 :])
                        break


def _packed_in_each_call(op: ir.Operation) -> ir.Value | None:
    packing = ops.produced_by(op.operands[1], pack) if ops.declaration(op) is matmul_packed else None
    if packing is None:
        return None
    matrix, result = type_of(packing.operands[0]), type_of(op.result)
    is_plain = matrix.dtype == result.dtype and matrix.shape[-1] == result.shape[-1]
    is_worthwhile = estimate(matrix.nbytes) >= _LEAST_BYTES and may_be_either(result.shape[-2], _MOST_ROWS)
    return packing.operands[0] if is_plain and is_worthwhile else None


def _add_variant(product: ir.Operation, matrix: ir.Value, later: list[ir.Operation]) -> None:
    """The elementwise ops that share the product's kernel are in both variants."""
    large = [product, *later][-1]
    uses = [(use.owner, use.operand_number) for use in large.result.uses]
    with ir.InsertionPoint.after(large):
        with product.location:
            small = {product.result: matmul(first_rows(product.operands[0], _MOST_ROWS), matrix)}
        for op in later:
            if any(operand in small for operand in op.operands):
                with op.location:
                    operands = [small.get(each) or first_rows(each, _MOST_ROWS) for each in op.operands]
                    small[op.result] = ops.rebuild(op, *operands)
        with large.location:
            rows = type_of(large.result).shape[-2]
            chosen = choose(small[large.result], large.result, size=rows, most=_MOST_ROWS)
    for user, number in uses:
        user.operands[number] = chosen
