"""`dense` as a `matmul`, which is the one product that later passes pack, fuse and compress."""

from mlir import ir

from tilewright.dialects.graph import ops
from tilewright.dialects.graph.contraction import matmul
from tilewright.dialects.graph.dense import dense
from tilewright.dialects.module import Module
from tilewright.dialects.walk import nested, replace
from tilewright.passes.graph.implementations import IMPLEMENTATIONS, LEGALIZATIONS
from tilewright.passes.registry import register
from tilewright.targets import Target


@register("expand-dense")
def expand_dense(module: Module, target: Target) -> None:
    """Turn each dense into a matmul with a transposed view, unless the target has its own for it."""
    if any(dense in registry.candidates(target) for registry in (LEGALIZATIONS, IMPLEMENTATIONS)):
        return
    for op in nested(module.mlir.operation, "graph.dense"):
        x, weight = op.operands
        with ir.InsertionPoint(op), op.location:
            replace(op, matmul(x, ops.swapped(weight)))
