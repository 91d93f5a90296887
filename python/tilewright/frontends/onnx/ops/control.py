"""If, Loop and Scan."""

from collections.abc import Sequence

from onnx import GraphProto

from tilewright import symbolic as sym
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import axis_of, flipped, item, moved, take
from tilewright.frontends.containers import Held, tensors
from tilewright.frontends.control import branch, loop
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.values import Value, require_equal, scalar


def _if(node: Node, condition: Value) -> list[Held]:
    then, otherwise = node.subgraph("then_branch"), node.subgraph("else_branch")
    return branch(node.settled(item(condition, "cond")), lambda: then([]), lambda: otherwise([]))


def _passes_condition_on(body: GraphProto) -> bool:
    if len(body.input) < 2 or not body.output:
        return False
    copies = [
        each.output[:1]
        for each in body.node
        if (each.op_type, each.input[:]) == ("Identity", [body.input[1].name])
    ]
    return [body.output[0].name] in [[body.input[1].name], *copies]


def _loop(node: Node, trips: Value | None = None, condition: Value | None = None, *state: Held) -> list[Held]:
    body = node.subgraph("body")
    expect(all(each is not None for each in state), "an initial value of Loop is missing")
    limit = trips and node.settled(item(trips, "M"))
    first = scalar(1, "bool") if condition is None else node.settled(item(condition, "cond"))
    is_counted = first.elements is not None and first.elements.item() == 1
    if limit and is_counted and _passes_condition_on(node.attribute("body")):
        # The number of turns is then also the length of the stacked outputs.
        count = limit if limit.elements is None else sym.maximum(limit.elements.item(), 0)
        return loop(lambda turn, held: body([turn, first, *held])[1:], state, count)

    def step(turn: Value, held: list[Held]) -> list[Held]:
        made = body([turn, *held])
        expect(bool(made) and tensors(made[:1])[0].dtype == "bool", "its body must first give a condition")
        return [item(tensors(made[:1])[0], "the body's condition"), *made[1:]]

    return loop(step, [first, *state], limit, lambda held: tensors(held[:1])[0])[1:]


def _per_value(node: Node, name: str, count: int) -> list[int]:
    given = node.integers(name) or [0] * count
    expect(len(given) == count, f"{name} must have {count} entries, not {len(given)}")
    return given


def _scan(node: Node, *inputs: Value | None) -> Sequence[Held]:
    if node.version >= 9:
        return _scan_once(node, [x for x in inputs if x is not None], "scan_input_directions")
    # Opset 8 has a batch axis in front of everything.
    node.refuse("sequence_lens")
    batches = [x for x in inputs[1:] if x is not None]
    expect(all(x.rank > 0 for x in batches), "the inputs of Scan need a batch axis in opset 8")
    for x in batches:
        require_equal(x.shape[0], batches[0].shape[0], "the inputs of Scan differ in their batch size")
    return loop(
        lambda row, _: _scan_once(node, [take(x, row, 0) for x in batches], "directions"),
        [],
        batches[0].shape[0],
    )


def _scan_once(node: Node, inputs: list[Value], directions: str) -> list[Held]:
    body, count = node.subgraph("body"), node.integer("num_scan_inputs")
    expect(0 < count <= len(inputs), f"num_scan_inputs must be from 1 to {len(inputs)}, not {count}")
    state, scanned = inputs[:-count], inputs[-count:]
    axes = [
        axis_of(axis, x.rank)
        for axis, x in zip(_per_value(node, "scan_input_axes", count), scanned, strict=True)
    ]
    length = scanned[0].shape[axes[0]]
    rows = list(zip(scanned, axes, _per_value(node, directions, count), strict=True))
    for x, axis, _ in rows:
        require_equal(x.shape[axis], length, "the scanned inputs differ in length")

    def step(turn: Value, held: list[Held]) -> list[Held]:
        last = scalar(length - 1, "int64")
        return body([*held, *(take(x, last - turn if back else turn, axis) for x, axis, back in rows)])

    results = loop(step, state, length)
    outputs = tensors(results[len(state) :])
    places = (_per_value(node, name, len(outputs)) for name in ("scan_output_axes", "scan_output_directions"))
    stacked = [
        moved(flipped(y, 0) if back else y, 0, axis) for y, axis, back in zip(outputs, *places, strict=True)
    ]
    return [*results[: len(state)], *stacked]


CONVERTERS: dict[str, Converter] = {"If": _if, "Loop": _loop, "Scan": _scan}
