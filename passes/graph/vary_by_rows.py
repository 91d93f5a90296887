"""Gives a product with a symbolic number of rows a second kernel, for when there are only a few.

Packing a matrix in each call takes several times as long as multiplying it by a row. And one row goes through
a matrix that is packed already as fast as memory can follow, for which a kernel of tiles is not made.
"""

from collections.abc import Callable
from dataclasses import dataclass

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

_MOST_UNPACKED_ROWS = 4
# A smaller matrix is within the cache, too fast to be worth compiling another kernel.
_LEAST_BYTES = 1 << 20


@dataclass(frozen=True)
class _Variant:
    most_rows: int
    multiply: Callable[[ir.Value], ir.Value]


@register("vary-by-rows")
def vary_by_rows(module: Module) -> None:
    """Choose a product's kernel at run time, by its rows. Run `fold-constants` first."""
    for function in functions(module).values():
        if any(map(_variant_of, nested(function, "graph.matmul_packed"))):
            for members in partition(operations(body(function))):
                for op in members:
                    if (variant := _variant_of(op)) is not None:
                        _add_variant(op, variant, members)
                        break


def _variant_of(op: ir.Operation) -> _Variant | None:
    if ops.declaration(op) is not matmul_packed:
        return None
    matrix, result = op.operands[1], type_of(op.result)
    if (packing := ops.produced_by(matrix, pack)) is None:
        applies = result.rank == 2
        variant = _Variant(1, lambda rows: ops.rebuild(op, rows, matrix))
    else:
        matrix = packing.operands[0]
        applies = (type_of(matrix).dtype, type_of(matrix).shape[-1]) == (result.dtype, result.shape[-1])
        variant = _Variant(_MOST_UNPACKED_ROWS, lambda rows: matmul(rows, matrix))
    is_large = estimate(type_of(matrix).nbytes) >= _LEAST_BYTES
    return variant if applies and is_large and may_be_either(result.shape[-2], variant.most_rows) else None


def _add_variant(product: ir.Operation, variant: _Variant, members: list[ir.Operation]) -> None:
    """The ops that share the product's kernel are in both variants."""
    large, most = members[-1], variant.most_rows
    uses = [(use.owner, use.operand_number) for use in large.result.uses]
    copies: dict[ir.Value, ir.Value] = {}
    small: dict[ir.Value, ir.Value] = {}

    def shortened(value: ir.Value) -> ir.Value:
        return small.get(value) or first_rows(copies.get(value, value), most)

    with ir.InsertionPoint.after(large):
        for op in members:
            with op.location:
                if op == product:
                    small[op.result] = variant.multiply(shortened(op.operands[0]))
                elif any(operand in small for operand in op.operands):
                    small[op.result] = ops.rebuild(op, *map(shortened, op.operands))
                else:
                    copies[op.result] = ops.rebuild(op, *(copies.get(each, each) for each in op.operands))
        with large.location:
            rows = type_of(large.result).shape[-2]
            chosen = choose(small[large.result], large.result, size=rows, most=most)
    for user, number in uses:
        user.operands[number] = chosen
