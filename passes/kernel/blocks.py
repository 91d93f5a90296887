"""Ends the blocks of new loops and branches."""

from mlir import ir
from mlir.dialects import scf


def ended(block: ir.Block) -> ir.InsertionPoint:
    """End the block with a yield of nothing. Return the place just before that."""
    return ir.InsertionPoint(scf.YieldOp([], ip=ir.InsertionPoint(block)))
