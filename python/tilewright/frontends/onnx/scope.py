"""Converts the nodes of a graph, a subgraph or a function, one by one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, SparseTensorProto, TensorProto

from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.containers import Held, tensors
from tilewright.frontends.converters import SourceNode, UserConverter, run_converter
from tilewright.frontends.node_errors import at_node
from tilewright.frontends.onnx import survey
from tilewright.frontends.onnx.functions import (
    body_inputs,
    plain_attributes,
    standard_body,
    with_attributes_bound,
)
from tilewright.frontends.onnx.node import Destination, Node
from tilewright.frontends.onnx.ops import CONVERTERS, OTHER_SCHEMAS
from tilewright.frontends.onnx.schemas import check_node, find_schema
from tilewright.frontends.onnx.tensors import read_tensor
from tilewright.frontends.values import from_weight


@dataclass(frozen=True)
class Library:
    """What a whole model shares."""

    into: Destination
    source: str
    functions: Mapping[tuple[str, str], FunctionProto]
    converters: Mapping[str, UserConverter]


@dataclass
class Scope:
    """The values defined so far, by name. An initializer is read when it is first used.

    Nodes are located by `prefix` and their names. With None, they count as the node that they stand for.
    """

    library: Library
    opsets: Mapping[str, int]
    values: dict[str, Held | None] = field(default_factory=dict)
    attributes: Mapping[str, AttributeProto] | None = None
    prefix: str | None = ""
    initializers: dict[str, TensorProto | SparseTensorProto] = field(default_factory=dict)

    def run(self, graph: GraphProto | FunctionProto, wanted: Sequence[str] | None = None) -> list[Held]:
        if isinstance(graph, GraphProto):
            self.initializers = {tensor.name: tensor for tensor in graph.initializer}
            self.initializers |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
            wanted = [value.name for value in graph.output]
        for position in survey.execution_order(
            graph.node, {*self.values, *self.initializers}, self.library.source
        ):
            node = graph.node[position]
            if self.prefix is None:
                self._convert(node, None)
                continue
            name = self.prefix + survey.node_name(node, position)
            with at_node(self.library.source, name):
                self._convert(node, f"{name}/")
        results = [self._find(name) for name in wanted or ()]
        expect(all(each is not None for each in results), "an output is an input that was left out")
        return [each for each in results if each is not None]

    def _find(self, name: str) -> Held | None:
        if name not in self.values:
            expect(name in self.initializers, f'the output "{name}" is not defined anywhere in the model')
            try:
                array = read_tensor(self.initializers[name], self.library.into.model_path)
            except Error as error:
                raise Error(f'initializer "{name}": {error}') from None
            # Exporters store a model's plain numbers as initializers too.
            self.values[name] = from_weight(
                array, self.library.into.module.weights, name, is_buffer=array.ndim == 0
            )
        return self.values[name]

    def _convert(self, proto: NodeProto, prefix: str | None) -> None:
        if self.attributes is not None:
            proto = with_attributes_bound(proto, self.attributes)
        op, library = survey.op_name(proto), self.library
        inputs = [self._find(name) if name else None for name in proto.input]
        outputs: Sequence[Held | None]
        if op in library.converters:
            given = [None if x is None else tensors([x])[0] for x in inputs]
            node = SourceNode(op, proto.name, plain_attributes(proto, library.into.model_path))
            outputs = run_converter(library.converters[op], node, given, library.into.module)
        elif (function := library.functions.get(survey.callee(proto))) is not None and op not in CONVERTERS:
            outputs = self._call(function, proto, inputs, {}, prefix)
        else:
            outputs = self._standard(op, proto, inputs)
        for position, name in enumerate(proto.output):
            if name:
                exists = position < len(outputs) and outputs[position] is not None
                expect(exists, f'output {position} of {op}, "{name}", is not supported')
                self.values[name] = outputs[position]

    def _standard(self, op: str, proto: NodeProto, inputs: list[Held | None]) -> Sequence[Held | None]:
        domain = survey.domain_of(proto)
        schema = find_schema(proto.op_type, domain, self.opsets.get(domain), OTHER_SCHEMAS.get(op))
        check_node(proto, schema, inputs)
        if op not in CONVERTERS:
            function, defaults = standard_body(proto, domain, self.opsets[domain], inputs)
            return self._call(function, proto, body_inputs(proto, inputs), defaults, None)
        # What a subgraph reads from here is read now, so that it is built outside the subgraph.
        outer = {name: self._find(name) for name in survey.captured_names(proto)}

        def run_subgraph(graph: GraphProto, arguments: Sequence[Held]) -> list[Held]:
            names = [value.name for value in graph.input]
            expect(
                len(names) == len(arguments), f"its body must take {len(arguments)} inputs, not {len(names)}"
            )
            own = survey.outer_names(graph)
            values = {name: outer[name] for name in own} | dict(zip(names, arguments, strict=True))
            return Scope(self.library, self.opsets, values, self.attributes, self.prefix).run(graph)

        node = Node(proto, schema, inputs, self.library.into, run_subgraph)
        converted = CONVERTERS[op](node, *inputs)
        for name in sorted(node.unread):
            raise Error(f'the attribute "{name}" of {op} is not supported')
        return converted if isinstance(converted, Sequence) else [converted]

    def _call(
        self,
        function: FunctionProto,
        proto: NodeProto,
        inputs: Sequence[Held | None],
        defaults: Mapping[str, AttributeProto],
        prefix: str | None,
    ) -> list[Held | None]:
        most = len(function.input)
        expect(
            not any(proto.input[most:]), f"{function.name} has {most} inputs, but the node has {len(inputs)}"
        )
        values = dict(zip(function.input, [*inputs, *[None] * most], strict=False))
        attributes = {
            **defaults,
            **{each.name: each for each in (*function.attribute_proto, *proto.attribute)},
        }
        opsets = {**self.opsets, **survey.opsets_of(function)}
        wanted = [inner for inner, name in zip(function.output, proto.output, strict=False) if name]
        results = Scope(self.library, opsets, values, attributes, prefix).run(function, wanted)
        return [results.pop(0) if name and results else None for name in proto.output]
