"""The MODEL of a command line. Its contents say what format it has, and never its name."""

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mlir import ir

from tilewright.cli.demo import demo_network
from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.functions import input_names, input_types, result_names
from tilewright.dialects.module import Module, main_function, parse
from tilewright.errors import Error
from tilewright.frontends.input_shapes import Sizes
from tilewright.frontends.mxnet import from_mxnet
from tilewright.frontends.mxnet.loading import is_checkpoint
from tilewright.frontends.onnx import from_onnx
from tilewright.frontends.tensorflow import formats, from_tensorflow
from tilewright.frontends.torch import from_torch, is_archive
from tilewright.runtime.memory import Array
from tilewright.tensor_type import TensorType

_IR_START = re.compile(rb'(\xef\xbb\xbf)?\s*(//|[#!]\w|\{-#|"?(module|builtin\.|func\.))')
_HEAD_BYTES = 4096


@dataclass(frozen=True)
class Model:
    """`onnx` is what a reference can run, if anything. `sizes` are for the symbols still in `inputs`."""

    name: str
    module: Module
    onnx: Path | bytes | None
    inputs: dict[str, TensorType]
    output_names: list[str]
    sizes: Mapping[str, int]
    load_seconds: float


@dataclass(frozen=True)
class Hints:
    """What `--shape` and `--input` say of the inputs, for formats that may not."""

    shapes: Mapping[str, Sizes] = field(default_factory=dict)
    arrays: Mapping[str, Array] = field(default_factory=dict)


def load_model(path: Path | None, dims: Mapping[str, int], hints: Hints | None = None) -> Model:
    start = time.perf_counter()
    name = "the built-in network" if path is None else str(path).encode(errors="replace").decode()
    module, onnx, sizes = _import(path, name, dims, hints or Hints())
    with mlir_context(), errors_at((main := main_function(module)).location):
        signature = main.attributes["function_type"].value
        for each in *signature.inputs, *signature.results:
            if not isinstance(each, ir.RankedTensorType | ir.UnrankedTensorType):
                raise Error(f"the command line only passes tensors, not {each}: call this one from Python")
        inputs = dict(zip(input_names(main), input_types(main), strict=True))
        outputs = result_names(main)
    return Model(name, module, onnx, inputs, outputs, sizes, time.perf_counter() - start)


def _import(
    path: Path | None, name: str, dims: Mapping[str, int], hints: Hints
) -> tuple[Module, Path | bytes | None, Mapping[str, int]]:
    """What is not recognised goes to the ONNX importer, which knows best what is wrong with it."""
    source, head = (demo_network().SerializeToString(), b"") if path is None else _read(path)
    if formats.is_graph_def(head) or (isinstance(source, Path) and formats.kind_of(source)):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # Its errors come back as exceptions.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Only to be spared its notice.
        return from_tensorflow(source, shape=dict(hints.shapes), dims=dims), None, {}
    if is_checkpoint(head):
        shapes = {key: array.shape for key, array in hints.arrays.items()} | dict(hints.shapes)
        dtypes = {key: array.dtype for key, array in hints.arrays.items()}
        return from_mxnet(source, shape=shapes, dtype=dtypes, dims=dims), None, {}
    if hints.shapes:
        raise Error(f"{name}: --shape is for TensorFlow and MXNet; fix this model's sizes with --dim")
    if is_archive(head):
        return from_torch(source, dims=dims), None, {}
    if not _IR_START.match(head):
        return from_onnx(source, dims=dims), source, {}
    try:
        text = (source if isinstance(source, bytes) else source.read_bytes()).decode()
    except UnicodeDecodeError:
        raise Error(f"{name}: neither an ONNX model nor IR in UTF-8 text") from None
    return parse(text, name), None, dims


def _read(path: Path) -> tuple[Path | bytes, bytes]:
    """The model and its start. A file keeps its path, since weights may lie beside it, but a pipe can't."""
    if path.is_dir() and formats.kind_of(path):
        return path, b""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        return path if file.seekable() else head + file.read(), head
