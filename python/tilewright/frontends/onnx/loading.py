"""Reading a model from a file or from bytes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import FunctionProto, GraphProto, ModelProto

from tilewright.dialects.diagnostics import LocatedError
from tilewright.errors import Error
from tilewright.frontends.model_files import read_file, source_name

ModelLike: TypeAlias = str | os.PathLike[str] | bytes | ModelProto

_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Source:
    """A model, and the file that it came from, if it did."""

    proto: ModelProto
    path: Path | None = None

    @property
    def name(self) -> str:
        return source_name(self.path)


def load(model: ModelLike) -> Source:
    if isinstance(model, ModelProto):
        source = Source(model)
    elif isinstance(model, bytes | bytearray | memoryview):
        source = Source(_parse(bytes(model), ""))
    elif isinstance(model, str | os.PathLike):
        path = Path(os.fsdecode(model))
        source = Source(_parse(read_file(path, "model"), source_name(path)), path)
    else:
        raise Error(f"from_onnx takes a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    if not source.proto.HasField("graph"):
        raise LocatedError(source.name, "not an ONNX model, or a damaged one: it has no graph")
    # Protobuf hands back bytes for a string that is not UTF-8.
    if not all(isinstance(name, str) for name in _model_names(source.proto)):
        raise LocatedError(source.name, "the model is damaged: a name in it is not UTF-8 text")
    return source


def _parse(data: bytes, name: str) -> ModelProto:
    if not data:
        raise LocatedError(name, "not an ONNX model: it is empty")
    if data.startswith(_LFS_POINTER):
        raise LocatedError(name, "not an ONNX model but a Git LFS pointer: run `git lfs pull`")
    model = ModelProto()
    try:
        model.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise LocatedError(name, "not an ONNX model, or one that is damaged or cut short") from None
    return model


def _model_names(model: ModelProto) -> Iterator[str | bytes]:
    """With no recursion, since nothing has limited the nesting yet."""
    yield from (entry.domain for entry in model.opset_import)
    pending: list[GraphProto | FunctionProto] = [model.graph, *model.functions]
    while pending:
        if isinstance(owner := pending.pop(), FunctionProto):
            yield from (owner.name, owner.domain, *owner.input, *owner.output)
        else:
            for value in *owner.input, *owner.output:
                yield value.name
                yield from (dim.dim_param for dim in value.type.tensor_type.shape.dim)
        for node in owner.node:
            yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
            yield from (attribute.name for attribute in node.attribute)
            pending += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
