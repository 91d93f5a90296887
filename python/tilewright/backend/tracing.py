"""Builds executables that time each of their launches, natively and inside a whole run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np
from mlir import ir

from tilewright import symbolic as sym
from tilewright.backend.cost import Cost, kernel_cost
from tilewright.backend.llvm import Unit, compile_llvm
from tilewright.dialects.attributes import DIMS
from tilewright.dialects.functions import callee_name, function_name
from tilewright.dialects.loop.analysis import kernel_symbols
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import defining_op
from tilewright.errors import Error
from tilewright.passes.lowering.host.function import MARK, TRACED
from tilewright.passes.lowering.program import host_ops, launched_kernels
from tilewright.runtime.gpu.timing import watching
from tilewright.runtime.memory import Array
from tilewright.targets import Target
from tilewright.tensor_type import TensorType

LAUNCH = np.dtype([(name, np.int64) for name in ("site", "flops", "bytes", "start", "end")])
MAX_LAUNCHES = 1 << 20

# The log is three words: how many marks there have been, how many fit, and their address.
_MARK_SOURCE = f"""
declare i32 @clock_gettime(i32, ptr)

define void @{MARK}(ptr %log, i64 %site, i64 %flops, i64 %bytes) {{
  %before = load {{ i64, i64, ptr }}, ptr %log
  %count = extractvalue {{ i64, i64, ptr }} %before, 0
  %room = extractvalue {{ i64, i64, ptr }} %before, 1
  %marks = extractvalue {{ i64, i64, ptr }} %before, 2
  %next = add i64 %count, 1
  store i64 %next, ptr %log
  %fits = icmp ult i64 %count, %room
  br i1 %fits, label %write, label %done
write:
  %site.at = getelementptr [5 x i64], ptr %marks, i64 %count
  %flops.at = getelementptr i64, ptr %site.at, i64 1
  %bytes.at = getelementptr i64, ptr %site.at, i64 2
  %time.at = getelementptr i64, ptr %site.at, i64 3
  store i64 %site, ptr %site.at
  store i64 %flops, ptr %flops.at
  store i64 %bytes, ptr %bytes.at
  call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC}, ptr %time.at)
  br label %done
done:
  ret void
}}
"""


@dataclass(frozen=True)
class Site:
    """A place that launches a kernel or calls an external function."""

    name: str
    nodes: tuple[str, ...]
    buffers: tuple[TensorType, ...]


@dataclass
class Tracer:
    """Belongs to the last executable that was built in its `tracing` block."""

    sites: list[Site] = field(default_factory=list)
    log: Array = field(default_factory=lambda: np.zeros(3, np.int64))
    # By name, those of kernels that have been scheduled since.
    costs: dict[str, Cost] = field(default_factory=dict)
    # Only the pages that are written take memory.
    _marks: Array = field(default_factory=lambda: np.empty((2 * MAX_LAUNCHES, 5), np.int64))

    def instrument(self, module: Module) -> None:
        """Have `emit-host` mark the start and the end of each launch."""
        kernels = launched_kernels(module)
        costs = {name: self.costs.get(name) or kernel_cost(kernel) for name, kernel in kernels.items()}
        self.sites = []
        for op in host_ops(module, "graph.launch", "graph.launch_extern"):
            buffers = tuple(map(type_of, defining_op(op.operands[0]).operands))
            if op.name == "graph.launch":
                cost = costs[name := callee_name(op)]
                symbols = map(sym.symbol, kernel_symbols(kernels[name]))
                sizes = dict(zip(symbols, DIMS.decode(op.attributes["sizes"]), strict=True))
            else:
                name, cost, sizes = op.attributes["name"].value, Cost(0, sum(b.nbytes for b in buffers)), {}
            counts = [sym.substitute(count, sizes) for count in (cost.flops, cost.bytes)]
            op.attributes[TRACED] = DIMS.encode([len(self.sites), *counts])
            self.sites.append(Site(name, tuple(dict.fromkeys(_nodes(op.location))), buffers))

    def record(self, call: Callable[[], object]) -> Array:
        """A `LAUNCH`, with times in nanoseconds, for each one that the call makes."""
        marks = self._marks
        self.log[:] = 0, len(marks), marks.ctypes.data
        try:
            with watching() as watch:
                call()
            count = int(self.log[0])
        finally:
            self.log[:] = 0
        if watch.marks:  # They are a GPU's, whose clock only runs during launches.
            rows = np.array([(*numbers, round(seconds * 1e9)) for *numbers, seconds in watch.marks], np.int64)
            return np.column_stack([rows[::2], rows[1::2, 3]]).view(LAUNCH).ravel()
        if count > len(marks):
            limit = f"a profile holds {MAX_LAUNCHES:,}"
            raise Error(f"a call makes {count // 2:,} launches, and {limit}; use smaller inputs")
        times = marks[:count, 3] * 10**9 + marks[:count, 4]
        return np.column_stack([marks[:count:2, :3], times[::2], times[1::2]]).view(LAUNCH).ravel()


def mark_unit(target: Target) -> Unit:
    """What the marks call on a CPU."""
    return compile_llvm(_MARK_SOURCE, target)


_tracer: ContextVar[Tracer | None] = ContextVar("tracer", default=None)


@contextmanager
def tracing() -> Iterator[Tracer]:
    token = _tracer.set(tracer := Tracer())
    try:
        yield tracer
    finally:
        _tracer.reset(token)


def current_tracer() -> Tracer | None:
    return _tracer.get()


def count_before_scheduling(kernel: ir.Operation) -> None:
    """A schedule hides how much arithmetic a kernel does, so a profile has to count it first."""
    if (tracer := current_tracer()) is not None:
        tracer.costs[function_name(kernel)] = kernel_cost(kernel)


def _nodes(location: ir.Location) -> list[str]:
    if location.is_a_fused():
        return [node for part in location.locations for node in _nodes(part)]
    if location.is_a_name():
        return [location.name_str]
    return [f"{location.filename}:{location.start_line}"] if location.is_a_file() else []
