"""The layout of a .tw file: a JSON manifest and sections of bytes, with every byte under a checksum.

    magic       8 bytes
    version     uint32, little-endian like the next two
    checksum    uint32, the CRC-32 of the index
    length      uint64, of the index
    index       {"sections": [[length, CRC-32 with its padding], ...], "manifest": ...}, padded with spaces
    sections    each padded with zeros

Padding makes each section start at a multiple of 64, so that weights can be used where they are mapped.
"""

import contextlib
import json
import mmap
import struct
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.runtime.cpus import available_cpus
from tilewright.runtime.files import write_in_huge_pages
from tilewright.runtime.memory import Array

# The version also covers abi.py, and what compiled code expects of the thread pool and the heap.
# Version 2 adds device code. A model for a CPU is still written as version 1, which every release reads.
CPU_VERSION, VERSION = 1, 2
# As in PNG, these bytes don't survive being handled as text.
MAGIC = b"\x89TWX\r\n\x1a\n"
_PREFIX = struct.Struct("<8sIIQ")
_BYTES_A_THREAD = 16 << 20


def write(file: BinaryIO, manifest: Any, sections: Sequence[Array], version: int = CPU_VERSION) -> None:
    """A section is an array of bytes."""
    listed = [[len(each), zlib.crc32(_padding(len(each)), zlib.crc32(each.data))] for each in sections]
    index = json.dumps({"sections": listed, "manifest": manifest}, separators=(",", ":")).encode()
    index += b" " * len(_padding(_PREFIX.size + len(index)))
    prefix = _PREFIX.pack(MAGIC, version, zlib.crc32(index), len(index))
    write_in_huge_pages(file, [prefix, index, *padded(sections)])


def padded(sections: Sequence[Array]) -> list[bytes | memoryview]:
    return [part for section in sections for part in (section.data, _padding(len(section)))]


def is_container(path: Path) -> bool:
    """A pipe is not, and reading it to find out would use it up."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".tw" or file.read(len(MAGIC)) == MAGIC


def read(path: Path) -> tuple[Any, list[Array]]:
    """The manifest and the sections, which are read-only views of the mapped file."""
    data = _map(path)
    _, version, checksum, length = _PREFIX.unpack_from(data.data)
    if version > VERSION:
        raise Error(
            f"{path}: its format is version {version}, and this release reads up to {VERSION}; "
            "upgrade Tilewright"
        )
    start = _PREFIX.size + length
    if start > len(data):
        raise damaged(path, "it ends in the middle of its index")
    if version == 0 or not length or zlib.crc32(text := data[_PREFIX.size : start].tobytes()) != checksum:
        raise damaged(path, "its index doesn't match its checksum")
    index, sections, checked = json.loads(text), [], []
    for length, _ in index["sections"]:
        sections.append(data[start : start + length])
        checked.append(data[start : (start := start + length + len(_padding(length)))].data)
    if start != len(data):
        raise damaged(path, f"it should have {start:,} bytes, and has {len(data):,}")
    # zlib lets go of the GIL.
    threads = min(available_cpus(), len(data) // _BYTES_A_THREAD)
    with ThreadPoolExecutor(max(threads, 1)) as pool:
        found = list((pool.map if threads > 1 else map)(zlib.crc32, checked))
    if found != [checksum for _, checksum in index["sections"]]:
        raise damaged(path, "its code or its weights don't match their checksums")
    return index["manifest"], sections


def damaged(path: Path, reason: str) -> Error:
    return Error(f"{path}: the file is damaged: {reason}; copy it again, or compile the model again")


def _map(path: Path) -> Array:
    try:
        if path.exists() and not path.is_file():
            raise Error(f"{path}: not a regular file, so it can't be mapped")
        with path.open("rb") as file:
            head = file.read(_PREFIX.size)
            if not MAGIC.startswith(head[: len(MAGIC)]):
                raise Error(
                    f"{path}: not a compiled model, or a damaged one; `tilewright compile` writes one"
                )
            if len(head) < _PREFIX.size:
                raise damaged(path, f"it has only {len(head)} bytes")
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise Error(f"{path}: can't read it: {error.strerror}") from None
    # Where the system has them, a file that isn't cached yet is then read several times faster too.
    with contextlib.suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(mapping, np.uint8)


def _padding(length: int) -> bytes:
    return bytes(-length % abi.ALIGNMENT)
