"""Looking over a whole model for the ops that can't be imported."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from tilewright.errors import Error
from tilewright.frontends.converters import unsupported

_CHANGES_VARIABLE = re.compile(
    r"Assign(Add|Sub)?(VariableOp)?|Resource(Scatter|Apply|SparseApply)\w+|ResourceStridedSliceAssign"
)
_ADVICE = {
    **dict.fromkeys(
        ["Variable", "VariableV2", "VarHandleOp"],
        "a GraphDef doesn't hold the values of its variables: freeze it, or import the SavedModel",
    ),
    **dict.fromkeys(
        ["Enter", "Exit", "LoopCond", "NextIteration"],
        "loops must be functional: freeze the graph with lower_control_flow=False",
    ),
    **dict.fromkeys(
        ["RandomUniform", "RandomStandardNormal", "StatelessRandomUniformV2", "StatelessRandomNormalV2"],
        "a compiled model draws no random numbers: trace it with training=False",
    ),
}


def node_of(reference: str) -> str:
    return reference.lstrip("^").partition(":")[0]


class Survey:
    """The nodes that some outputs depend on, short of the `fed` ones, with those of the functions used."""

    def __init__(self, graph: Any, outputs: Iterable[str], fed: Collection[str], supported: Collection[str]):
        self._functions = {each.signature.name: each for each in graph.library.function}
        self._nodes = [node for node in graph.node if node.name not in fed]
        self._outputs, self._supported = list(outputs), supported

    def refuse_changes(self) -> None:
        """A write to a variable is only tied to the outputs by the order of ops."""
        if self._changes():
            raise self.error()

    def error(self) -> Error:
        known = {*self._supported, *self._functions}
        missing = [node for node in self._needed(with_order=False) if node.op not in known]
        advice = {node.op: "a compiled model can't change a variable" for node in self._changes()}
        uses = dict.fromkeys((node.op, node.name) for node in (*missing, *self._changes()))
        return unsupported(uses, _ADVICE | advice)

    def _changes(self) -> list[Any]:
        return [node for node in self._needed(with_order=True) if _CHANGES_VARIABLE.fullmatch(node.op)]

    def _needed(self, with_order: bool) -> Iterator[Any]:
        bodies, seen = [(self._nodes, self._outputs)], set()
        for nodes, roots in bodies:
            reached = _ancestors({node.name: node for node in nodes}, roots, with_order)
            for node in (node for node in nodes if node.name in reached):
                yield node
                for name in _functions_used(node):
                    if name in self._functions and name not in seen:
                        seen.add(name)
                        function = self._functions[name]
                        effects = function.control_ret.values() if with_order else ()
                        bodies.append((function.node_def, [*function.ret.values(), *effects]))


def _functions_used(node: Any) -> list[str]:
    values = [node.attr[name] for name in sorted(node.attr) if not name.startswith("_")]
    return [node.op, *(each.name for value in values for each in (value.func, *value.list.func))]


def _ancestors(nodes: Mapping[str, Any], roots: Iterable[str], with_order: bool) -> set[str]:
    found, pending = set(), list(roots)
    while pending:
        if (name := node_of(pending.pop())) in nodes and name not in found:
            found.add(name)
            pending += [each for each in nodes[name].input if with_order or not each.startswith("^")]
    return found
