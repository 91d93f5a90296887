"""Changing an input in place."""

from typing import Any

from mlir import ir

from tilewright.dialects.graph import in_place
from tilewright.dialects.types import type_of
from tilewright.graph.expr import as_dims, operator
from tilewright.graph.ops.arguments import Operand, reshaped, tensor


@operator
def write(buffer: ir.Value, values: Operand, starts: Any) -> ir.Value:
    """Put `values` into an input of main, from `starts` on, and give the input as it then is.

    This changes the caller's array. `starts` has a size for each axis, and `values` may lack leading axes.
    """
    values = tensor(values, type_of(buffer := tensor(buffer)).dtype)
    shape = type_of(values).shape
    values = reshaped(values, (1,) * (type_of(buffer).rank - len(shape)) + shape)
    return in_place.write(buffer, values, as_dims(starts))
