"""Joins the tensors of a linked list, whose constructor `Cons` holds the last item and the list before it."""

from collections.abc import Callable

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import control, ops, structure
from tilewright.dialects.graph.adjoints import number, zeros
from tilewright.dialects.graph.arrivals import ANY, with_open_sizes_named
from tilewright.dialects.graph.movement import with_axis
from tilewright.dialects.value_types import value_type
from tilewright.symbolic import Dim
from tilewright.tensor_type import TensorType
from tilewright.value_types import FunctionType, ShapeType, TupleType, ValueType, map_sizes

_WAYS = 8


def _if_over(count: Dim, limit: int, result: ValueType, *sides: Callable[[], ir.Value]) -> ir.Value:
    return control.branch((number(count, "int64") > limit).value, with_open_sizes_named(result), *sides)


def joined(cells: ir.Value, count: Dim, item: TensorType, axis: int) -> ir.Value:
    """All `count` items along an axis that they have. A size of `item` may be ANY.

    They are joined a few at a time, so that each is copied about log n times.
    """
    data, whole = value_type(cells), TensorType(with_axis(item.shape, axis, ANY), item.dtype)
    with_rest, length = TupleType((whole, data)), structure.fresh_symbol()

    def last(function: ir.Value, items: ir.Value, many: Dim) -> list[ir.Value]:
        size = structure.build("shape", ShapeType((many,)))
        return structure.elements(control.invoke(function, with_open_sizes_named(with_rest), items, size))

    def join(itself: ir.Value, items: ir.Value, _: ir.Value) -> ir.Value:
        def one() -> ir.Value:
            return structure.make_tuple(control.fields_of(items, "Cons", [with_open_sizes_named(item), data]))

        def in_parts(ways: int) -> ir.Value:
            parts, rest = [], items
            for k in range(ways):
                part, rest = last(itself, rest, (length + k) // ways)
                parts.append(part)
            return structure.make_tuple([ops.concatenate(parts[::-1], axis), rest])

        def few() -> ir.Value:
            return _if_over(length, 1, with_rest, lambda: in_parts(2), one)

        return _if_over(length, _WAYS - 1, with_rest, lambda: in_parts(_WAYS), few)

    def some() -> ir.Value:
        opened = map_sizes(with_rest, lambda size: size if isinstance(size, int) else ANY)
        itself = control.closure(FunctionType((data, ShapeType((length,))), opened), join)
        return last(itself, cells, count)[0]

    def none() -> ir.Value:
        return zeros(TensorType(tuple(sym.substitute(n, {ANY: 0}) for n in whole.shape), item.dtype)).value

    return _if_over(count, 0, whole, some, none)
