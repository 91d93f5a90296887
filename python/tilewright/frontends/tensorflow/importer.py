"""From a TensorFlow graph to a function of the graph dialect."""

from collections.abc import Mapping
from typing import Any

from mlir import ir

from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import errors_at, file_location
from tilewright.dialects.functions import begin_function, end_function, fresh_name, set_names
from tilewright.dialects.module import Module
from tilewright.dialects.walk import body
from tilewright.errors import Error
from tilewright.frontends.converters import UserConverter
from tilewright.frontends.input_shapes import input_types
from tilewright.frontends.tensorflow.attributes import captured_array
from tilewright.frontends.tensorflow.interpreter import Model, Scope
from tilewright.frontends.tensorflow.node import Absent, Flow, Variable, tensor
from tilewright.frontends.tensorflow.ops import CONVERTERS
from tilewright.frontends.tensorflow.source import Source
from tilewright.frontends.tensorflow.survey import Survey
from tilewright.frontends.values import from_ir, from_weight
from tilewright.tensor_type import DTYPES


def import_source(
    source: Source, dims: Mapping[str, int] | None, use_dense: bool, converters: Mapping[str, UserConverter]
) -> Module:
    module, graph = Module(), source.graph
    fed = {*source.feeds.values(), *source.captures}
    survey = Survey(graph, source.outputs.values(), fed, {*CONVERTERS, *converters})
    functions = {each.signature.name: each for each in graph.library.function}
    model = Model(module, source.name, functions, survey, use_dense, converters)
    with mlir_context(), file_location(source.name) as place, errors_at(place):
        survey.refuse_changes()
        types = input_types(source.inputs, dims)
        with ir.InsertionPoint(module.mlir.body):
            function = begin_function("main", list(types.values()))
        with ir.InsertionPoint(body(function)):
            given = _captures(source, module)
            given |= dict(zip(source.feeds.values(), map(from_ir, body(function).arguments), strict=True))
            scope = Scope(model, graph.node, given)
            results = [tensor(scope.find(reference)).mlir for reference in source.outputs.values()]
        end_function(function, results)
        set_names(function, list(types), list(source.outputs))
    return module


def _captures(source: Source, module: Module) -> dict[str, Flow]:
    """Variables may share a name, and then the later ones get a number."""
    found: dict[str, Flow] = {}
    names: set[str] = set()
    for node, value in source.captures.items():
        if value.dtype.name != "resource":
            found[node] = _captured(node, value, module)
            continue
        variable = source.variables.get(node)
        names.add(name := fresh_name(node if variable is None else variable.name.removesuffix(":0"), names))
        found[node] = Variable(value, name, variable is None or variable.trainable)
    return found


def _captured(name: str, value: Any, module: Module) -> Flow:
    if (dtype := value.dtype.name) not in DTYPES:
        return Absent(lambda: Error(f'the captured tensor "{name}" is a {dtype}, which is not supported'))
    return from_weight(captured_array(value), module.weights, name)
