"""Runs compile jobs in other processes: MLIR holds the GIL, and aborts on some bad input.

A worker is a fresh interpreter that never sees the user's `__main__`. It reads a pickled (function, job)
from one pipe and writes a pickled (succeeded, result or Error) to another. On any other exception it
dies, and the parent reports the end of its stderr.
"""

import atexit
import contextlib
import io
import os
import pickle
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

from tilewright.errors import Error
from tilewright.runtime.cpus import available_cpus

J = TypeVar("J")
R = TypeVar("R")

MAX_WORKERS = 8  # Each holds its own MLIR and LLVM in memory.
IDLE_SECONDS = 30.0

# A worker's last message when it leaves for lack of work. A job that crossed it is sent to another worker.
GOODBYE = b""

# Imports the parent's copy of the package, wherever the path would find one.
_BOOTSTRAP = """
import sys
root, requests, replies, parent, idle_seconds, needed, *sys.path[:] = sys.argv[1:]
import importlib.machinery, importlib.util
spec = importlib.machinery.PathFinder.find_spec("tilewright", [root])
sys.modules["tilewright"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["tilewright"])
from tilewright.backend.workers import _serve
importlib.import_module(needed)
_serve(int(requests), int(replies), int(parent), float(idle_seconds))
"""


class JobFailed(Error):
    """Job number `index` raised something other than an Error, or its worker died."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.index)


def run_jobs(
    function: Callable[[J], R], jobs: Sequence[J], on_done: Callable[[int, R], None] | None = None
) -> list[R]:
    """Return `function(job)` for each job, computed side by side in worker processes.

    `on_done(index, result)` is called in this thread as each job ends. The first failure stops the rest.
    Workers outlive the call, so a job can't rely on the current environment or working directory.
    """
    results: dict[int, R] = {}
    waiting = deque(range(len(jobs)))
    limit = min(available_cpus(), MAX_WORKERS)
    busy: dict[Worker, int] = {}
    try:
        while waiting or busy:
            # Take all workers before sending any job, so that they start up side by side.
            dealt = []
            while waiting and len(busy) < limit:
                dealt.append(worker := _take_worker())
                busy[worker] = waiting.popleft()
            for worker in dealt:
                worker.send(pickle.dumps((function, jobs[busy[worker]])))
            worker = _first_readable(list(busy))
            index, reply = busy[worker], read_message(worker.replies)
            if reply is None:
                raise JobFailed(worker.cause_of_death(), index)
            del busy[worker]
            if reply == GOODBYE:
                worker.stop()
                waiting.appendleft(index)
                continue
            _idle.append(worker)
            succeeded, value = pickle.loads(reply)
            if not succeeded:
                raise value
            results[index] = value
            if on_done is not None:
                on_done(index, value)
    finally:
        for worker in busy:
            worker.stop()
    return [results[index] for index in range(len(jobs))]


class Worker:
    """The parent's end of a worker process, which imports the module `needed` as it starts."""

    def __init__(self, needed: str = __name__) -> None:
        with _starting, contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            self.stderr = ours.enter_context(_scratch_file())
            requests, self.requests = _pipe(theirs, ours)
            self.replies, replies = _pipe(ours, theirs)
            pipes = (requests.fileno(), replies.fileno())
            root = Path(__file__).parents[2]
            arguments = [root, *pipes, os.getpid(), IDLE_SECONDS, needed, *_import_path()]
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self.stderr,
                pass_fds=pipes,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Or numpy starts a thread a core.
                start_new_session=True,  # Ctrl-C goes to the parent alone.
            )
            self.files = ours.pop_all()
            _workers.add(self)

    def send(self, request: bytes) -> None:
        with contextlib.suppress(OSError):  # The null device can't be cut.
            self.stderr.truncate(0)
        with contextlib.suppress(BrokenPipeError):  # Reading the reply will tell why it has gone.
            _write_message(self.requests, request)

    def cause_of_death(self) -> str:
        status = self.process.wait()
        cause = f"died ({signal.strsignal(-status)})" if status < 0 else f"failed (exit status {status})"
        self.stderr.seek(0)
        output = self.stderr.read().decode(errors="replace")
        lines = [line[:300] for line in output.splitlines() if line.strip(" ^~")]
        return "\n  ".join([f"the compiler process {cause}", *lines[-5:]])

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.files.close()
        _workers.discard(self)


_workers: set[Worker] = set()
_idle: deque[Worker] = deque()  # Its append and pop are atomic, so concurrent callers need no lock.
_starting = threading.Lock()  # Keeps a fork from copying pipes that are not yet in `_workers`.


def _take_worker() -> Worker:
    with contextlib.suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.stop()
        return worker
    return start_worker()


def start_ahead(function: Callable[..., Any]) -> None:
    """Let workers import `function` on the other cores, while this process works out their jobs."""
    with contextlib.suppress(OSError):  # If they are needed after all, starting them again says why not.
        while len(_idle) < min(available_cpus() - 1, MAX_WORKERS):
            _idle.append(Worker(function.__module__))


def start_worker() -> Worker:
    try:
        return Worker()
    except OSError as error:
        raise Error(f"can't start a compiler process with {sys.executable}: {error}") from None


def _import_path() -> list[str]:
    """The parent's path with the working directory last, where its files can't shadow a library."""
    entries = [entry for entry in sys.path if isinstance(entry, str)]
    try:
        return sorted(map(os.path.realpath, entries), key=lambda folder: folder == os.getcwd())
    except FileNotFoundError:  # The working directory was deleted.
        return [entry for entry in entries if os.path.isabs(entry)]


def _first_readable(workers: list[Worker]) -> Worker:
    with selectors.DefaultSelector() as selector:
        for index, worker in enumerate(workers):
            selector.register(worker.replies, selectors.EVENT_READ, index)
        return workers[int(selector.select()[0][0].data)]


@atexit.register
def _stop_idle_workers() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _idle.pop().stop()


def _disown_workers() -> None:
    """In the child of a fork: the workers are the parent's."""
    for worker in _workers:
        worker.files.close()
        worker.process.poll()  # Finds that it isn't our child, and so won't warn that it still runs.
    _workers.clear()
    _idle.clear()
    _starting.release()


os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_disown_workers
)


def _serve(requests_descriptor: int, replies_descriptor: int, parent: int, idle_seconds: float) -> None:
    """A worker's main loop."""
    threading.Thread(target=_exit_with, args=[parent], daemon=True).start()
    requests, replies = io.FileIO(requests_descriptor, "r"), io.FileIO(replies_descriptor, "w")
    selector = selectors.DefaultSelector()
    selector.register(requests, selectors.EVENT_READ)
    while selector.select(idle_seconds):
        if (request := read_message(requests)) is None:
            return
        _write_message(replies, _run(request))
    _write_message(replies, GOODBYE)


def _run(request: bytes) -> bytes:
    function, job = pickle.loads(request)
    try:
        return pickle.dumps((True, function(job)))
    except Error as error:
        return pickle.dumps((False, error))


def _exit_with(parent: int) -> None:
    """An idle worker sees its pipe close when the parent dies. This ends a busy one."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _scratch_file() -> IO[bytes]:
    """A full disk costs a dying worker's last words, and not the compile."""
    try:
        return tempfile.TemporaryFile("a+b", buffering=0)
    except OSError:
        return io.FileIO(os.devnull, "r+")


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[io.FileIO, io.FileIO]:
    """Unbuffered, so that closing a copy after a fork writes nothing."""
    read, write = os.pipe()
    return reader.enter_context(io.FileIO(read, "r")), writer.enter_context(io.FileIO(write, "w"))


def _write_message(pipe: io.FileIO, message: bytes) -> None:
    rest = memoryview(len(message).to_bytes(8, "little") + message)
    while rest:
        rest = rest[pipe.write(rest) :]


def read_message(pipe: io.FileIO) -> bytes | None:
    """Return None if the other end has closed."""
    header = _read_exactly(pipe, 8)
    return None if header is None else _read_exactly(pipe, int.from_bytes(header, "little"))


def _read_exactly(pipe: io.FileIO, size: int) -> bytes | None:
    data = bytearray()
    while len(data) < size:
        if not (chunk := pipe.read(min(size - len(data), 1 << 16))):
            return None
        data += chunk
    return bytes(data)
