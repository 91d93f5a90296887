"""Loads the process's one thread pool, which is written in thread_pool.ll.

Compiled code calls `void tw_parallel_for(i64 threads, ptr task, ptr closure, i64 count)`. That calls
`void task(ptr closure, i64 begin, i64 end, i64 thread)` on ranges that cover [0, count) exactly once.
`thread` is below `threads`, and no two tasks of one call that run at the same time have the same one.
"""

import ctypes
import numbers
import os
import string
import sys
import time
from importlib import resources

from tilewright.errors import Error
from tilewright.runtime.cpus import available_cpus
from tilewright.runtime.processor import this_architecture
from tilewright.runtime.resident import load_resident

MAX_THREADS = 256

_LINUX_MONOTONIC_CLOCK = 1
_STACK_BYTES = 8 << 20  # As much as a main thread, so that a kernel that runs there runs on a worker.
_SPIN_NANOSECONDS = 150_000  # Bridges the gap between two kernels, and between two calls from Python.

_loaded: dict[str, int] = {}


def check_threads(threads: object) -> None:
    if threads is not None and not (
        isinstance(threads, numbers.Integral) and 1 <= int(threads) <= MAX_THREADS
    ):
        raise Error(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")


def checked_threads(threads: int | None) -> int:
    """With None, the CPUs that this process may use."""
    check_threads(threads)
    return int(threads or min(available_cpus(), MAX_THREADS))


def parallel_for_address() -> int:
    """Return the address of `tw_parallel_for`. It is valid until the process ends."""
    # Threads that race here each load a pool, and all but one of those are never used.
    return _loaded.get("pool") or _loaded.setdefault("pool", _load())


def source(triple: str) -> str:
    """Return the pool's LLVM IR for a machine with this operating system."""
    # Arm's `yield` hint does nothing on most cores, while `isb` stalls about as long as x86's `pause`.
    pause = "@llvm.x86.sse2.pause()" if triple.startswith("x86_64") else "@llvm.aarch64.isb(i32 15)"
    template = resources.files("tilewright.runtime").joinpath("thread_pool.ll").read_text("utf-8")
    return string.Template(template).substitute(
        max_threads=MAX_THREADS,
        stack_bytes=_STACK_BYTES,
        spin_nanoseconds=_SPIN_NANOSECONDS,
        monotonic_clock=_LINUX_MONOTONIC_CLOCK if "linux" in triple else time.CLOCK_MONOTONIC,
        pause=f"call void {pause}",
    )


def _load() -> int:
    pool = load_resident(
        source(f"{this_architecture()}-{sys.platform}"), ["tw_parallel_for", "tw_reset_pool"]
    )
    os.register_at_fork(after_in_child=ctypes.CFUNCTYPE(None)(pool["tw_reset_pool"]))
    return pool["tw_parallel_for"]
