"""Branches and loops. Their bodies are Python functions, which may be called more than once."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import lists, structure
from tilewright.dialects.graph.arrivals import with_open_sizes_named
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.value_types import to_mlir
from tilewright.dialects.walk import defining_op
from tilewright.frontends.arrays import item, size_from, with_new_axis
from tilewright.frontends.containers import (
    ANY,
    FixedList,
    Form,
    Held,
    LinkedList,
    ListForm,
    MaybeForm,
    cells_type,
    construct,
    form_of,
    merged,
    restored,
    stored,
    stored_type,
    tensors,
)
from tilewright.frontends.values import Value, from_ir, scalar
from tilewright.symbolic import Dim
from tilewright.tensor_type import TensorType
from tilewright.value_types import TupleType, ValueType

# From the number of the turn, an int64 scalar, and the state, to the next state and then any outputs.
Step: TypeAlias = Callable[[Value, list[Held]], Sequence[Held]]
_PENDING = TupleType(())


def _state_type(forms: Sequence[Form]) -> ValueType:
    return with_open_sizes_named(TupleType(tuple(map(stored_type, forms))))


def _packed(values: Sequence[Held], forms: Sequence[Form]) -> ir.Value:
    return structure.make_tuple([stored(value, form) for value, form in zip(values, forms, strict=True)])


def _unpacked(state: ir.Value, forms: Sequence[Form]) -> list[Held]:
    return list(map(restored, structure.elements(state), forms))


def _seen_from_outside(form: Form, inner: set[str]) -> Form:
    if isinstance(form, MaybeForm):
        return MaybeForm(_seen_from_outside(form.inner, inner))
    if form.shape is None:
        return form
    return type(form)(
        shape=tuple(ANY if sym.symbol_names(n) & inner else n for n in form.shape), dtype=form.dtype
    )


def _newer_than(marker: sym.Expr, forms: Sequence[Form]) -> set[str]:
    """The symbols in these forms that `fresh_symbol` made after the marker."""
    inner = [form.inner if isinstance(form, MaybeForm) else form for form in forms]
    names = sym.symbol_names(*(size for form in inner for size in getattr(form, "shape", None) or ()))
    fresh = [name for name in names if name.startswith("_s") and name[2:].isdigit()]
    return {name for name in fresh if int(name[2:]) > int(str(marker)[2:])}


def _outside(values: Sequence[Held], marker: sym.Expr) -> list[Form]:
    """A size that was first named inside a region means nothing after it."""
    forms = list(map(form_of, values))
    inner = _newer_than(marker, forms)
    return [_seen_from_outside(form, inner) for form in forms]


def branch(
    condition: Value, then: Callable[[], Sequence[Held]], otherwise: Callable[[], Sequence[Held]]
) -> list[Held]:
    """Only one side runs. If the condition is known, only that side is built."""
    condition = item(condition, "a condition")
    if condition.elements is not None and isinstance(taken := condition.elements.item(), int):
        return list((then if taken else otherwise)())
    op, marker = defining_op(structure.build("if", _PENDING, condition.mlir)), structure.fresh_symbol()
    blocks, sides = [structure.add_region_block(op, region) for region in (0, 1)], []
    for block, code in zip(blocks, (then, otherwise), strict=True):
        with ir.InsertionPoint(block):
            sides.append(code())
    expect(len(sides[0]) == len(sides[1]), f"the branches give {len(sides[0])} and {len(sides[1])} values")
    forms = list(map(merged, *(_outside(side, marker) for side in sides)))
    for block, side in zip(blocks, sides, strict=True):
        with ir.InsertionPoint(block):
            structure.end_region(_packed(side, forms))
    op.result.set_type(to_mlir(_state_type(forms)))
    return _unpacked(op.result, forms)


def loop(
    step: Step,
    state: Sequence[Held],
    limit: Value | Dim | None = None,
    condition: Callable[[list[Held]], Value] | None = None,
) -> list[Held]:
    """Step at most `limit` times, while the condition holds of the state, whose sizes may change.

    Gives the last state, and then each of the step's outputs, stacked along a new first axis.
    """
    forms, outputs = _settled(step, state)
    rows = [ListForm(output.dtype, (1, *output.shape)) for output in outputs]
    carried: list[Form] = [TensorType((), "int64"), *forms, *rows]
    first = [scalar(0, "int64"), *state, *(FixedList(output.dtype) for output in outputs)]
    op, inner = defining_op(structure.build("while", _PENDING, _packed(first, carried))), _state_type(carried)
    end = 1 + len(forms)

    with ir.InsertionPoint(block := structure.add_region_block(op, 0, [inner])):
        turn, *current = _unpacked(block.arguments[0], carried)
        assert isinstance(turn, Value)
        goes_on = scalar(1, "bool") if limit is None else turn < limit
        if condition is not None:
            goes_on = goes_on & item(condition(current[: len(forms)]), "a condition")
        structure.end_region(goes_on.mlir)
    with ir.InsertionPoint(block := structure.add_region_block(op, 1, [inner])):
        turn, *current = _unpacked(block.arguments[0], carried)
        assert isinstance(turn, Value)
        made = list(step(turn, current[: len(forms)]))
        grown = map(_with_row, current[len(forms) :], tensors(made[len(forms) :]))
        structure.end_region(_packed([turn + 1, *made[: len(forms)], *grown], carried))

    op.result.set_type(to_mlir(_state_type(carried)))
    last = _unpacked(op.result, carried)
    if not outputs:
        return last[1:]
    count = (
        limit if condition is None and isinstance(limit, int | sym.Expr) else size_from(*tensors(last[:1]))
    )
    return [*last[1:end], *(_stacked(each, count) for each in last[end:])]


def _settled(step: Step, state: Sequence[Held]) -> tuple[list[Form], list[TensorType]]:
    """The forms of the state and of the outputs, found by building the step aside until none changes."""
    forms = list(map(form_of, state))
    while True:
        aside, marker = defining_op(structure.build("dataflow", _PENDING)), structure.fresh_symbol()
        try:
            block = structure.add_region_block(aside, 0, [TensorType((), "int64"), _state_type(forms)])
            with ir.InsertionPoint(block):
                made = list(step(from_ir(block.arguments[0]), _unpacked(block.arguments[1], forms)))
            expect(len(made) >= len(forms), f"a step gives {len(made)} values for a state of {len(forms)}")
            tensors(made[len(forms) :])
            found = _outside(made, marker)
        finally:
            aside.erase()
        if (wider := list(map(merged, forms, found))) == forms:
            return forms, [form for form in found[len(forms) :] if isinstance(form, TensorType)]
        forms = wider


def _with_row(rows: Held, row: Value) -> LinkedList:
    assert isinstance(rows, LinkedList)
    # The loop's own count stands in for the length, which then needs no update.
    cells = construct(cells_type(rows.form), "Cons", with_new_axis(row, 0).mlir, rows.cells)
    return LinkedList(rows.form, cells, rows.length)


def _stacked(rows: Held, count: Dim) -> Value:
    assert isinstance(rows, LinkedList)
    found = joined(rows, count, 0)
    return from_ir(structure.match_shape(found.mlir, TensorType((count, *found.shape[1:]), found.dtype)))


def joined(items: LinkedList, count: Dim, axis: int) -> Value:
    """All `count` items along an axis that they have."""
    return from_ir(
        lists.joined(items.cells, count, TensorType(items.form.shape or (), items.form.dtype), axis)
    )
