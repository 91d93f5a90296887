"""Paths from users, and writing an output file whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tilewright.errors import Error

_HUGE_PAGE = 2 << 20


def as_path(function: str, path: object) -> Path:
    if not (isinstance(path, str | os.PathLike) and isinstance(text := os.fspath(path), str)):
        raise Error(f"{function} takes the path of a file, not {type(path).__name__}")
    if "\0" in text:
        raise Error(f"{text!r}: a path can't hold a null character")
    return Path(text)


@contextmanager
def replacing(path: Path, outdated: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends well. `outdated` goes just before."""
    if path.exists() and not path.is_file():
        # A pipe or a device can't be replaced, and has nothing to lose.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".tilewright-{os.urandom(8).hex()}")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise Error(f"{path}: can't write it: {error.strerror}") from None
    with renaming(draft, target), file:
        if target.exists():
            shutil.copymode(target, draft)
        yield file
        file.flush()
        # Or a crash could leave the new name on contents that were never written.
        os.fsync(file.fileno())
        if outdated is not None:
            outdated.resolve().unlink(missing_ok=True)


@contextmanager
def renaming(draft: Path, target: Path) -> Iterator[None]:
    """The draft becomes the target if the block ends well, and is removed if not."""
    try:
        yield
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_in_huge_pages(file: BinaryIO, parts: Iterable[bytes | bytearray | memoryview]) -> None:
    """Linux keeps what is written so in huge pages, where it can. Mapped weights then stream faster."""
    pending = bytearray()
    for part in parts:
        for start in range(0, len(part), _HUGE_PAGE):
            pending += part[start : start + _HUGE_PAGE]
            if len(pending) >= _HUGE_PAGE:
                file.write(pending[:_HUGE_PAGE])
                del pending[:_HUGE_PAGE]
    file.write(pending)
