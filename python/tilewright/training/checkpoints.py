"""Checkpoints: a safetensors file of named arrays, whose metadata has a version and a checksum."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from tilewright.errors import Error
from tilewright.runtime.files import replacing
from tilewright.runtime.memory import Array, bytes_of
from tilewright.tensor_type import TensorType

VERSION = 1
_VERSION, _OPTIMIZER, _CHECKSUM = "tilewright.checkpoint", "tilewright.optimizer", "tilewright.crc32"


def save(path: Path, arrays: Mapping[str, Array], optimizer: str) -> None:
    metadata = {_VERSION: str(VERSION), _OPTIMIZER: optimizer, _CHECKSUM: _checksum(arrays)}
    try:
        with replacing(path) as file:
            file.write(safetensors.numpy.save(dict(arrays), metadata))
    except OSError as error:
        raise Error(f"{path}: can't write it: {error.strerror}") from None


def load(path: Path, like: Mapping[str, Array], optimizer: str) -> dict[str, Array]:
    """An array for each of `like`, of the same type."""
    try:
        path.open("rb").close()  # For the system's own words.
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_origin(metadata, optimizer)
            _check_names(set(file.keys()), set(like))
            arrays = {name: _read(file, name) for name in like}
        for name, array in arrays.items():
            found, wanted = (TensorType(each.shape, each.dtype.name) for each in (array, like[name]))
            if found != wanted:
                raise Error(f'it has "{name}" as {found}, and this model needs {wanted}')
        if metadata.get(_CHECKSUM) != _checksum(arrays):
            raise Error("the file is damaged: its checksum is wrong")
    except OSError as error:
        raise Error(f"{path}: can't read the file: {error.strerror or error}") from None
    except safetensors.SafetensorError as error:
        raise Error(f"{path}: this is not a safetensors file, or it is cut short: {error}") from None
    except Error as error:
        raise Error(f"{path}: {error}") from None
    return arrays


def _read(file: Any, name: str) -> Array:
    try:
        return np.asarray(file.get_tensor(name))
    except (AttributeError, TypeError, ValueError):  # Not every type or shape of the format is numpy's.
        stored = file.get_slice(name)
        raise Error(
            f'it has "{name}" as {stored.get_dtype()}{stored.get_shape()}, which no weight can be'
        ) from None


def _check_origin(metadata: Mapping[str, str], optimizer: str) -> None:
    if _VERSION not in metadata:
        raise Error("this is not a Trainer's checkpoint; to start from its arrays, pass them as weights=")
    if metadata[_VERSION] != str(VERSION):
        raise Error(f"this checkpoint has format version {metadata[_VERSION]}; upgrade Tilewright to read it")
    if metadata.get(_OPTIMIZER) != optimizer:
        raise Error(f"it was trained with {metadata.get(_OPTIMIZER)}, and this trainer has {optimizer}")


def _check_names(found: set[str], wanted: set[str]) -> None:
    for verb, names in ("lacks", wanted - found), ("also has", found - wanted):
        if names:
            others = f" and {len(names) - 1} more" if len(names) > 1 else ""
            raise Error(f'it is of another model or other settings: it {verb} "{min(names)}"{others}')


def _checksum(arrays: Mapping[str, Array]) -> str:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(bytes_of(arrays[name]).data, total)
    return f"{total:08x}"
