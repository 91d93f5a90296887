"""The contents of values that an importer needs at compile time, such as shapes and axes."""

import numpy as np
from mlir import ir

from tilewright.backend.evaluate import evaluate_constants, is_constant
from tilewright.dialects.diagnostics import LocatedError
from tilewright.dialects.graph import constants
from tilewright.dialects.module import Module
from tilewright.dialects.walk import nested, producer
from tilewright.dialects.weights import Array
from tilewright.frontends.values import Value, as_elements, fold

_SEARCH_DEPTH = 64


class RunTimeOperandError(LocatedError):
    """An operand is needed at compile time, but depends on the data of the inputs named in `inputs`."""

    inputs: tuple[str, ...] = ()


def contents(value: Value, module: Module, depth: int = _SEARCH_DEPTH) -> Array | None:
    """An object array of `Dim`s or floats, or None if the elements are known only at run time."""
    if value.elements is not None:
        return value.elements
    if value.type.is_static and value.type.size == 0:
        return np.empty(value.type.static_shape, object)
    if (array := constants.literal_value(value.mlir)) is not None:
        value.elements = as_elements(array)
    elif is_constant(value.mlir):
        value.elements = as_elements(evaluate_constants(module, [value.mlir])[0])
    elif value.call is not None and depth > 0:
        # A shape may join symbolic sizes with constants that went through floats.
        known = all(contents(operand, module, depth - 1) is not None for operand in value.call.operands)
        value.elements = fold(value.call, value.type) if known else None
    return value.elements


def arguments_behind(value: ir.Value) -> list[int]:
    """The positions of the function's arguments whose data `value` is computed from."""
    positions, seen, pending = [], {value}, [value]
    while pending:
        value = pending.pop()
        if (op := producer(value)) is None:
            argument = ir.BlockArgument(value)
            if (op := argument.owner.owner.operation).name == "func.func":
                positions.append(argument.arg_number)
                continue
        sources = {operand for inner in nested(op) for operand in inner.operands}
        pending += sources - seen
        seen |= sources
    return sorted(positions)
