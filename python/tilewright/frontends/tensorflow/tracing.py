"""Getting the graph of a function or a Keras model."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tilewright.dialects.functions import fresh_name
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.input_shapes import Declared, merged, missing_shape, requested
from tilewright.frontends.tensorflow.attributes import dtype_name, shape_of
from tilewright.frontends.tensorflow.source import Request, Source, failures_of


def is_keras(model: Any) -> bool:
    """Whether it is a model or a layer, of Keras 3 or of tf_keras."""
    homes = [(each.__module__.partition(".")[0], each.__name__) for each in type(model).__mro__]
    return ("keras", "Layer") in homes or ("tf_keras", "Layer") in homes


def trace(model: Any, request: Request) -> Source:
    if isinstance(model, tf.types.experimental.ConcreteFunction):
        return from_concrete(model, request)
    if is_keras(model):
        return _from_keras(model, request)
    function = model if hasattr(model, "get_concrete_function") else model.__call__
    if not hasattr(function, "get_concrete_function"):
        function = tf.function(model)
    if function.input_signature is not None:
        with failures_of("trace the function"):
            return replace(from_concrete(function.get_concrete_function(), request), owner=model)
    inputs = requested(_parameters(function.python_function, request), request.shape, request.dtype)
    return _traced(lambda given: function(**given), inputs, request.outputs, model)


def _parameters(function: Callable[..., Any], request: Request) -> list[str]:
    """Those that have no default, or that are given a shape."""
    shaped = request.shape if isinstance(request.shape, Mapping) else {}
    every = inspect.signature(function).parameters.values()
    named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [p.name for p in named if p.default is p.empty or p.name in shaped]


def _from_keras(model: Any, request: Request) -> Source:
    backend = tf.keras.backend.backend()
    expect(backend == "tensorflow", f"Keras is running on {backend}: set KERAS_BACKEND=tensorflow")
    if not getattr(model, "inputs", None):
        # A layer, or a subclass of Model, says nothing of its inputs.
        names = _parameters(model.call, request)
        inputs = requested(names, request.shape, request.dtype)

        def call(given: dict[str, Any]) -> Any:
            first, *others = given
            return model(given[first], **{name: given[name] for name in others}, training=False)

        return _traced(call, inputs, request.outputs, model)

    structure = getattr(model, "_inputs_struct", model.inputs[0] if len(model.inputs) == 1 else model.inputs)
    tensors = tf.nest.flatten(structure)
    names = list(sorted(structure) if isinstance(structure, dict) else (x.name for x in tensors))
    names = names if len(names) == len(tensors) else [x.name for x in tensors]
    asked = requested(names, request.shape, request.dtype)
    inputs = {
        name: merged(name, Declared(tuple(x.shape), tf.as_dtype(x.dtype).name), asked[name])
        for name, x in zip(names, tensors, strict=True)
    }
    layers = {layer.name: layer for layer in model.layers}
    by_layer = request.outputs is not None and all(name in layers for name in request.outputs)
    if by_layer:
        with failures_of("find the outputs of those layers"):
            ends = [tf.nest.flatten(layers[name].output)[0] for name in request.outputs or ()]
            model = tf.keras.Model(structure, ends)
    labels = request.outputs if by_layer else getattr(model, "output_names", None)

    def run(given: dict[str, Any]) -> Any:
        results = model(tf.nest.pack_sequence_as(structure, list(given.values())), training=False)
        return tf.nest.flatten(results) if by_layer else results

    return _traced(run, inputs, None if by_layer else request.outputs, model, labels)


def _traced(
    call: Callable[[dict[str, Any]], Any],
    inputs: Mapping[str, Declared],
    outputs: Sequence[str] | None,
    owner: Any,
    labels: Sequence[str] | None = None,
) -> Source:
    specs = []
    for name, each in inputs.items():
        if each.shape is None:
            raise missing_shape(name)
        sizes = [size if isinstance(size, int) else None for size in each.shape]
        specs.append(tf.TensorSpec(sizes, each.dtype or "float32"))
    with failures_of("trace the model"):
        function = tf.function(lambda *given: call(dict(zip(inputs, given, strict=True))), autograph=True)
        concrete = function.get_concrete_function(*specs)
    return replace(_source(concrete, inputs, outputs, labels), owner=owner)


def from_concrete(function: Any, request: Request) -> Source:
    placeholders = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
    # A SavedModel of TensorFlow 1 has its signature's names nowhere else.
    names = getattr(function, "_arg_keywords", None) or []
    names = names if len(names) == len(placeholders) else [x.op.name for x in placeholders]
    asked = requested(names, request.shape, request.dtype)
    inputs = {
        name: merged(name, Declared(shape_of(x.shape.as_proto()), dtype_name(x.dtype)), asked[name])
        for name, x in zip(names, placeholders, strict=True)
    }
    return _source(function, inputs, request.outputs, None)


def _source(
    function: Any, inputs: Mapping[str, Declared], wanted: Sequence[str] | None, labels: Sequence[str] | None
) -> Source:
    with failures_of("read the graph"):
        graph = function.graph.as_graph_def()
    nodes = [x.op.name for x in function.inputs]
    results = dict(zip(_result_names(function, labels), (x.name for x in function.outputs), strict=True))
    if wanted is not None:
        known = {node.name for node in graph.node}
        results = {name: results.get(name) or tensor_of(name, known, results) for name in wanted}
    expect(bool(results), "the model has no outputs")
    captures = dict(zip(nodes[len(inputs) :], function.captured_inputs, strict=True))
    owners = {id(variable.handle): variable for variable in function.variables}
    variables = {node: owners[id(value)] for node, value in captures.items() if id(value) in owners}
    feeds = dict(zip(inputs, nodes, strict=False))
    return Source(graph, inputs, feeds, results, captures, function, variables=variables)


def _result_names(function: Any, labels: Sequence[str] | None) -> list[str]:
    structure, count = function.structured_outputs, len(function.outputs)
    labels = sorted(map(str, structure)) if isinstance(structure, Mapping) else labels
    names: list[str] = []
    for label in labels if labels and len(labels) == count else (f"output{k}" for k in range(count)):
        names.append(fresh_name(label, names))
    return names


def tensor_of(name: str, nodes: Collection[str], results: Collection[str] = ()) -> str:
    """An output that the user names, as "node" or "node:1"."""
    known = f"; the model's outputs are {', '.join(results)}" if results else ""
    expect(name.partition(":")[0] in nodes, f'there is no output or node "{name}"{known}')
    return name
