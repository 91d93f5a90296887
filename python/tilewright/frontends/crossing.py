"""Lists and optional values as the inputs and results of main, where a list has its first item first."""

from mlir import ir

from tilewright.dialects.graph import structure
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import defining_op
from tilewright.frontends.containers import (
    Form,
    Held,
    LinkedList,
    ListForm,
    Maybe,
    MaybeForm,
    cells_type,
    construct,
    fields_of,
    is_made_by,
    linked,
    option_type,
    stored,
    unwrapped,
)
from tilewright.frontends.control import branch
from tilewright.frontends.sequences import reversed_list
from tilewright.frontends.values import Value, from_ir, scalar
from tilewright.tensor_type import TensorType
from tilewright.value_types import ValueType


def outer_type(form: Form) -> ValueType:
    if isinstance(form, MaybeForm):
        return option_type(outer_type(form.inner))
    return form if isinstance(form, TensorType) else cells_type(form)


def entered(value: ir.Value, form: Form) -> Held:
    if isinstance(form, ListForm):
        return reversed_list(LinkedList(form, value, scalar(0, "int64")))
    if isinstance(form, TensorType):
        return from_ir(value)
    if isinstance(inner := form.inner, TensorType):
        return Maybe(form, value)

    def present() -> list[Held]:
        return [entered(fields_of(value, "Some", outer_type(inner))[0], inner)]

    return branch(is_made_by(value, "Some"), present, lambda: [Maybe(form)])[0]


def leaving(value: Held) -> ir.Value:
    if isinstance(value, Value):
        return value.mlir
    if not isinstance(value, Maybe):
        return linked(reversed_list(value)).cells
    option, data = stored(value, value.form), outer_type(value.form)
    if value_type(option) == data:
        return option
    op = defining_op(structure.build("if", data, is_made_by(option, "Some").mlir))
    with ir.InsertionPoint(structure.add_region_block(op, 0)):
        structure.end_region(construct(data, "Some", leaving(unwrapped(value))))
    with ir.InsertionPoint(structure.add_region_block(op, 1)):
        structure.end_region(construct(data, "Nothing"))
    return op.result
