"""Carries an exception from Python code that native code has called, to the Python code that called that."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pending = threading.local()


@contextmanager
def remember_exception() -> Iterator[None]:
    """An exception can't unwind through native frames, so it stops here."""
    try:
        yield
    except BaseException as exception:
        _pending.exception = exception


def raise_remembered() -> None:
    if (exception := vars(_pending).pop("exception", None)) is not None:
        raise exception
