"""`load`: from a .tw file to an executable."""

import os
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from tilewright.errors import Error
from tilewright.runtime import container, resident
from tilewright.runtime.executable import Executable
from tilewright.runtime.externs import ExternCall, Function, check_function
from tilewright.runtime.files import as_path
from tilewright.runtime.linking.loader import load_objects
from tilewright.runtime.manifest import Saved, restore
from tilewright.runtime.services import Library, runtime_symbols
from tilewright.runtime.thread_pool import check_threads

_NONSENSE = (
    *(ArithmeticError, AssertionError, AttributeError, LookupError),
    *(RecursionError, TypeError, ValueError, struct.error),
)


def load(
    path: str | os.PathLike[str], threads: int | None = None, *, externs: Mapping[str, Function] | None = None
) -> Executable:
    """Open what `Executable.save` or `tilewright compile` wrote. It is native code: trust it like a program.

    `threads` defaults to what the model was compiled with, or else to the CPUs that this process may use.
    `externs` has the external functions that it calls, by name, unless they are registered.
    """
    path = as_path("load", path)
    if not isinstance(externs, Mapping | None):
        raise Error(f"externs must map names to functions, and is a {type(externs).__name__}")
    check_threads(threads)
    for name, function in (externs or {}).items():
        check_function(name, function)
    with _understanding(path):
        return _executable(path, read_saved(path), threads, externs)


def _executable(
    path: Path, saved: Saved, threads: int | None, externs: Mapping[str, Function] | None
) -> Executable:
    image, saved_threads, prebuilt = saved
    if missing := image.target.missing_features():
        raise Error(
            f"{path}: it was compiled for {image.target.cpu} and needs {', '.join(missing)}, which this "
            "machine lacks; compile it here, or with a target that this machine can run"
        )
    for call in image.constants:
        if isinstance(call, ExternCall) and not call.is_known(externs):
            remedy = f'pass externs={{"{call.name}": function}} to tw.load'
            raise Error(f'{path}: it calls the external function "{call.name}"; {remedy}')
    resident.offer(prebuilt)
    threads = int(threads) if threads else saved_threads
    if image.device is None:
        return Executable(image, threads, _no_sources, _link, externs)
    from tilewright.runtime.gpu.executable import GpuExecutable

    executable = GpuExecutable(image, threads, _no_sources, _link, externs)
    try:
        executable.device().expect_to_run(image.device)
    except Error as error:
        raise Error(f"{path}: {error}") from None
    return executable


def read_saved(path: Path) -> Saved:
    """For any machine."""
    with _understanding(path):
        manifest, sections = container.read(path)
        try:
            return restore(manifest, sections)
        except Error as error:
            raise container.damaged(path, str(error)) from None


@contextmanager
def _understanding(path: Path) -> Iterator[None]:
    """Checksums only show that the file is as it was written, and not that its parts agree."""
    try:
        yield
    except MemoryError:
        raise Error(f"{path}: out of memory while loading it") from None
    except _NONSENSE as error:
        raise container.damaged(path, "its code or its index can't be understood") from error


def _link(objects: Sequence[bytes], entry: str) -> Library:
    if sys.platform != "linux":
        from tilewright.runtime.jit import link

        return link(objects, entry)
    pages, addresses = load_objects(objects, runtime_symbols(objects))
    return Library(addresses[entry], pages)


def _no_sources(_kind: str) -> NoReturn:
    raise Error("a model that was loaded from a file has no sources; ask the one that `compile` returns")
