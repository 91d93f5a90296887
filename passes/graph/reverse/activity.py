"""Finds the active leaves: those that depend on a chosen input, and that the result depends on.

Only they get a gradient. A function has one answer for all its calls, and a value of a data type one for all
that it holds.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from mlir import ir

from tilewright.dialects.functions import callee_name
from tilewright.dialects.graph import ops, structure
from tilewright.dialects.graph.adjoints import FLAT
from tilewright.dialects.graph.in_place import WRITE
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import body, nested, terminator
from tilewright.passes.graph.reverse.custom import find_rule
from tilewright.passes.graph.reverse.leaves import Leaf, can_vary, leaf_types, leaves, type_of_leaf

_OPAQUE = ("graph.construct", "graph.fields", "graph.call_dps", "graph.call_extern", "func.call", WRITE)


def returned(function: ir.Operation) -> list[Leaf]:
    return leaves(*terminator(body(function)).operands)


def same_leaves(op: ir.Operation) -> list[Leaf] | None:
    """For an op that only packs or unpacks, the leaves of its operands that those of its result are."""
    if structure.is_tuple(op) or op.name == "graph.match_shape":
        return leaves(*op.operands)
    if op.name != "graph.get":
        return None
    fields = value_type(whole := op.operands[0]).fields  # type: ignore[union-attr]
    start = sum(len(leaf_types(each)) for each in fields[: op.attributes["index"].value])
    return [(whole, start + k) for _, k in leaves(op.result)]


class Activity:
    def __init__(self, defined: Mapping[str, ir.Operation], sources: Iterable[Leaf], result: Leaf):
        self._defined = defined
        self._returned = {name: returned(function) for name, function in defined.items()}
        forward: dict[Leaf, list[Leaf]] = {}
        backward: dict[Leaf, list[Leaf]] = {}
        for op in (op for function in defined.values() for op in nested(function)):
            for source, target in self._flows(op):
                if can_vary(type_of_leaf(source)) and can_vary(type_of_leaf(target)):
                    forward.setdefault(source, []).append(target)
                    backward.setdefault(target, []).append(source)
        self._active = _reached(forward, sources) & _reached(backward, [result])

    def __contains__(self, leaf: Leaf) -> bool:
        return leaf in self._active

    def positions(self, candidates: Iterable[Leaf]) -> list[int]:
        return [k for k, leaf in enumerate(candidates) if leaf in self._active]

    def is_active(self, op: ir.Operation) -> bool:
        return bool(self.positions(leaves(*op.results)))

    def captured(self, op: ir.Operation) -> list[Leaf]:
        """The leaves from outside an op's regions that get a gradient inside them."""
        inside = nested(op)[1:]
        own = {result for each in inside for result in each.results}
        own.update(v for each in (op, *inside) for region in each.regions for v in region.blocks[0].arguments)
        used = {value for each in inside for value in each.operands} - own
        flows = [flow for each in (op, *inside) for flow in self._flows(each)]
        return list(dict.fromkeys(a for a, b in flows if a[0] in used and a in self and b in self))

    def _flows(self, op: ir.Operation) -> Iterator[tuple[Leaf, Leaf]]:
        if (declared := ops.declaration(op)) is not None or op.name in _OPAQUE:
            if declared not in FLAT or find_rule(op, self._defined) is not None:
                yield from product(leaves(*op.operands), leaves(*op.results))
        elif (sources := same_leaves(op)) is not None:
            yield from zip(sources, leaves(op.result), strict=True)
        elif op.name == "graph.if":
            for region in 0, 1:
                yield from zip(leaves(structure.yielded(op, region)), leaves(op.result), strict=True)
        elif op.name == "graph.while":
            state = leaves(body(op, 1).arguments[0])
            yield from zip(leaves(op.operands[0]), state, strict=True)
            yield from zip(leaves(structure.yielded(op, 1)), state, strict=True)
            yield from zip(state, leaves(op.result), strict=True)
        elif op.name == "graph.call":
            callee = self._defined[name := callee_name(op)]
            yield from zip(leaves(op.operands[0]), leaves(*body(callee).arguments), strict=True)
            yield from zip(self._returned[name], leaves(op.result), strict=True)


def _reached(edges: Mapping[Leaf, list[Leaf]], starts: Iterable[Leaf]) -> set[Leaf]:
    seen = set(pending := list(starts))
    while pending:
        found = set(edges.get(pending.pop(), ())) - seen
        pending += found
        seen |= found
    return seen
