"""Reading numpy's files: one array from a .npy, and named arrays from a .npz."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from tilewright.errors import Error
from tilewright.runtime.memory import Array

_ARCHIVE_START = b"PK"
# What numpy and zipfile raise for damage. A RuntimeError is encryption, or an unknown compression.
_DAMAGE = (
    *(ValueError, OverflowError, SyntaxError, TokenError, TypeError, LookupError),
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
)


def read_array(path: Path, name: str) -> Array:
    """The file's only array, or else the one that has this name."""
    with _reading(path) as file:
        if not file.peek().startswith(_ARCHIVE_START):
            return _read(file)
        with zipfile.ZipFile(file) as archive:
            members = _members(archive)
            if name not in members and len(members) != 1:
                raise Error(f'{path}: it has no array "{name}", only {", ".join(members) or "none"}')
            return _read(archive.open(members.get(name) or members.popitem()[1]))


def read_arrays(path: Path) -> dict[str, Array]:
    with _reading(path) as file, zipfile.ZipFile(file) as archive:
        return {name: _read(archive.open(member)) for name, member in _members(archive).items()}


@contextmanager
def _reading(path: Path) -> Iterator[BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise Error(f"{path}: {error.strerror or error}") from None
    except MemoryError:
        raise Error(f"{path}: out of memory: its array is too large, or its header is damaged") from None
    except _DAMAGE:
        problem = "not a .npy or .npz file of numbers, or a damaged one"
        raise Error(f"{path}: {problem}; numpy.save and numpy.savez write them") from None


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {member.filename.removesuffix(".npy"): member for member in archive.infolist()}


def _read(file: IO[bytes]) -> Array:
    return np.asarray(npy.read_array(file, allow_pickle=False))
