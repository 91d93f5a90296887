"""What an importer holds besides tensors: lists of them and optional values, and how all three become IR.

A form is a type in which `ANY` stands for a size that is not known. Branches and loops merge the forms of
the values that meet in them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects import value_types
from tilewright.dialects.graph import arrivals, control, structure
from tilewright.dialects.graph.arrivals import with_open_sizes_named
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.walk import body
from tilewright.errors import Error
from tilewright.frontends.values import Value, from_ir, scalar
from tilewright.graph.prelude import List, Option
from tilewright.symbolic import Shape
from tilewright.tensor_type import TensorType
from tilewright.value_types import DataType, TupleType, ValueType, map_sizes

ANY, construct = arrivals.ANY, control.construct
COUNT = TensorType((), "int64")


@dataclass(frozen=True)
class ListForm:
    """`shape` is None for a list that has never held anything."""

    dtype: str
    shape: Shape | None

    def __str__(self) -> str:
        return f"list of {self.dtype}{'' if self.shape is None else sym.format_shape(self.shape)}"


@dataclass(frozen=True)
class MaybeForm:
    inner: Form

    def __str__(self) -> str:
        return f"optional {self.inner}"


Form: TypeAlias = TensorType | ListForm | MaybeForm


@dataclass(frozen=True)
class FixedList:
    """Tensors whose number is known at compile time. They cost nothing, and may differ in rank."""

    dtype: str
    items: tuple[Value, ...] = ()


@dataclass(frozen=True)
class LinkedList:
    """`cells` has the last item first, so that appending takes one step."""

    form: ListForm
    cells: ir.Value
    length: Value


@dataclass(frozen=True)
class Maybe:
    """An optional value, which may only be known to be there at run time. None is surely absent."""

    form: MaybeForm
    option: ir.Value | None = None


TensorList: TypeAlias = FixedList | LinkedList
Held: TypeAlias = Value | FixedList | LinkedList | Maybe


def form_of(value: Held) -> Form:
    if not isinstance(value, FixedList):
        return value.type if isinstance(value, Value) else value.form
    form: Form = ListForm(value.dtype, None)
    for item in value.items:
        form = merged(form, ListForm(item.dtype, item.shape))
    return form


def merged(a: Form, b: Form) -> Form:
    """The form that has room for both."""
    if isinstance(a, MaybeForm) or isinstance(b, MaybeForm):
        return MaybeForm(merged(*(each.inner if isinstance(each, MaybeForm) else each for each in (a, b))))
    problem = f"a value can't be both {a} and {b}: its element type and rank are fixed at compile time"
    expect(type(a) is type(b) and a.dtype == b.dtype, problem)
    if a.shape is None or b.shape is None:
        return b if a.shape is None else a
    expect(len(a.shape) == len(b.shape), problem)
    return type(a)(
        shape=tuple(m if m == n else ANY for m, n in zip(a.shape, b.shape, strict=True)), dtype=a.dtype
    )


def _declared(data: DataType) -> DataType:
    module = structure.enclosing_module(ir.InsertionPoint.current.block.owner.operation)
    if data.name not in value_types.data_types(module):
        with ir.InsertionPoint.at_block_begin(body(module)):
            value_types.define_data_type(data)
    return data


def cells_type(form: ListForm) -> DataType:
    return _declared(List(TensorType((ANY,) * len(form.shape or ()), form.dtype)))


def option_type(inner: ValueType) -> DataType:
    return _declared(Option(map_sizes(inner, lambda _: ANY)))


def stored_type(form: Form) -> ValueType:
    if isinstance(form, ListForm):
        return TupleType((cells_type(form), COUNT))
    return form if isinstance(form, TensorType) else option_type(stored_type(form.inner))


def fields_of(value: ir.Value, constructor: str, *types: ValueType) -> list[ir.Value]:
    """The run fails if another constructor made the value."""
    return control.fields_of(value, constructor, list(map(with_open_sizes_named, types)))


def is_made_by(value: ir.Value, constructor: str) -> Value:
    return from_ir(control.is_made_by(value, constructor))


def linked(items: TensorList, form: Form | None = None) -> LinkedList:
    """`form` gives an empty list its rank."""
    own = form_of(items) if form is None else merged(form_of(items), form)
    assert isinstance(own, ListForm)
    if isinstance(items, LinkedList) and items.form.shape is not None:
        return LinkedList(own, items.cells, items.length)
    given = items.items if isinstance(items, FixedList) else ()
    cells = construct(data := cells_type(own), "Nil")
    for item in given:
        cells = construct(data, "Cons", item.mlir, cells)
    return LinkedList(own, cells, scalar(len(given), "int64"))


def stored(value: Held, form: Form) -> ir.Value:
    """One IR value, of the `stored_type` of a form that has room for it."""
    if isinstance(form, MaybeForm):
        data = stored_type(form)
        if not isinstance(value, Maybe):
            return construct(data, "Some", stored(value, form.inner))
        if value.option is None:
            return construct(data, "Nothing")
        expect(stored_type(value.form) == data, f"a value can't be both {value.form} and {form}")
        return value.option
    if isinstance(value, FixedList | LinkedList):
        items = linked(value, form)
        return structure.make_tuple([items.cells, items.length.mlir])
    assert isinstance(value, Value)
    return value.mlir


def restored(value: ir.Value, form: Form) -> Held:
    if isinstance(form, ListForm):
        cells, length = structure.elements(value)
        return LinkedList(form, cells, from_ir(length))
    return from_ir(value) if isinstance(form, TensorType) else Maybe(form, value)


def unwrapped(value: Held) -> Held:
    """What an optional value holds. The run fails if it is absent."""
    if not isinstance(value, Maybe):
        return value
    inner = value.form.inner
    return restored(fields_of(stored(value, value.form), "Some", stored_type(inner))[0], inner)


def tensors(values: Sequence[Held]) -> list[Value]:
    for value in values:
        if not isinstance(value, Value):
            raise Error(f"expected a tensor, not a {form_of(value)}")
    return [value for value in values if isinstance(value, Value)]
