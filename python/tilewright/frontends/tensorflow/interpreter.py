"""Converting the nodes of a graph, and of the functions that it calls, as their results are needed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilewright.dialects.diagnostics import error_at, node_location
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module
from tilewright.errors import Error
from tilewright.frontends.converters import SourceNode, UserConverter, run_converter
from tilewright.frontends.node_errors import at_node
from tilewright.frontends.tensorflow import attributes
from tilewright.frontends.tensorflow.node import Absent, Flow, Node, tensor
from tilewright.frontends.tensorflow.ops import CONVERTERS, ROUTING, STATEFUL
from tilewright.frontends.tensorflow.survey import Survey, node_of
from tilewright.tensor_type import DTYPES


@dataclass
class Model:
    """What all the nodes of a model share. `source` is its file, if it has one."""

    module: Module
    source: str
    functions: Mapping[str, Any]
    survey: Survey
    use_dense: bool
    converters: Mapping[str, UserConverter]
    _active: list[str] = field(default_factory=list)

    def call(self, function: str, arguments: Sequence[Flow]) -> list[Flow]:
        """Inline a function at the insertion point."""
        parameters, results = self._interface(function)
        expect(len(arguments) == len(parameters), f"{function} takes {len(parameters)} arguments")
        expect(function not in self._active, f"{function} calls itself, which is not supported")
        scope = Scope(self, self.functions[function].node_def, dict(zip(parameters, arguments, strict=True)))
        self._active.append(function)
        try:
            return [scope.find(result) for result in results]
        finally:
            self._active.pop()

    def passed_through(self, function: str) -> set[int]:
        """The positions at which a function returns its own argument."""
        parameters, results = self._interface(function)
        nodes = self.functions[function].node_def
        copies = {node.name: node.input[0] for node in nodes if node.op == "Identity" and node.input}

        def origin(reference: str, depth: int = 4) -> str:
            name = node_of(reference)
            return origin(copies[name], depth - 1) if name in copies and depth else name

        return {k for k, name in enumerate(parameters[: len(results)]) if origin(results[k]) == name}

    def _interface(self, name: str) -> tuple[list[str], list[str]]:
        expect(name in self.functions, f'the function "{name}" is not defined anywhere in the model')
        signature, returned = self.functions[name].signature, self.functions[name].ret
        results = [returned.get(each.name, each.name) for each in signature.output_arg]
        return [each.name for each in signature.input_arg], results


class Scope:
    def __init__(self, model: Model, nodes: Iterable[Any], given: Mapping[str, Flow]):
        self._model, self._nodes = model, {node.name: node for node in nodes}
        # An `Absent` stands for all of a node's results.
        self._results: dict[str, Sequence[Flow] | Absent] = {name: [x] for name, x in given.items()}

    def find(self, reference: str) -> Flow:
        """The value of "node", "node:1" or, in a function, "node:output:1"."""
        name, *path = reference.lstrip("^").split(":")
        expect(name in self._results or name in self._nodes, f'"{name}" is not defined anywhere in the model')
        self._compute(name)
        if isinstance(results := self._results[name], Absent):
            return results
        expect(len(path) < 3 and all(map(str.isdecimal, path[-1:])), f'"{reference}" names no tensor')
        position = int(path[-1]) if path else 0
        if len(path) == 2 and name in self._nodes:
            position += self._offset(self._nodes[name], path[0], len(results))
        if position < len(results):
            return results[position]
        place = node_location(self._model.source, name)
        return Absent(lambda: error_at(place, f"its output {position} doesn't exist or is not supported"))

    def _offset(self, node: Any, output: str, given: int) -> int:
        function = self._model.functions.get(node.op)
        declared = function.signature if function else attributes.definition(node.op)
        if declared is None:
            expect(given == 1, f"load the library that defines {node.op} first")
            return 0
        counts = attributes.counts(node, declared.output_arg)
        expect(output in counts, f'{node.op} has no output "{output}"')
        return sum(list(counts.values())[: list(counts).index(output)])

    def _compute(self, root: str) -> None:
        """With no recursion, since a chain of nodes can be very long."""
        pending, begun = [root], set()
        while pending:
            if (name := pending[-1]) in self._results:
                pending.pop()
                continue
            node = self._nodes[name]
            sources = [node_of(each) for each in self._needs(node)]
            waiting = [each for each in sources if each in self._nodes and each not in self._results]
            with at_node(self._model.source, name):
                expect(not waiting or name not in begun, "it depends on a cycle of nodes")
                begun.add(name)
                pending += reversed(waiting)
                if not waiting:
                    self._results[name] = self._convert(node)

    def _is_supported(self, op: str) -> bool:
        return op in CONVERTERS or op in self._model.functions or op in self._model.converters

    def _needs(self, node: Any) -> list[str]:
        """Of the nodes that only have to come first, just those that mark a side of a Switch matter."""

        def marks_side(name: str) -> bool:
            sources = self._nodes[name].input[:1] if name in self._nodes else ()
            return any(getattr(self._nodes.get(node_of(each)), "op", "") == "Switch" for each in sources)

        inputs = [each for each in node.input if not each.startswith("^") or marks_side(each[1:])]
        # The loops of TensorFlow 1 are cycles through this op.
        return [] if node.op == "NextIteration" else inputs

    def _convert(self, proto: Any) -> Sequence[Flow] | Absent:
        model, op = self._model, proto.op
        found = [(each, self.find(each)) for each in self._needs(proto)]
        inputs = [value for reference, value in found if not reference.startswith("^")]
        for _, value in found if op != "Merge" else ():
            if isinstance(value, Absent) and value.is_dead:
                return value
        if not self._is_supported(op):
            return Absent(model.survey.error)
        if op in model.functions and op not in model.converters:
            return model.call(op, inputs)
        for value in inputs if op not in ROUTING else ():
            if isinstance(value, Absent):
                return value
        if op in model.converters:
            given = {**attributes.defaults(op), **proto.attr}
            plain = {
                key: attributes.decoded(value) for key, value in given.items() if not key.startswith("_")
            }
            source = SourceNode(op, proto.name, plain)
            return run_converter(model.converters[op], source, list(map(tensor, inputs)), model.module)

        count = sum(attributes.counts(proto, attributes.definition(op).input_arg).values())
        expect(len(inputs) == count, f"{op} takes {count} inputs, not {len(inputs)}")
        node = Node(proto, model)
        if op == "Const" and (dtype := node["dtype"]) not in DTYPES:
            place = node_location(model.source, proto.name)
            return Absent(lambda: error_at(place, f"the element type {dtype} is not supported"))
        made = CONVERTERS[op](node, *(inputs if op in ROUTING or op in STATEFUL else map(tensor, inputs)))
        for name in sorted(node.unread):
            raise Error(f'the attribute "{name}" of {op} is not supported')
        return made if isinstance(made, Sequence) else [made]
