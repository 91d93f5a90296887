import ctypes
import functools
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tilewright.backend.llvm import assembly, compile_llvm
from tilewright.runtime import thread_pool
from tilewright.runtime.jit import link
from tilewright.runtime.thread_pool import MAX_THREADS
from tilewright.targets import host_target, parse_target

I64, POINTER = ctypes.c_int64, ctypes.c_void_p
Task = ctypes.CFUNCTYPE(None, POINTER, I64, I64, I64)
PATIENCE = 60  # Seconds until a hang fails its test.

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Call r uses 2 + r % (threads - 1) threads, so that late workers meet calls that don't want them. A task
# adds 1 to each of its hits with no atomics, and counts a fault if its thread number is too big or in use.
STRESS = """
declare void @tw_parallel_for(i64, ptr, ptr, i64)

define internal void @task(ptr %closure, i64 %begin, i64 %end, i64 %thread) {
entry:
  %fields = load { ptr, ptr, ptr, i64 }, ptr %closure
  %hits = extractvalue { ptr, ptr, ptr, i64 } %fields, 0
  %users = extractvalue { ptr, ptr, ptr, i64 } %fields, 1
  %faults = extractvalue { ptr, ptr, ptr, i64 } %fields, 2
  %team = extractvalue { ptr, ptr, ptr, i64 } %fields, 3
  %mine = getelementptr i64, ptr %users, i64 %thread
  %others = atomicrmw add ptr %mine, i64 1 monotonic
  %shared = icmp ne i64 %others, 0
  %uninvited = icmp uge i64 %thread, %team
  %wrong = or i1 %shared, %uninvited
  %fault = zext i1 %wrong to i64
  atomicrmw add ptr %faults, i64 %fault monotonic
  br label %loop
loop:
  %i = phi i64 [ %begin, %entry ], [ %next, %loop ]
  %hit = getelementptr i64, ptr %hits, i64 %i
  %old = load i64, ptr %hit
  %new = add i64 %old, 1
  store i64 %new, ptr %hit
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %end
  br i1 %more, label %loop, label %return
return:
  atomicrmw sub ptr %mine, i64 1 monotonic
  ret void
}

define void @main(ptr %closure, i64 %threads, i64 %count, i64 %rounds) {
entry:
  %team.at = getelementptr i64, ptr %closure, i64 3
  %sizes = sub i64 %threads, 1
  br label %loop
loop:
  %round = phi i64 [ 0, %entry ], [ %next, %loop ]
  %extra = urem i64 %round, %sizes
  %team = add i64 %extra, 2
  store i64 %team, ptr %team.at
  call void @tw_parallel_for(i64 %team, ptr @task, ptr %closure, i64 %count)
  %next = add i64 %round, 1
  %more = icmp slt i64 %next, %rounds
  br i1 %more, label %loop, label %return
return:
  ret void
}
"""


@functools.cache
def stress_library():
    return link([compile_llvm(STRESS, host_target()).object_code], "main")


def stress(threads, count, rounds):
    hits, users, faults = (np.zeros(size, np.int64) for size in (count + 1, MAX_THREADS, 1))
    closure = (POINTER * 4)(hits.ctypes.data, users.ctypes.data, faults.ctypes.data)
    ctypes.CFUNCTYPE(None, POINTER, I64, I64, I64)(stress_library().address)(closure, threads, count, rounds)
    assert hits.tolist() == [rounds] * count + [0]
    assert faults == 0


def parallel_for(threads, count, body=lambda begin, end, thread: None):
    """Run a Python task, and return the (begin, end, thread) of each chunk."""
    chunks = []

    def task(_, *chunk):
        body(*chunk)
        chunks.append(chunk)

    native = ctypes.CFUNCTYPE(None, I64, Task, POINTER, I64)(thread_pool.parallel_for_address())
    native(threads, Task(task), None, count)
    return chunks


def meet(threads):
    """Pass only if that many threads run at once."""
    barrier = threading.Barrier(threads, timeout=PATIENCE)
    chunks = parallel_for(threads, threads, lambda *_: barrier.wait())
    assert sorted(chunks) == [(thread, thread + 1, thread) for thread in range(threads)]


def run_alone(script):
    """Run a script that can use this file's functions, in a process with a pool of its own."""
    prelude = f"import runpy, time; globals().update(runpy.run_path({__file__!r}))\n"
    command = [sys.executable, "-W", "ignore", "-c", prelude + textwrap.dedent(script)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE, env=environment)
    assert (result.returncode, result.stderr) == (0, "")


def other_threads():
    return [task for task in Path("/proc/self/task").iterdir() if int(task.name) != os.getpid()]


@pytest.mark.parametrize("count", [1, 2, 3, 7, 64, 1001])
@pytest.mark.parametrize("threads", [2, 3, 16])
def test_every_index_runs_once(threads, count):
    stress(threads, count, rounds=5000)


def test_more_threads_than_the_pool_has():
    run_alone("stress(MAX_THREADS + 20, 1000, rounds=MAX_THREADS + 20)")


@pytest.mark.parametrize("count", [2**40 + 3, 2**48 - 1, 2**63 - 1])
def test_huge_counts(count):
    begins, ends, _ = zip(*sorted(parallel_for(3, count)), strict=True)
    assert (*begins, count) == (0, *ends)


@pytest.mark.parametrize(("threads", "count"), [(1, 9), (0, 9), (-3, 9), (8, 1)])
def test_small_calls_run_inline(threads, count):
    assert parallel_for(threads, count) == [(0, count, 0)]


@pytest.mark.parametrize("count", [0, -1])
def test_nothing_to_do(count):
    assert parallel_for(4, count) == []


def test_each_thread_starts_on_its_own_share():
    meet(4)


def test_a_slow_thread_is_robbed():
    finished, ran = threading.Event(), []

    def body(begin, end, thread):
        ran.extend(range(begin, end))
        if len(ran) == 100:
            finished.set()
        if thread == 1:
            finished.wait(PATIENCE)

    chunks = parallel_for(2, 100, body)
    assert sorted(ran) == list(range(100))
    assert sum(thread == 1 for _, _, thread in chunks) <= 1


def test_a_nested_call_runs_inline():
    inner = []
    parallel_for(2, 2, lambda *_: inner.append(parallel_for(2, 10)))
    assert inner == [[(0, 10, 0)]] * 2


def test_concurrent_callers():
    stress_library()
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda count: stress(4, count, rounds=10000), [5, 50, 200, 333]))


@linux_only
def test_workers_start_late_then_sleep_and_wake():
    run_alone("""
        parallel_for(1, 10)
        assert not other_threads()
        for _ in range(3):
            meet(3)
            assert len(other_threads()) == 2
            while any("(sleeping)" not in (task / "status").read_text() for task in other_threads()):
                time.sleep(0.01)
    """)


@linux_only
def test_a_refused_thread_leaves_a_smaller_team():
    run_alone("""
        import resource
        stress(2, 10, rounds=1)
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (30 << 20),) * 2)  # Room for a few stacks.
        stress(32, 100, rounds=500)
        assert 1 <= len(other_threads()) < 31
    """)


def test_fork_during_another_threads_call():
    run_alone("""
        started, release = threading.Event(), threading.Event()
        hold = lambda *_: (started.set(), release.wait())
        caller = threading.Thread(target=parallel_for, args=(3, 3, hold))
        caller.start()
        started.wait()
        if (child := os.fork()) == 0:
            meet(3)
            stress(4, 100, rounds=1000)
            os._exit(0)
        release.set()
        caller.join()
        meet(3)
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_fork_while_another_thread_links():
    run_alone("""
        code = compile_llvm(STRESS, host_target()).object_code
        link([code], "main")
        def keep_linking():
            while True:
                link([code], "main")
        threading.Thread(target=keep_linking, daemon=True).start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                link([code], "main")
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        os._exit(0)
    """)


def test_exit_during_a_call():
    run_alone("""
        stress(4, 100, rounds=10)
        threading.Thread(target=stress, args=(4, 100, 2**60), daemon=True).start()
        time.sleep(0.05)
    """)


@pytest.mark.parametrize(
    ("cpu", "instructions"),
    [
        ("x86-64", ["pause", "cmpxchg"]),
        ("neoverse-n1", ["isb", "ldaxr", "stlr"]),
        ("apple-m1", ["isb", "dmb"]),
    ],
)
def test_the_pool_compiles_for_each_architecture(cpu, instructions):
    target = parse_target(f"cpu:{cpu}")
    text = assembly(thread_pool.source(target.triple), target)
    assert all(instruction in text for instruction in instructions)
