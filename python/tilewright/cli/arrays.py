"""Arrays on the command line: read from files, saved to files, and described in a line."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from tilewright.errors import Error
from tilewright.printable import printable
from tilewright.runtime.array_files import read_array, read_arrays
from tilewright.runtime.memory import Array
from tilewright.symbolic import format_shape
from tilewright.tensor_type import NARROW, itemsize

_MOST_LISTED = 4


def load(files: Sequence[tuple[str | None, Path]]) -> tuple[dict[str, Array], dict[str, Path]]:
    """The arrays of `--input`, and the file of each. A file with no name gives all that it has."""
    given: dict[str, Array] = {}
    origins: dict[str, Path] = {}
    for wanted, path in dict.fromkeys(files):
        for name, array in (
            read_arrays(path) if wanted is None else {wanted: read_array(path, wanted)}
        ).items():
            if origins.setdefault(name, path) != path:
                raise Error(f'--input gives "{name}" twice: {origins[name]} and {path}')
            given[name] = array
    return given, origins


def expect_room(path: Path, names: Sequence[str]) -> None:
    """Refuse a file name whose format can't hold these outputs."""
    if len(names) != 1 and path.suffix != ".npz":
        raise Error(f"{path}: the model has {len(names)} outputs, so name a .npz file")


def saved_dtype(dtype: str) -> np.dtype[Any]:
    """What a file holds it as. Left alone, numpy would save float8_e5m2 under a name that it can't read."""
    return np.dtype(f"V{itemsize(dtype)}" if dtype in ("bfloat16", *NARROW) else dtype)


def save(file: BinaryIO, path: Path, outputs: Sequence[tuple[str, Array]]) -> None:
    """Write to `file` in the format that `path` names."""
    if path.suffix != ".npz":
        _write(file, outputs[0][1])
        return
    # numpy.savez takes names as keywords, and so can't save an output named "file".
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in outputs:
            # A zip file would cut a name short at a null character.
            with archive.open(f"{printable(name)}.npy", "w", force_zip64=True) as member:
                _write(member, array)


def _write(file: IO[bytes], array: Array) -> None:
    npy.write_array(file, array.view(saved_dtype(array.dtype.name)))


def describe_type(array: Array) -> str:
    return f"{array.dtype.name}{format_shape(array.shape)}"


def summarise(array: Array) -> str:
    if array.size <= _MOST_LISTED:
        return f"[{', '.join(map(_format_number, array.flat))}]"
    if array.dtype == np.bool_:
        return f"{np.count_nonzero(array):,} of {array.size:,} true"
    finite = array[np.isfinite(array)]
    parts = []
    if finite.size:
        with np.errstate(over="ignore", invalid="ignore"):
            figures = {"min": finite.min(), "mean": finite.mean(dtype=np.float64), "max": finite.max()}
        parts += [f"{name} {_format_number(value)}" for name, value in figures.items()]
    if finite.size < array.size:
        parts.append(f"{array.size - finite.size:,} NaN or infinite")
    return ", ".join(parts)


def _format_number(value: np.generic) -> str:
    return f"{value:.4g}" if isinstance(value, np.floating) else str(value)
