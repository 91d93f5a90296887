"""Telling the kinds of TensorFlow model apart, and reading the stored ones."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format  # type: ignore[import-untyped, unused-ignore]

from tilewright.dialects.diagnostics import LocatedError
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.input_shapes import Declared, merged, requested
from tilewright.frontends.model_files import source_name
from tilewright.frontends.tensorflow import formats, tracing
from tilewright.frontends.tensorflow.attributes import dtype_name, shape_of
from tilewright.frontends.tensorflow.source import Request, Source, failures_of
from tilewright.frontends.tensorflow.survey import node_of

_DEFAULT_SIGNATURE = "serving_default"
# Ops that end a graph without being what it computes.
_NO_RESULTS = ("Assert", "Const", "NoOp", "Placeholder", "PlaceholderWithDefault", "SaveV2")


def load(model: Any, request: Request) -> Source:
    if not isinstance(model, str | os.PathLike):
        return _source(model, request)
    path = Path(os.fsdecode(model))
    name = source_name(path)
    try:
        return replace(_source(_read(path), request), name=name)
    except OSError as error:
        raise LocatedError(name, f"can't read the model: {error.strerror}") from None
    except Error as error:
        raise LocatedError(name, str(error)) from error.__cause__


def _read(path: Path) -> Any:
    kind = formats.kind_of(path)
    if kind == "SavedModel":
        return _read_saved_model(path if path.is_dir() else path.parent)
    expect(not path.is_dir(), "not a SavedModel: the folder has no saved_model.pb")
    return _read_keras(path, kind) if kind in (".keras", ".h5") else path.read_bytes()


def _read_saved_model(folder: Path) -> Any:
    with failures_of("load the SavedModel"):
        try:
            return tf.saved_model.load(str(folder))
        except ValueError:  # It may hold a graph for training too.
            return tf.saved_model.load(str(folder), tags=["serve"])


def _read_keras(path: Path, suffix: str) -> Any:
    # Keras goes by the file's suffix.
    with failures_of("load the Keras model"), tempfile.TemporaryDirectory() as folder:
        (link := Path(folder, f"model{suffix}")).symlink_to(path.resolve())
        return tf.keras.models.load_model(str(link), compile=False)


def _source(model: Any, request: Request) -> Source:
    if not tracing.is_keras(model) and (signatures := getattr(model, "signatures", None)):
        source = tracing.from_concrete(_signature(signatures, request.signature), request)
        return replace(source, captures={**source.captures, **_old_variables(model, source)}, owner=model)
    expect(request.signature is None, "signature is only for a SavedModel that has signatures")
    if isinstance(model, bytes | bytearray | memoryview):
        model = _parse(bytes(model))
    if isinstance(model, tf.Graph):
        model = model.as_graph_def()
    if isinstance(model, tf.compat.v1.GraphDef):
        return _from_graph_def(model, request)
    kinds = "a GraphDef, a SavedModel, a tf.function, a Keras model or a path"
    expect(not hasattr(model, "signatures") or callable(model), "the SavedModel has no signature to run")
    expect(callable(model), f"from_tensorflow takes {kinds}, not {type(model).__name__}")
    return tracing.trace(model, request)


def _old_variables(model: Any, source: Source) -> dict[str, Any]:
    """The values of TensorFlow 1's reference variables, which a loaded function doesn't capture."""
    nodes = source.graph.node
    names = {node.name for node in nodes if node.op in ("Variable", "VariableV2")}
    # A function can't return a reference, only the copy of one that each variable comes with.
    reads = {
        node.input[0]: f"{node.name}:0" for node in nodes if node.op == "Identity" and node.input[0] in names
    }
    if not reads or not hasattr(model, "prune"):
        return {}
    with failures_of("read the variables"):
        return dict(zip(reads, model.prune([], list(reads.values()))(), strict=True))


def _signature(signatures: Any, name: str | None) -> Any:
    if name is None and (len(signatures) == 1 or _DEFAULT_SIGNATURE in signatures):
        name = _DEFAULT_SIGNATURE if _DEFAULT_SIGNATURE in signatures else next(iter(signatures))
    problem = "name one with `signature`" if name is None else f'there is no signature "{name}"'
    expect(name in signatures, f"{problem}; the SavedModel's signatures are {', '.join(signatures)}")
    return signatures[name]


def _parse(data: bytes) -> Any:
    graph = tf.compat.v1.GraphDef()
    try:
        text_format.Parse(data.decode(), graph) if formats.is_text(data) else graph.ParseFromString(data)
    except Exception:  # Protobuf's errors have no common base.
        raise Error("not a TensorFlow model, or one that is damaged or cut short") from None
    return graph


def _from_graph_def(graph: Any, request: Request) -> Source:
    """The inputs are the placeholders that the outputs need, and any node that is given a shape."""
    nodes = {node.name: node for node in graph.node}
    expect(bool(nodes), "not a TensorFlow model, or an empty one: it has no nodes")
    outputs = request.outputs or _ends(graph)
    expect(bool(outputs), "can't tell what the graph computes: name that with `outputs`")
    named = set(request.shape) if isinstance(request.shape, Mapping) else set()
    needed, pending = set(), [tracing.tensor_of(name, nodes) for name in outputs]
    while pending:
        name = pending.pop().partition(":")[0]
        if name in nodes and name not in needed:
            needed.add(name)
            pending += () if name in named else nodes[name].input
    names = [k for k, node in nodes.items() if k in named or (k in needed and node.op == "Placeholder")]
    asked = requested(names, request.shape, request.dtype)
    inputs = {name: merged(name, _declared(nodes[name]), asked[name]) for name in names}
    return Source(graph, inputs, {name: name for name in names}, {name: name for name in outputs})


def _ends(graph: Any) -> list[str]:
    used = {node_of(name) for node in graph.node for name in node.input}
    return [node.name for node in graph.node if node.name not in used and node.op not in _NO_RESULTS]


def _declared(node: Any) -> Declared:
    if not node.op.startswith("Placeholder"):
        return Declared()
    shape = shape_of(node.attr["shape"].shape) if "shape" in node.attr else None
    return Declared(shape, dtype_name(node.attr["dtype"].type) if "dtype" in node.attr else None)
