"""Calls, branches and loops."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tilewright import symbolic as sym
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.arrays import equal, full, item
from tilewright.frontends.containers import FixedList, Held, LinkedList
from tilewright.frontends.control import branch, loop
from tilewright.frontends.tensorflow.node import Absent, Converter, Flow, Node, Slots, Variable, tensor
from tilewright.frontends.values import Value, scalar

_Side = Callable[[], list[Flow]]
_HINTS = ("output_shapes", "parallel_iterations", "config", "config_proto", "executor_type")


def _parts(values: Sequence[Flow]) -> list[Held]:
    """What a branch or a loop has to carry for these values."""
    parts: list[Held] = []
    for value in values:
        if isinstance(value, Slots):
            # As a size, a length that doesn't change stays known.
            parts += [full((value.length, 0), 0, "int8"), value.rows, value.places]
        elif isinstance(value, Value):
            parts.append(value)
    return parts


def _rebuilt(like: Flow, parts: Iterator[Held]) -> Flow:
    if isinstance(like, Variable | Absent):
        return like
    first = next(parts)
    assert isinstance(first, Value)
    if isinstance(like, Value):
        return first
    rows, places = next(parts), next(parts)
    assert isinstance(rows, FixedList | LinkedList) and isinstance(places, FixedList | LinkedList)
    return Slots(first.shape[0], rows, places)


def _expect_alike(found: Sequence[Flow], wanted: Sequence[Flow]) -> None:
    expect(len(found) == len(wanted), f"expected {len(wanted)} results, not {len(found)}")
    for a, b in zip(found, wanted, strict=True):
        if isinstance(a, Absent) != isinstance(b, Absent):
            tensor(a if isinstance(a, Absent) else b)
        expect(type(a) is type(b), "a result must be of one kind, however it is reached")
        expect(not isinstance(a, Variable) or a is b, "can't choose between variables at run time")


def _either(condition: Value, then: _Side, otherwise: _Side) -> list[Flow]:
    sides: list[list[Flow]] = []

    def build(side: _Side) -> list[Held]:
        sides.append(side())
        _expect_alike(sides[-1], sides[0])
        return _parts(sides[-1])

    parts = iter(branch(condition, partial(build, then), partial(build, otherwise)))
    return sides[0] if len(sides) == 1 else [_rebuilt(like, parts) for like in sides[0]]


def _truth(node: Node, condition: Flow) -> Value:
    """A scalar is true unless it is zero, and any other tensor unless it is empty."""
    x = tensor(condition)
    if x.rank:
        return scalar(sym.product(x.shape), "int64") > 0
    node.entries(x)  # A condition that can be known now leaves out the other branch.
    return x.astype("bool")


def _if(node: Node, condition: Flow, *arguments: Flow) -> list[Flow]:
    node.ignore(*_HINTS)
    then, otherwise = (partial(node.library.call, node[k], arguments) for k in ("then_branch", "else_branch"))
    return _either(_truth(node, condition), then, otherwise)


def _case(node: Node, index: Flow, *arguments: Flow) -> list[Flow]:
    node.ignore(*_HINTS)
    sides: list[_Side] = [partial(node.library.call, name, arguments) for name in node["branches"]]
    expect(bool(sides), "there are no branches")
    # The last branch also takes every index that is out of range.
    chain = sides.pop()
    for number, side in reversed(list(enumerate(sides))):
        chain = partial(_either, equal(item(tensor(index), "the index"), number), side, chain)
    return chain()


def _while(node: Node, *first: Flow) -> list[Flow]:
    node.ignore(*_HINTS)
    library, test, body = node.library, node["cond"], node["body"]
    # TensorFlow carries all that a loop uses. What stays as it is keeps being a constant or a known size.
    varying = sorted(set(range(len(first))) - library.passed_through(body))

    def state(held: Sequence[Held]) -> list[Flow]:
        parts = iter(held)
        return [_rebuilt(value, parts) if k in varying else value for k, value in enumerate(first)]

    def step(_: Value, held: list[Held]) -> list[Held]:
        following = library.call(body, state(held))
        _expect_alike(following, first)
        return _parts([following[k] for k in varying])

    def goes_on(held: list[Held]) -> Value:
        results = library.call(test, state(held))
        expect(len(results) == 1, "a loop's condition must be one value")
        return _truth(node, results[0])

    return state(loop(step, _parts([first[k] for k in varying]), condition=goes_on))


def _call(node: Node, *arguments: Flow) -> list[Flow]:
    node.ignore(*_HINTS)
    return node.library.call(node["f"], arguments)


def _switch(node: Node, value: Flow, condition: Flow) -> Flow | list[Flow]:
    """A branch of TensorFlow 1. Frozen graphs have these on flags such as `is_training`."""
    if isinstance(condition, Absent):
        return [condition, condition]
    (taken,) = node.entries(item(tensor(condition), "a condition"))
    advice = "freeze the graph with lower_control_flow=False"
    expect(isinstance(taken, int), f"a Switch needs a constant condition: {advice}")
    dead = Absent(lambda: Error("an output is on the side of a Switch that is not taken"), is_dead=True)
    return [dead, value] if taken else [value, dead]


def _merge(node: Node, *values: Flow) -> list[Flow]:
    live = [k for k, value in enumerate(values) if not (isinstance(value, Absent) and value.is_dead)]
    missing = [values[k] for k in live if isinstance(values[k], Absent)]
    if missing or not live:
        return [*missing, *values][:1] * 2
    return [values[live[0]], scalar(live[0], "int32")]


CONVERTERS: dict[str, Converter] = {
    "Case": _case,
    "Identity": lambda node, value: value,
    "IdentityN": lambda node, *values: values,
    "If": _if,
    "Merge": _merge,
    "PartitionedCall": _call,
    "StatefulPartitionedCall": _call,
    "StatelessCase": _case,
    "StatelessIf": _if,
    "StatelessWhile": _while,
    "Switch": _switch,
    "While": _while,
}
