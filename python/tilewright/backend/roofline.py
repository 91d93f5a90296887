"""Measures the two ceilings of this machine: arithmetic and memory bandwidth.

Each is the best of several short runs, since anything else that the machine does can only slow one down.
"""

import ctypes
import functools
import time

from tilewright.backend.llvm import Unit, compile_llvm
from tilewright.errors import Error
from tilewright.runtime import jit
from tilewright.runtime.memory import allocate
from tilewright.targets import Target, parse_target

_RUNS = 7
# One piece of work for the pool is this many turns of the arithmetic loop, or this many bytes.
_TURNS, _PIECE_BYTES = 1 << 14, 1 << 20
_PIECES_A_THREAD = 64
# Well past the last level of cache.
_STREAMED_BYTES = 512 << 20
# Prefetchers differ in how many streams they need to keep the memory busy.
_STREAM_COUNTS = (1, 4, 8)
_LINE_BYTES = 64

_ENTRY = """
declare void @tw_parallel_for(i64, ptr, ptr, i64)
define void @measure(i64 %threads, ptr %memory, i64 %pieces) {
  call void @tw_parallel_for(i64 %threads, ptr @task, ptr %memory, i64 %pieces)
  ret void
}
"""
_ENTRY_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)


def peak_flops(target: str | Target = "cpu", threads: int = 1) -> float:
    """Floating-point operations a second in float32, with a multiply-add as two."""
    machine, pieces = _runnable(target), _PIECES_A_THREAD * threads
    sums, memory = machine.vector_registers - 4, allocate((machine.vector_bytes // 4,), "float32")
    memory[:] = 0.5
    seconds = min(_times(_arithmetic(machine, sums), threads, memory.ctypes.data, pieces))
    return 2 * memory.size * sums * _TURNS * pieces / seconds


def memory_bandwidth(target: str | Target = "cpu", threads: int = 1) -> float:
    """Bytes a second that can be read from main memory."""
    return max(map(max, read_speeds(target, threads)))


def read_speeds(target: str | Target, threads: int) -> list[list[float]]:
    """For each way of reading main memory, the bytes a second of its runs."""
    machine, memory = _runnable(target), allocate((_STREAMED_BYTES,), "uint8")
    memory[:] = 1  # Pages that were never written are all the same page.
    work = threads, memory.ctypes.data, _STREAMED_BYTES // _PIECE_BYTES
    return [
        [_STREAMED_BYTES / seconds for seconds in _times(_reading(machine, streams), *work)]
        for streams in _STREAM_COUNTS
    ]


def _runnable(target: str | Target) -> Target:
    machine = parse_target(target)
    if missing := machine.missing_features():
        raise Error(f"can't measure {machine.name} here: this machine lacks {', '.join(missing)}")
    return machine


def _times(unit: Unit, threads: int, memory: int, pieces: int) -> list[float]:
    code = jit.link([unit.object_code], "measure")
    measure, times = _ENTRY_TYPE(code.address), []
    for _ in range(_RUNS):
        start = time.perf_counter()
        measure(threads, memory, pieces)
        times.append(time.perf_counter() - start)
    return times


@functools.cache
def _arithmetic(target: Target, sums: int) -> Unit:
    """Independent chains of multiply-adds that stay in registers."""
    vector = f"<{target.vector_bytes // 4} x float>"
    steps = [
        f"%next{k} = call {vector} @llvm.fmuladd({vector} %sum{k}, {vector} %half, {vector} %half)"
        for k in range(sums)
    ]
    return _loop(target, vector, sums, _TURNS, steps)


@functools.cache
def _reading(target: Target, streams: int) -> Unit:
    """Each turn reads a cache line from each of several streams within a piece."""
    vector, turns = f"<{_LINE_BYTES // 4} x i32>", _PIECE_BYTES // streams // _LINE_BYTES
    steps = [
        f"%piece = udiv i64 %turn, {turns}",
        f"%skipped = mul i64 %piece, {turns * (streams - 1)}",
        "%line = add i64 %turn, %skipped",
        f"%first = getelementptr {vector}, ptr %memory, i64 %line",
        f"%total0 = or {vector} %sum0, zeroinitializer",
    ]
    for k in range(streams):
        steps += [
            f"%place{k} = getelementptr {vector}, ptr %first, i64 {k * turns}",
            f"%read{k} = load {vector}, ptr %place{k}",
            f"%total{k + 1} = xor {vector} %total{k}, %read{k}",
        ]
    return _loop(target, vector, 1, turns, [*steps, f"%next0 = or {vector} %total{streams}, zeroinitializer"])


def _loop(target: Target, vector: str, sums: int, turns: int, steps: list[str]) -> Unit:
    """Runs `steps` for each `%turn`. Volatile accesses keep LLVM from merging or dropping the sums."""
    lines = [
        "define internal void @task(ptr %memory, i64 %begin, i64 %end, i64 %thread) {",
        "entry:",
        f"%sink = alloca {vector}",
        f"%half = load {vector}, ptr %memory",
        *(f"%start{k} = load volatile {vector}, ptr %memory" for k in range(sums)),
        f"%from = mul i64 %begin, {turns}",
        f"%to = mul i64 %end, {turns}",
        "br label %loop",
        "loop:",
        "%turn = phi i64 [ %from, %entry ], [ %following, %loop ]",
        *(f"%sum{k} = phi {vector} [ %start{k}, %entry ], [ %next{k}, %loop ]" for k in range(sums)),
        *steps,
        "%following = add i64 %turn, 1",
        "%more = icmp ult i64 %following, %to",
        "br i1 %more, label %loop, label %done",
        "done:",
        *(f"store volatile {vector} %next{k}, ptr %sink" for k in range(sums)),
        "ret void",
        "}",
    ]
    return compile_llvm(_ENTRY + "\n".join(lines), target)
