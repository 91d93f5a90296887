"""Operations on lists of tensors. Where the list and the position are known, they build nothing."""

from tilewright import symbolic as sym
from tilewright.dialects.graph.declare import expect
from tilewright.frontends import control
from tilewright.frontends.arrays import concatenate, item, positions, size_from, take, with_new_axis
from tilewright.frontends.containers import (
    FixedList,
    Held,
    LinkedList,
    ListForm,
    TensorList,
    cells_type,
    construct,
    fields_of,
    form_of,
    is_made_by,
    linked,
)
from tilewright.frontends.values import Value, from_ir, scalar
from tilewright.tensor_type import TensorType


def as_list(value: Held) -> TensorList:
    assert isinstance(value, FixedList | LinkedList)
    return value


def length(items: TensorList) -> Value:
    return scalar(len(items.items), "int64") if isinstance(items, FixedList) else items.length


def appended(items: TensorList, x: Value) -> TensorList:
    dtype = items.dtype if isinstance(items, FixedList) else items.form.dtype
    expect(x.dtype == dtype, f"a list of {dtype} can't take a tensor of {x.dtype}")
    if isinstance(items, FixedList):
        return FixedList(dtype, (*items.items, x))
    wider = linked(items, ListForm(dtype, x.shape))
    cells = construct(cells_type(wider.form), "Cons", x.mlir, wider.cells)
    return LinkedList(wider.form, cells, wider.length + 1)


def popped(items: TensorList) -> tuple[LinkedList, Value]:
    """The others, and the last."""
    whole = linked(items)
    form = whole.form
    last, rest = fields_of(whole.cells, "Cons", TensorType(form.shape or (), form.dtype), cells_type(form))
    return LinkedList(form, rest, whole.length - 1), from_ir(last)


def _moved(source: TensorList, target: TensorList, count: Value) -> list[TensorList]:
    """Both lists, after `count` items have gone from the end of one to the end of the other."""

    def step(_: Value, state: list[Held]) -> list[Held]:
        rest, last = popped(as_list(state[0]))
        return [rest, appended(as_list(state[1]), last)]

    return list(map(as_list, control.loop(step, [source, target], count)))


def _empty_like(items: TensorList) -> LinkedList:
    form = form_of(items)
    assert isinstance(form, ListForm)
    return linked(FixedList(form.dtype), form)


def reversed_list(items: TensorList) -> TensorList:
    """It goes by the cells alone, and so also finds their number."""
    if isinstance(items, FixedList):
        return FixedList(items.dtype, items.items[::-1])

    def step(_: Value, state: list[Held]) -> list[Held]:
        rest, last = popped(as_list(state[0]))
        return [LinkedList(rest.form, rest.cells, scalar(0, "int64")), appended(as_list(state[1]), last)]

    def has_more(state: list[Held]) -> Value:
        return is_made_by(linked(as_list(state[0])).cells, "Cons")

    return as_list(control.loop(step, [items, _empty_like(items)], condition=has_more)[1])


def _fixed_position(items: TensorList, position: Value, extra: int = 0) -> int | None:
    at = None if position.elements is None else item(position, "a position").elements
    if not isinstance(items, FixedList) or at is None or not isinstance(index := at.item(), int):
        return None
    count = len(items.items)
    expect(-count <= index < count + extra, f"the position {index} is out of range for a list of {count}")
    return index + count * (index < 0)


def _count_from(items: TensorList, position: Value, extra: int = 0) -> Value:
    """How many items are at the position or after it. The run fails if it is out of range."""
    count, at = size_from(length(items)), item(position, "a position").astype("int64")
    place = at - (at < 0).astype("int64") * extra
    return scalar(count, "int64") - take(positions(count + extra), place, 0)


def item_at(items: TensorList, position: Value) -> Value:
    if isinstance(items, FixedList) and (index := _fixed_position(items, position)) is not None:
        return items.items[index]
    skipped = _count_from(items, position) - 1
    (front,) = control.loop(lambda _, state: [popped(as_list(state[0]))[0]], [linked(items)], skipped)
    return popped(as_list(front))[1]


def inserted(items: TensorList, position: Value, x: Value) -> TensorList:
    if isinstance(items, FixedList) and (index := _fixed_position(items, position, 1)) is not None:
        *before, last = as_fixed(appended(items, x))
        return FixedList(items.dtype, (*before[:index], last, *before[index:]))
    items, count = linked(items, ListForm(x.dtype, x.shape)), _count_from(items, position, 1)
    front, back = _moved(items, _empty_like(items), count)
    return _moved(back, appended(front, x), count)[1]


def erased(items: TensorList, position: Value) -> TensorList:
    if isinstance(items, FixedList) and (index := _fixed_position(items, position)) is not None:
        return FixedList(items.dtype, items.items[:index] + items.items[index + 1 :])
    count = _count_from(items, position) - 1
    front, back = _moved(linked(items), _empty_like(items), count)
    return _moved(back, popped(front)[0], count)[1]


def as_fixed(items: TensorList) -> tuple[Value, ...]:
    assert isinstance(items, FixedList)
    return items.items


def concatenated(items: TensorList, axis: int, new_axis: bool = False) -> Value:
    """`axis` is not negative."""
    if isinstance(items, FixedList):
        expect(bool(items.items), "can't join an empty list")
        return concatenate([with_new_axis(x, axis) if new_axis else x for x in items.items], axis)
    count: sym.Dim = size_from(items.length)
    if new_axis:

        def step(_: Value, state: list[Held]) -> list[Held]:
            rest, last = popped(as_list(state[0]))
            return [rest, appended(as_list(state[1]), with_new_axis(last, axis))]

        items = as_list(control.loop(step, [reversed_list(items), FixedList(items.form.dtype)], count)[1])
    return control.joined(linked(items), count, axis)
