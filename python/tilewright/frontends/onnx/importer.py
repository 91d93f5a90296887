"""From an ONNX model to a module: its inputs, its nodes and its outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mlir import ir

from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import errors_at, file_location
from tilewright.dialects.functions import begin_function, end_function, fresh_name, set_names
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module
from tilewright.dialects.walk import body
from tilewright.dialects.weights import Array
from tilewright.frontends import crossing
from tilewright.frontends.containers import FixedList, ListForm
from tilewright.frontends.converters import UserConverter, checked_converters
from tilewright.frontends.input_shapes import Shapes
from tilewright.frontends.onnx import survey
from tilewright.frontends.onnx.inputs import input_forms
from tilewright.frontends.onnx.loading import ModelLike, Source, load
from tilewright.frontends.onnx.node import Destination
from tilewright.frontends.onnx.scope import Library, Scope
from tilewright.frontends.values import from_array


@dataclass(frozen=True)
class Options:
    """The inputs in `frozen` stay in the signature, but are read from there. None is an empty sequence."""

    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Shapes = field(default_factory=dict)
    converters: Mapping[str, UserConverter] = field(default_factory=dict)
    frozen: Mapping[str, Array | None] = field(default_factory=dict)


def from_onnx(
    model: ModelLike,
    *,
    dims: Mapping[str, int] | None = None,
    shape: Shapes | None = None,
    converters: Mapping[str, UserConverter] | None = None,
) -> Module:
    """Import a model from a path, bytes or a ModelProto, as a module whose function is "main".

    Dynamic dimensions stay symbolic, except those that `dims` fixes, as in `dims={"batch": 1}`. `shape`
    replaces the shapes of inputs, as in `shape={"x": ("batch", 3)}`. `converters` has functions of the graph
    language for ops, as in `converters={"com.acme.Twice": lambda node, x: x + x}`.
    """
    dims, shapes = {} if dims is None else dims, {} if shape is None else shape
    return import_model(load(model), Options(dims, shapes, checked_converters(converters)))


def run_time_inputs(source: Source) -> list[str]:
    """The names of the model's inputs. Old exporters list every initializer among them too."""
    graph = source.proto.graph
    initialized = {tensor.name for tensor in graph.initializer}
    initialized |= {tensor.values.name for tensor in graph.sparse_initializer}
    return [value.name for value in graph.input if value.name not in initialized]


def check_ops(source: Source, options: Options) -> None:
    """What can be refused whatever the inputs are."""
    with mlir_context(), file_location(source.name), errors_at(ir.Location.current):
        survey.refuse_too_large(source.proto, options.converters)
        survey.refuse_unsupported(source.proto, options.converters)


def import_model(source: Source, options: Options) -> Module:
    graph, module = source.proto.graph, Module()
    check_ops(source, options)
    with mlir_context(), file_location(source.name), errors_at(ir.Location.current):
        opsets = survey.opsets_of(source.proto)
        expect(len(graph.output) > 0, "the model has no outputs")
        names = set(run_time_inputs(source))
        inputs = input_forms(
            [each for each in graph.input if each.name in names], options.dims, options.shapes
        )
        with ir.InsertionPoint(module.mlir.body):
            function = begin_function("main", list(map(crossing.outer_type, inputs.values())))

        with ir.InsertionPoint(body(function)):
            into = Destination(module, source.path, list(inputs))
            scope = Scope(
                Library(into, source.name, survey.functions_of(source.proto), options.converters), opsets
            )
            for (name, form), argument in zip(inputs.items(), body(function).arguments, strict=True):
                if name not in options.frozen:
                    scope.values[name] = crossing.entered(argument, form)
                elif (array := options.frozen[name]) is not None:
                    scope.values[name] = from_array(array, module.weights)
                elif isinstance(form, ListForm):
                    scope.values[name] = FixedList(form.dtype)
            results: dict[str, ir.Value] = {}
            for output, value in zip(graph.output, scope.run(graph), strict=True):
                results[fresh_name(output.name, results)] = crossing.leaving(value)

        end_function(function, list(results.values()))
        set_names(function, list(inputs), list(results))
    return module
