"""The builder and the runner of this machine."""

import numbers
import queue
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, Self, TypeVar

from tilewright.backend.isolation import Isolated, TimedOut
from tilewright.backend.workers import MAX_WORKERS
from tilewright.errors import Error
from tilewright.runtime.cpus import available_cpus
from tilewright.tuning.measure.building import build_candidate
from tilewright.tuning.measure.protocols import (
    OUT_OF_TIME,
    BuilderInput,
    BuilderResult,
    RunnerInput,
    RunnerResult,
)
from tilewright.tuning.measure.running import run_candidate

BUILD_SECONDS, RUN_SECONDS = 10.0, 10.0

Result = TypeVar("Result", BuilderResult, RunnerResult)


def attempt(
    worker: Isolated,
    function: Callable[[Any], Result],
    failure: Callable[..., Result],
    job: object,
    timeout: float,
    deadline: float,
) -> Result:
    """Whatever goes wrong with the job is its result."""
    try:
        return worker.call(function, job, timeout, deadline)
    except TimedOut as error:
        return failure(error=OUT_OF_TIME if time.monotonic() >= deadline else str(error))
    except Error as error:
        return failure(error=str(error))


def checked_timeout(timeout: float) -> float:
    if not (isinstance(timeout, numbers.Real) and 0 < timeout < 1e6):
        raise Error(f"timeout must be a positive number of seconds, not {timeout!r}")
    return float(timeout)


class _Workers(Generic[Result]):
    """Processes that each take the next job. They start on demand, and leave when idle or closed."""

    def __init__(
        self, count: int, function: Callable[[Any], Result], failure: Callable[..., Result], timeout: float
    ):
        self._function: Callable[[Any], Result] = function
        self._failure: Callable[..., Result] = failure
        self._count, self._timeout = count, checked_timeout(timeout)
        self._open()

    def _open(self) -> None:
        self._threads, self._all = ThreadPoolExecutor(self._count), [Isolated() for _ in range(self._count)]
        self._free = queue.LifoQueue[Isolated]()
        for worker in self._all:
            self._free.put(worker)

    def _submit(self, jobs: Sequence[object], deadline: float) -> list[Future[Result]]:
        return [self._threads.submit(self._attempt, self._free, job, deadline) for job in jobs]

    def _attempt(self, free: queue.LifoQueue[Isolated], job: object, deadline: float) -> Result:
        worker = free.get()
        try:
            return attempt(worker, self._function, self._failure, job, self._timeout, deadline)
        finally:
            free.put(worker)

    def close(self) -> None:
        """Stop the processes and drop their jobs. Later jobs get new ones."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._all:
            worker.close()
        self._threads.shutdown()
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LocalBuilder(_Workers[BuilderResult]):
    """Builds side by side in worker processes, each candidate within `timeout` seconds."""

    def __init__(self, timeout: float = BUILD_SECONDS):
        super().__init__(min(available_cpus(), MAX_WORKERS), build_candidate, BuilderResult, timeout)

    def build(self, inputs: Sequence[BuilderInput], deadline: float = float("inf")) -> list[BuilderResult]:
        return [future.result() for future in self._submit(inputs, deadline)]


class LocalRunner(_Workers[RunnerResult]):
    """Measures one candidate at a time in a worker process, each within `timeout` seconds."""

    def __init__(self, timeout: float = RUN_SECONDS):
        super().__init__(1, run_candidate, RunnerResult, timeout)

    def run(
        self, inputs: Sequence[RunnerInput], deadline: float = float("inf")
    ) -> list[Future[RunnerResult]]:
        return self._submit(inputs, deadline)
