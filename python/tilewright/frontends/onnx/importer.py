"""From an ONNX graph to a function of the graph dialect, node by node."""

from collections.abc import Mapping

from mlir import ir
from onnx import NodeProto, TensorProto

from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import errors_at, node_location
from tilewright.dialects.functions import begin_function, end_function, fresh_name, set_names
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module
from tilewright.dialects.walk import body
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.frontends.onnx import survey
from tilewright.frontends.onnx.inputs import input_types
from tilewright.frontends.onnx.loading import ModelLike, Source, load
from tilewright.frontends.onnx.node import Destination, Node
from tilewright.frontends.onnx.ops import CONVERTERS
from tilewright.frontends.onnx.schemas import check_node, find_schema
from tilewright.frontends.onnx.tensors import read_tensor
from tilewright.frontends.values import Value, from_array, from_ir


def from_onnx(model: ModelLike, *, dims: Mapping[str, int] | None = None) -> Module:
    """Import a model from a path, bytes or a ModelProto, as a module whose function is "main".

    Dynamic dimensions stay symbolic, except those that `dims` fixes, as in `dims={"batch": 1}`.
    """
    return import_model(load(model), {} if dims is None else dims, {})


def run_time_inputs(source: Source) -> list[str]:
    """The names of the model's inputs. Old exporters list every initializer among them too."""
    graph = source.proto.graph
    initialized = {tensor.name for tensor in graph.initializer}
    return [value.name for value in graph.input if value.name not in initialized]


def import_model(source: Source, dims: Mapping[str, int], frozen: Mapping[str, Array]) -> Module:
    """The inputs named in `frozen` stay in the signature, but the function reads these arrays instead."""
    graph, module = source.proto.graph, Module()
    with mlir_context(), _file_location(source), errors_at(ir.Location.current):
        survey.refuse_unsupported(graph.node)
        opset = survey.opset_of(source.proto)
        expect(not graph.sparse_initializer, "sparse initializers are not supported")
        expect(len(graph.output) > 0, "the model has no outputs")
        names = set(run_time_inputs(source))
        inputs = input_types([value for value in graph.input if value.name in names], dims)
        with ir.InsertionPoint(module.mlir.body):
            function = begin_function("main", list(inputs.values()))

        with ir.InsertionPoint(body(function)):
            scope = _Scope(Destination(module, source.path, list(inputs)), opset)
            scope.initializers = {tensor.name: tensor for tensor in graph.initializer}
            scope.values = dict(zip(inputs, map(from_ir, body(function).arguments), strict=True))
            scope.values |= {name: from_array(array, module.weights) for name, array in frozen.items()}
            for position in survey.execution_order(graph.node, {*inputs, *scope.initializers}, source.name):
                node = graph.node[position]
                with node_location(source.name, survey.node_name(node, position)) as place, errors_at(place):
                    scope.convert(node)
            results: dict[str, ir.Value] = {}
            for output in graph.output:
                results[fresh_name(output.name, results)] = scope.find(output.name).mlir

        end_function(function, list(results.values()))
        set_names(function, list(inputs), list(results))
    return module


def _file_location(source: Source) -> ir.Location:
    return ir.Location.file(source.name, 0, 0) if source.name else ir.Location.unknown()


class _Scope:
    """The values defined so far, by name. An initializer is read when it is first used."""

    def __init__(self, destination: Destination, opset: int):
        self.destination, self.opset = destination, opset
        self.initializers: dict[str, TensorProto] = {}
        self.values: dict[str, Value] = {}

    def find(self, name: str) -> Value:
        if name not in self.values:
            expect(name in self.initializers, f'the output "{name}" is not defined anywhere in the model')
            try:
                array = read_tensor(self.initializers[name], self.destination.model_path)
            except Error as error:
                raise Error(f'initializer "{name}": {error}') from None
            self.values[name] = from_array(array, self.destination.module.weights)
        return self.values[name]

    def convert(self, proto: NodeProto) -> None:
        op, schema = proto.op_type, find_schema(proto.op_type, self.opset)
        inputs = [self.find(name) if name else None for name in proto.input]
        check_node(proto, schema, inputs)
        node = Node(proto, schema, inputs, self.destination)
        converted = CONVERTERS[op](node, *inputs)
        outputs = [converted] if isinstance(converted, Value) else converted
        for name in sorted(node.unread):
            raise Error(f'the attribute "{name}" of {op} is not supported')
        for position, name in enumerate(proto.output):
            if name:
                expect(position < len(outputs), f'output {position} of {op}, "{name}", is not supported')
                self.values[name] = outputs[position]
