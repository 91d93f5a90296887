"""Builds regions and values of data types, for code that works on the IR itself."""

from collections.abc import Callable, Sequence

from mlir import ir

from tilewright.dialects.graph import structure
from tilewright.dialects.walk import defining_op
from tilewright.tensor_type import TensorType
from tilewright.value_types import FunctionType, TupleType, ValueType


def construct(data: ValueType, constructor: str, *fields: ir.Value) -> ir.Value:
    return structure.build("construct", data, structure.make_tuple(fields), constructor=constructor)


def is_made_by(value: ir.Value, constructor: str) -> ir.Value:
    return structure.build("is", TensorType((), "bool"), value, constructor=constructor)


def fields_of(value: ir.Value, constructor: str, types: Sequence[ValueType]) -> list[ir.Value]:
    """The run fails if another constructor made the value."""
    return structure.elements(
        structure.build("fields", TupleType(tuple(types)), value, constructor=constructor)
    )


def branch(
    test: ir.Value, result: ValueType, then: Callable[[], ir.Value], otherwise: Callable[[], ir.Value]
) -> ir.Value:
    op = defining_op(structure.build("if", result, test))
    for region, fill in enumerate((then, otherwise)):
        with ir.InsertionPoint(structure.add_region_block(op, region)):
            structure.end_region(fill())
    return op.result


def closure(signature: FunctionType, fill: Callable[..., ir.Value]) -> ir.Value:
    """`fill` takes the closure itself and then its arguments."""
    op = defining_op(structure.build("lambda", signature))
    with ir.InsertionPoint(block := structure.add_region_block(op, 0, [signature, *signature.params])):
        structure.end_region(fill(*block.arguments))
    return op.result


def invoke(function: ir.Value, result: ValueType, *arguments: ir.Value) -> ir.Value:
    return structure.build("invoke", result, function, structure.make_tuple(arguments))
