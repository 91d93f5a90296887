"""TensorLists, which a tf.TensorArray and the loops of recurrent layers are made of."""

from tilewright import symbolic as sym
from tilewright.dialects.graph import updates
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.arrays import full, item, positions, size_from, take, with_new_axis
from tilewright.frontends.containers import (
    FixedList,
    ListForm,
    form_of,
)
from tilewright.frontends.sequences import appended, concatenated
from tilewright.frontends.tensorflow.node import Converter, Flow, Node, Slots, tensor
from tilewright.frontends.values import Value, apply, scalar
from tilewright.symbolic import Dim


def _slots(value: Flow) -> Slots:
    if not isinstance(value, Slots):
        raise Error(f"expected a TensorList, not {tensor(value).type}")
    return value


def _reserved(node: Node, length: Dim) -> Slots:
    return Slots(length, FixedList(node["element_dtype"]), FixedList("int64"))


def _from_tensor(node: Node, x: Flow, *_: Flow) -> Slots:
    rows = tensor(x)
    expect(rows.rank > 0, "a scalar can't be made a list")
    places = FixedList("int64", (positions(rows.shape[0]),))
    return Slots(rows.shape[0], FixedList(rows.dtype, (rows,)), places, rows)


def _written(slots: Slots, places: Value, rows: Value, length: Dim) -> Slots:
    return Slots(length, appended(slots.rows, rows), appended(slots.places, places.astype("int64")))


def _set_item(node: Node, items: Flow, index: Flow, x: Flow) -> Slots:
    slots, place = _slots(items), item(tensor(index), "the index")
    grows = node.get("resize_if_index_out_of_bounds", False)
    length = sym.maximum(slots.length, size_from(place) + 1) if grows else slots.length
    return _written(slots, place.reshape([1]), with_new_axis(tensor(x), 0), length)


def _push_back(node: Node, items: Flow, x: Flow) -> Slots:
    slots = _slots(items)
    place = scalar(slots.length, "int64").reshape([1])
    return _written(slots, place, with_new_axis(tensor(x), 0), slots.length + 1)


def _scatter(node: Node, items: Flow, x: Flow, indices: Flow) -> Slots:
    return _written(_slots(items), tensor(indices), tensor(x), _slots(items).length)


def _stacked(node: Node, items: Flow, element_shape: Flow) -> Value:
    """An item that was never written is zeros."""
    slots = _slots(items)
    if slots.whole is not None:
        return slots.whole
    form = form_of(slots.rows)
    assert isinstance(form, ListForm)
    if form.shape is None:
        shape = node.sizes(tensor(element_shape), open_size=True)
        expect(-1 not in shape, "the list is read before it is written: give it an element_shape")
        return full((slots.length, *shape), 0, form.dtype)
    rows, places = concatenated(slots.rows, 0), with_new_axis(concatenated(slots.places, 0), 1)
    zeros = full((slots.length, *rows.shape[1:]), 0, rows.dtype)
    return apply(updates.scatter_nd, zeros, rows, places, combine="replace")


def _stack(node: Node, items: Flow, element_shape: Flow) -> Value:
    node.ignore("num_elements")
    return _stacked(node, items, element_shape)


def _get(node: Node, items: Flow, indices: Flow, element_shape: Flow) -> Value:
    return take(_stacked(node, items, element_shape), tensor(indices), 0)


CONVERTERS: dict[str, Converter] = {
    "EmptyTensorList": lambda node, shape, limit: _reserved(node, 0),
    "TensorListFromTensor": _from_tensor,
    "TensorListGather": _get,
    "TensorListGetItem": _get,
    "TensorListLength": lambda node, items: scalar(_slots(items).length, "int32"),
    "TensorListPushBack": _push_back,
    "TensorListReserve": lambda node, shape, length: _reserved(node, node.size(tensor(length))),
    "TensorListScatterIntoExistingList": _scatter,
    "TensorListSetItem": _set_item,
    "TensorListStack": _stack,
}
