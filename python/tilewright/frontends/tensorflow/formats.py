"""Recognising TensorFlow's files by their contents, without TensorFlow."""

import re
import zipfile
from pathlib import Path

_HEAD_BYTES = 4096
_TEXT = re.compile(rb"(\s|#[^\n]*\n)*+(node|versions|library)\s*:?\s*\{")
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
# Field 1 of a GraphDef is a node, whose first field is its name. An ONNX model starts with a number.
_GRAPH_DEF = re.compile(rb"\x0a" + _VARINT + rb"\x0a" + _VARINT + rb"[\w.][\w.>/-]*\x12")
# A SavedModel has its version, 1, and then a MetaGraphDef. ONNX has the producer's name there.
_SAVED_MODEL = re.compile(rb"\x08\x01\x12" + _VARINT + rb"\x0a|saved_model_schema_version")
_HDF5 = b"\x89HDF\r\n\x1a\n"


def is_text(head: bytes) -> bool:
    return _TEXT.match(head) is not None


def is_graph_def(head: bytes) -> bool:
    return is_text(head) or _GRAPH_DEF.match(head) is not None


def kind_of(path: Path) -> str | None:
    """One of "GraphDef", "SavedModel", and for Keras ".keras" or ".h5"."""
    if path.is_dir():
        return "SavedModel" if any(path.glob("saved_model.pb*")) else None
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(b"PK"):
        return ".keras" if _is_keras_archive(path) else None
    if head.startswith(_HDF5):
        return ".h5"
    return "SavedModel" if _SAVED_MODEL.match(head) else "GraphDef" if is_graph_def(head) else None


def _is_keras_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {"config.json", "metadata.json"} <= set(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False
