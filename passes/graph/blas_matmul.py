"""`matmul` by OpenBLAS or by cuBLAS, for targets with `-libs=cblas` or `-libs=cublas`."""

from collections.abc import Callable, Collection
from functools import partial

from mlir import ir

from tilewright import symbolic as sym
from tilewright.backend import cblas
from tilewright.dialects.graph import ops, structure
from tilewright.dialects.graph.contraction import matmul
from tilewright.dialects.graph.movement import broadcast_to, reshape
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.passes.graph.implementations import Implementation
from tilewright.runtime.gpu import cublas
from tilewright.symbolic import Shape
from tilewright.targets import Target
from tilewright.tensor_type import TensorType


def _call_gemm(
    dtypes: Collection[str],
    gemm: Callable[[str, bool, bool], str],
    op: ir.Operation,
    _module: Module,
    _target: Target,
) -> ir.Value | None:
    result = type_of(op.result)
    if result.dtype not in dtypes:
        return None
    batch, (rows, columns) = result.shape[:-2], result.shape[-2:]
    (a, transpose_a), (b, transpose_b) = map(_as_stored, op.operands)
    a, b, count = _as_stack(a, batch), _as_stack(b, batch), sym.product(batch)
    if type_of(b).shape[0] == 1 and not transpose_a:
        # All batches meet the same matrix, so their rows make one product.
        count, rows = 1, count * rows
        a = reshape(a, shape=(1, rows, type_of(a).shape[-1]))
    name = gemm(result.dtype, transpose_a, transpose_b)
    product = structure.call_extern(name, [a, b], TensorType((count, rows, columns), result.dtype))
    return reshape(product, shape=result.shape)


def _as_stored(x: ir.Value) -> tuple[ir.Value, bool]:
    """The matrices in memory, and whether they are to be read transposed."""
    stored = ops.before_swap(x)
    return (x, False) if stored is None else (stored, True)


def _as_stack(x: ir.Value, batch: Shape) -> ir.Value:
    """With one leading axis, which holds a single matrix or one for each of the batch."""
    shape = type_of(x).shape
    if sym.product(shape[:-2]) not in (1, sym.product(batch)):
        x = broadcast_to(x, shape=(shape := (*batch, *shape[-2:])))
    return reshape(x, shape=(sym.product(shape[:-2]), *shape[-2:]))


MATMULS = tuple(
    Implementation(matmul, name, partial(_call_gemm, dtypes, gemm), 15, target, (name,))
    for name, target, dtypes, gemm in (
        ("cblas", "cpu", cblas.PRECISIONS, cblas.gemm),
        ("cublas", "cuda", cublas.PRECISIONS, cublas.gemm_name),
    )
)
