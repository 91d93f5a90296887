"""Sequences and optional values."""

from tilewright import symbolic as sym
from tilewright.dialects.graph.declare import expect
from tilewright.frontends import sequences
from tilewright.frontends.arrays import axis_of, drop_axes, parts, size_from, sliced
from tilewright.frontends.containers import (
    FixedList,
    Held,
    Maybe,
    MaybeForm,
    TensorList,
    form_of,
    is_made_by,
    stored,
    tensors,
    unwrapped,
)
from tilewright.frontends.control import loop
from tilewright.frontends.onnx.inputs import form_from, innermost
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.onnx.tensors import dtype_of
from tilewright.frontends.sequences import as_list
from tilewright.frontends.values import Value, require_at_most, require_equal, scalar
from tilewright.symbolic import Dim

# A longer sequence is built by a loop.
_UNROLLED_ITEMS = 256


def _insert(node: Node, items: TensorList, x: Value, position: Value | None = None) -> TensorList:
    return sequences.appended(items, x) if position is None else sequences.inserted(items, position, x)


def _erase(node: Node, items: TensorList, position: Value | None = None) -> TensorList:
    return sequences.erased(items, position or scalar(-1, "int64"))


def _concat(node: Node, items: TensorList) -> Value:
    form, new_axis = form_of(items), node.flag("new_axis")
    expect(not isinstance(form, MaybeForm) and form.shape is not None, "can't join an empty sequence")
    rank = len(getattr(form, "shape", ()))
    return sequences.concatenated(items, axis_of(node.integer("axis"), rank + new_axis), new_axis)


def _split(node: Node, x: Value, split: Value | None = None) -> TensorList:
    axis, drops = axis_of(node.integer("axis"), x.rank), not node.flag("keepdims") and split is None
    if split is not None and split.rank > 0:
        return FixedList(x.dtype, tuple(parts(x, axis, node.shape("split"))))
    extent, chunk = x.shape[axis], 1 if split is None else node.size("split")
    require_at_most(1, chunk, "the parts of a split can't be empty")

    def part(number: Dim) -> Value:
        size = 1 if chunk == 1 else sym.minimum(chunk, sym.maximum(extent - number * chunk, 0))
        return drop_axes(sliced(x, {axis: (number * chunk, size, 1)}), [axis] * drops)

    count = sym.ceildiv(extent, chunk)
    if isinstance(count, int) and count <= _UNROLLED_ITEMS:
        return FixedList(x.dtype, tuple(map(part, range(count))))
    (items,) = loop(
        lambda turn, held: [sequences.appended(as_list(held[0]), part(size_from(turn)))],
        [FixedList(x.dtype)],
        count,
    )
    return as_list(items)


def _map(node: Node, first: TensorList, *others: Held) -> list[Held]:
    body, inputs = node.subgraph("body"), [first, *others]
    lists = [as_list(each) for each in inputs if not isinstance(each, Value)]
    count = size_from(sequences.length(first))
    for items in lists[1:]:
        require_equal(size_from(sequences.length(items)), count, "the sequences differ in length")
    empty = [
        FixedList(dtype_of(innermost(output.type).elem_type)) for output in node.attribute("body").output
    ]

    def grown(results: list[Held], heads: list[Value]) -> list[Held]:
        made = tensors(body([each if isinstance(each, Value) else heads.pop(0) for each in inputs]))
        return [sequences.appended(as_list(items), y) for items, y in zip(results, made, strict=True)]

    def step(_: Value, held: list[Held]) -> list[Held]:
        taken = [sequences.popped(as_list(items)) for items in held[: len(lists)]]
        return [*(rest for rest, _ in taken), *grown(held[len(lists) :], [head for _, head in taken])]

    if not all(isinstance(items, FixedList) for items in lists):
        return loop(step, [*map(sequences.reversed_list, lists), *empty], count)[len(lists) :]
    results: list[Held] = list(empty)
    for heads in zip(*map(sequences.as_fixed, lists), strict=True):
        results = grown(results, list(heads))
    return results


def _optional(node: Node, x: Held | None = None) -> Maybe:
    declared = node.attribute("type")
    if x is not None:
        return Maybe(form := MaybeForm(form_of(x)), stored(x, form))
    expect(declared is not None, 'Optional needs an input or the attribute "type"')
    inner = form_from(declared)
    return Maybe(inner if isinstance(inner, MaybeForm) else MaybeForm(inner))


def _has_element(node: Node, x: Held | None = None) -> Value:
    if not isinstance(x, Maybe):
        return scalar(x is not None, "bool")
    return scalar(0, "bool") if x.option is None else is_made_by(x.option, "Some")


CONVERTERS: dict[str, Converter] = {
    "ConcatFromSequence": _concat,
    "Optional": _optional,
    "OptionalGetElement": lambda node, x: unwrapped(x),
    "OptionalHasElement": _has_element,
    "SequenceAt": lambda node, items, position: sequences.item_at(items, position),
    "SequenceConstruct": lambda node, *items: FixedList(items[0].dtype, items),
    "SequenceEmpty": lambda node: FixedList(dtype_of(node.attribute("dtype", 1))),
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": lambda node, items: sequences.length(items),
    "SequenceMap": _map,
    "SplitToSequence": _split,
}
