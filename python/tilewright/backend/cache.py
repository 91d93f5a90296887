"""The kernel cache on disk: a file an entry, named by its key. It can only ever make a compile faster."""

import contextlib
import functools
import hashlib
import logging
import os
import random
import re
import tempfile
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import platformdirs

from tilewright.runtime.files import renaming

_MAGIC = b"tilewright cache "
_FORMAT = _MAGIC + b"1\n"
_HEADER_BYTES = len(_FORMAT) + hashlib.sha256().digest_size
_DISTRIBUTIONS = ("tilewright", "llvmlite", "xtc-mlir-python-bindings")
# A key, or the draft of its entry, which a killed writer leaves behind.
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}(\.\w+\.tmp)?")

MEGABYTE = 10**6
_DEFAULT_CAP = 500 * MEGABYTE
# As shares of the cap: what a sweep keeps, and what is stored between two sweeps on average.
_KEPT, _BETWEEN_SWEEPS = 0.8, 0.02


class Entry(NamedTuple):
    last_used: int
    size: int
    path: str


def cache_key(*parts: str) -> str:
    """Return the key for what this version of the compiler makes from `parts`."""
    return _digest(part.encode(errors="surrogatepass") for part in (_compiler_version(), *parts)).hex()


def load(key: str) -> bytes | None:
    """Return what was stored under `key`, or None if it is absent or damaged."""
    try:
        with (folder() / key).open("rb") as file:
            if os.fstat(file.fileno()).st_uid != os.geteuid():
                return None  # Entries are code that we would run.
            header, data = file.read(_HEADER_BYTES), file.read()
            with contextlib.suppress(OSError):  # A read-only cache is still of use.
                os.utime(file.fileno())
    except OSError:
        return None
    return data if header == _header(key, data) else None


def store(key: str, data: bytes) -> None:
    """Store `data` under `key`, or warn once that the folder can't be written."""
    place, contents, cap = folder(), _header(key, data) + data, cap_bytes()
    if len(contents) > cap * _KEPT:
        return
    try:
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        _write_atomically(place / key, contents)
        # Listing the folder is slow. Drawing lots for it needs no count that processes would have to share.
        if random.SystemRandom().random() * cap * _BETWEEN_SWEEPS < len(contents):
            shrink_to(int(cap * _KEPT))
    except OSError as error:
        way_out = "set TILEWRIGHT_CACHE to a writable folder"
        _warn_once(f"can't write the kernel cache {place}: {error.strerror}; {way_out}")


def entries() -> Iterator[Entry]:
    """Those of any release that this user has stored. Other files in the folder are not ours to delete."""
    with contextlib.suppress(FileNotFoundError), os.scandir(folder()) as listing:
        for file in listing:
            with contextlib.suppress(OSError):  # Another process has removed it, or it is another user's.
                if _ENTRY_NAME.fullmatch(file.name) and file.is_file(follow_symlinks=False):
                    status = file.stat()
                    with open(file, "rb", buffering=0) as opened:
                        start = opened.read(len(_MAGIC))
                    if status.st_uid == os.geteuid() and _MAGIC.startswith(start):
                        yield Entry(status.st_mtime_ns, status.st_size, file.path)


def shrink_to(size: int) -> None:
    """Keep the most recently used entries that take less than this many bytes."""
    for entry in sorted(entries(), reverse=True):
        size -= entry.size
        if size <= 0:
            Path(entry.path).unlink(missing_ok=True)


def cap_bytes() -> int:
    text = os.environ.get("TILEWRIGHT_CACHE_MB", "")
    if re.fullmatch(r"[0-9]{1,12}", text):
        return int(text) * MEGABYTE
    if text:
        _warn_once(f"TILEWRIGHT_CACHE_MB is ignored: it must be a whole number of megabytes, not {text!r}")
    return _DEFAULT_CAP


def folder() -> Path:
    """Return the folder that holds the entries."""
    root = os.environ.get("TILEWRIGHT_CACHE") or platformdirs.user_cache_dir("tilewright")
    return Path(os.path.expanduser(root), "kernels")


def source_digest(package: Path) -> str:
    """Return a digest of the source files under `package`, through symbolic links too."""
    files = sorted(
        Path(parent, name)
        for parent, _, names in os.walk(package, followlinks=True)
        for name in names
        if name.endswith((".py", ".ll", ".mlir")) and not name.startswith(".")
    )
    named = ((bytes(file.relative_to(package)), file.read_bytes()) for file in files)
    return _digest(part for pair in named for part in pair).hex()


@functools.cache
def _compiler_version() -> str:
    """The sources count as well as the versions, so that an edited compiler never gets stale kernels."""
    return " ".join([*map(_version, _DISTRIBUTIONS), source_digest(Path(__file__).parents[1])])


def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:  # A bare checkout, or another build of MLIR.
        return "unknown"


@functools.cache
def _warn_once(message: str) -> None:
    # Not warnings.warn, which `-W error` would turn into a failed compile.
    logging.getLogger(__name__).warning("warning: %s", message)


def _write_atomically(path: Path, data: bytes) -> None:
    # No fsync: an entry that a power cut tears fails its checksum.
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".tmp")
    # Another process may clear the cache meanwhile.
    with contextlib.suppress(FileNotFoundError), renaming(Path(draft), path), open(descriptor, "wb") as file:
        file.write(data)


def _header(key: str, data: bytes) -> bytes:
    return _FORMAT + _digest([key.encode(), data])


def _digest(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little"))  # So that ("ab", "c") differs from ("a", "bc").
        digest.update(part)
    return digest.digest()
