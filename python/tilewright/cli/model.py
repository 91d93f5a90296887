"""The MODEL of a command line: an ONNX file, textual IR or the built-in network."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mlir import ir

from tilewright.cli.demo import demo_network
from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.functions import input_names, input_types, result_names
from tilewright.dialects.module import Module, main_function, parse
from tilewright.errors import Error
from tilewright.frontends.onnx import from_onnx
from tilewright.tensor_type import TensorType

# How IR can start. Anything else goes to the ONNX importer, which knows best what is wrong with it.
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


def load_model(path: Path | None, dims: Mapping[str, int]) -> Model:
    start = time.perf_counter()
    name = "the built-in network" if path is None else str(path).encode(errors="replace").decode()
    source = demo_network().SerializeToString() if path is None else _read(path)
    if isinstance(source, str):
        module, onnx, sizes = parse(source, name), None, dims
    else:
        module, onnx, sizes = from_onnx(source, dims=dims), source, {}
    with mlir_context(), errors_at((main := main_function(module)).location):
        signature = main.attributes["function_type"].value
        for each in *signature.inputs, *signature.results:
            if not isinstance(each, ir.RankedTensorType | ir.UnrankedTensorType):
                raise Error(f"the command line only passes tensors, not {each}: call this one from Python")
        inputs = dict(zip(input_names(main), input_types(main), strict=True))
        outputs = result_names(main)
    return Model(name, module, onnx, inputs, outputs, sizes, time.perf_counter() - start)


def _read(path: Path) -> str | Path | bytes:
    """The text of IR, or an ONNX model. That keeps its path, since its weights may lie beside it."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if not _IR_START.match(head):
            return path if file.seekable() else head + file.read()
        try:
            return (head + file.read()).decode()
        except UnicodeDecodeError:
            raise Error(f"{path}: neither an ONNX model nor IR in UTF-8 text") from None
