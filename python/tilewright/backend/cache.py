"""The kernel cache on disk: a file an entry, named by its key. It can only ever make a compile faster."""

import contextlib
import functools
import hashlib
import logging
import os
import tempfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import platformdirs

_FORMAT = b"tilewright cache 1\n"
_HEADER_BYTES = len(_FORMAT) + hashlib.sha256().digest_size
_DISTRIBUTIONS = ("tilewright", "llvmlite", "xtc-mlir-python-bindings")

_warned_folders: set[Path] = set()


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
    except OSError:
        return None
    return data if header == _header(key, data) else None


def store(key: str, data: bytes) -> None:
    """Store `data` under `key`, or warn once that the folder can't be written."""
    place = folder()
    try:
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        _write_atomically(place / key, _header(key, data) + data)
    except OSError as error:
        if place not in _warned_folders:
            _warned_folders.add(place)
            # Not warnings.warn, which `-W error` would turn into a failed compile.
            logging.getLogger(__name__).warning(
                "warning: can't write the kernel cache %s: %s; set TILEWRIGHT_CACHE to a writable folder",
                place,
                error.strerror,
            )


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


def _write_atomically(path: Path, data: bytes) -> None:
    # No fsync: an entry that a power cut tears fails its checksum.
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def _header(key: str, data: bytes) -> bytes:
    return _FORMAT + _digest([key.encode(), data])


def _digest(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little"))  # So that ("ab", "c") differs from ("a", "bc").
        digest.update(part)
    return digest.digest()
