"""Values, with their tuples taken apart. Gradients belong to the leaves that are left."""

from collections.abc import Iterator
from typing import TypeAlias

from mlir import ir

from tilewright.dialects.graph import structure
from tilewright.dialects.value_types import value_type
from tilewright.tensor_type import FLOATS, TensorType
from tilewright.value_types import DataType, TupleType, ValueType

# A value, and a position among its leaves.
Leaf: TypeAlias = tuple[ir.Value, int]


def leaf_types(value: ValueType) -> list[ValueType]:
    return (
        [leaf for each in value.fields for leaf in leaf_types(each)]
        if isinstance(value, TupleType)
        else [value]
    )


def leaves(*values: ir.Value) -> list[Leaf]:
    return [(value, k) for value in values for k in range(len(leaf_types(value_type(value))))]


def type_of_leaf(leaf: Leaf) -> ValueType:
    return leaf_types(value_type(leaf[0]))[leaf[1]]


def can_vary(leaf: ValueType) -> bool:
    return isinstance(leaf, DataType) or (isinstance(leaf, TensorType) and leaf.dtype in FLOATS)


def assembled(whole: ValueType, parts: Iterator[ir.Value]) -> ir.Value:
    """A value of that nesting, from its leaves."""
    if isinstance(whole, TupleType):
        return structure.make_tuple([assembled(each, parts) for each in whole.fields])
    return next(parts)
