"""Finds the values of a function that depend on no input and no symbolic size."""

from collections.abc import Callable

from mlir import ir

from tilewright.backend.evaluate import depends_on_sizes
from tilewright.dialects.graph import constants, ops
from tilewright.dialects.walk import body, operations


def constant_values(
    function: ir.Operation, unless: Callable[[ir.Operation], bool] = lambda _: False
) -> set[ir.Value]:
    """An op that `unless` picks is left out, with all that is computed from it."""
    known: set[ir.Value] = set()
    for op in operations(body(function)):
        follows = ops.declaration(op) is not None and known.issuperset(op.operands)
        if (op.name in constants.NAMES or (follows and not depends_on_sizes(op))) and not unless(op):
            known.add(op.result)
    return known
