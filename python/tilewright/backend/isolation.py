"""One worker process for jobs that may hang or crash, with a time limit on each."""

import pickle
import selectors
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from tilewright.backend.workers import GOODBYE, Worker, read_message, start_worker
from tilewright.errors import Error

J = TypeVar("J")
R = TypeVar("R")

_START_SECONDS = 120.0
_GRACE_SECONDS = 1.0
# How the message begins when a job meets its time limit.
TOO_SLOW = "it took over"


class TimedOut(Error):
    """The job's process has been killed."""


class WorkerSpoiled(Error):
    """A job raises this if its process is of no use to later ones."""


class Isolated:
    """The process starts on demand, and again after a job has killed it. One thread at a time may `call`."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._closed, self._changing = False, threading.Lock()

    def call(self, function: Callable[[J], R], job: J, timeout: float, deadline: float) -> R:
        """Starting the process doesn't count toward `timeout`, but nothing goes on past `deadline`."""
        if time.monotonic() >= deadline:
            raise TimedOut("there was no time to start it")
        while True:
            if self._worker is None or self._worker.process.poll() is not None:
                self._restart()
                # Unpickling the function imports all that it needs.
                self._exchange(callable, function, _START_SECONDS, deadline)
            if (
                reply := self._exchange(_within_limit, (function, job, timeout), timeout, deadline)
            ) != GOODBYE:
                break
            self._stop()
        succeeded, value = pickle.loads(reply)
        if not succeeded:
            if isinstance(value, WorkerSpoiled):
                self._stop()
            raise value
        return value  # type: ignore[no-any-return]

    def close(self) -> None:
        """Any thread may call this, and a call in progress then fails."""
        with self._changing:
            self._closed, worker = True, self._worker
            if worker is not None:
                worker.process.kill()
                worker.process.wait()

    def __del__(self) -> None:
        self._stop()

    def _restart(self) -> None:
        self._stop()
        with self._changing:
            if self._closed:
                raise Error("the worker was closed")
            self._worker = start_worker()

    def _stop(self) -> None:
        with self._changing:
            if self._worker is not None:
                self._worker.stop()
                self._worker = None

    def _exchange(self, function: Callable[[Any], Any], job: Any, timeout: float, deadline: float) -> bytes:
        worker = self._worker
        assert worker is not None
        worker.send(pickle.dumps((function, job)))
        with selectors.DefaultSelector() as selector:
            selector.register(worker.replies, selectors.EVENT_READ)
            is_ready = selector.select(min(timeout, deadline - time.monotonic()))
        if is_ready and (reply := read_message(worker.replies)) is not None:
            return reply
        error = Error(worker.cause_of_death()) if is_ready else TimedOut(f"{TOO_SLOW} {timeout:g} s")
        self._stop()
        raise error


def _within_limit(request: tuple[Callable[[J], R], J, float]) -> R:
    """The alarm ends a worker whose parent is gone, even while MLIR holds the GIL."""
    function, job, timeout = request
    signal.setitimer(signal.ITIMER_REAL, timeout + _GRACE_SECONDS)
    try:
        return function(job)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
