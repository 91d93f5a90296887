"""Which products `choose-layouts` leaves as they are, for the rule in `schedule/matvec.py`."""

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import ops
from tilewright.dialects.graph.in_place import is_view_of_written
from tilewright.dialects.graph.movement import transpose
from tilewright.dialects.types import type_of
from tilewright.passes.graph.rewrite import Sweep
from tilewright.schedule.matvec import is_few
from tilewright.tensor_type import FLOATS


def is_better_unpacked(product: ir.Operation, sweep: Sweep) -> bool:
    """Packing a weight is free, but any other matrix is copied in each call, which few rows never repay."""
    b = product.operands[1]
    if is_view_of_written(b):
        return True  # A key-value cache meets one token at a time, however many the sizes allow.
    right, (*batch, rows, columns) = type_of(b), type_of(product.result).shape
    if right.dtype not in FLOATS or sweep.depth(b) == 0:
        return False
    own = (1,) * (len(batch) + 2 - right.rank) + right.shape
    uses = rows * sym.product(size for size, each in zip(batch, own, strict=False) if each == 1)
    view = ops.produced_by(b, transpose)
    is_by_columns = view is not None and ops.attributes(view)["axes"][-2] == right.rank - 1
    return is_few(uses) or (is_by_columns and is_few(columns))
