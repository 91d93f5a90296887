"""Compiles pieces of IR to object code: from the cache, or side by side in worker processes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import llvmlite.binding
from mlir import ir
from mlir.dialects.llvm import translate_module_to_llvmir

from tilewright.backend import cache
from tilewright.backend.device_code import compile_device
from tilewright.backend.llvm import Unit, compile_llvm
from tilewright.backend.workers import JobFailed, run_jobs
from tilewright.dialects.context import mlir_context
from tilewright.dialects.module import Module
from tilewright.dialects.walk import nested
from tilewright.errors import Error, ScheduleError
from tilewright.launch_plan import PLAN
from tilewright.passes.manager import run_in_place
from tilewright.targets import Target

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Job:
    """`label` is only for errors. The rest decides the code, and so is the key in the cache."""

    label: str
    text: str
    pipeline: tuple[str, ...]
    speed_level: int
    target: Target

    @property
    def key(self) -> str:
        return cache.cache_key(self.text, *self.pipeline, str(self.speed_level), repr(self.target))


@dataclass
class _Tally:
    report: Progress | None
    done: int = 0
    total: int = 0

    def add(self, done: int, total: int) -> None:
        self.done, self.total = self.done + done, self.total + total
        if self.report is not None and self.total:
            self.report(self.done, self.total)


_tally: ContextVar[_Tally | None] = ContextVar("tally", default=None)


@contextmanager
def reporting(progress: Progress | None) -> Iterator[None]:
    """Count the units compiled inside, constant folding's too, to `progress(done, total)`."""
    token = _tally.set(_Tally(progress))
    try:
        yield
    finally:
        _tally.reset(token)


def compile_units(jobs: Sequence[Job]) -> list[Unit]:
    units = {job: Unit.from_bytes(data) for job in jobs if (data := cache.load(job.key)) is not None}
    # The longest first, so that no worker is left with a long one at the end.
    missing = sorted((job for job in jobs if job not in units), key=lambda job: -len(job.text))
    tally = _tally.get() or _Tally(None)
    tally.add(0, len(missing))

    def keep(index: int, unit: Unit) -> None:
        units[missing[index]] = unit
        cache.store(missing[index].key, unit.to_bytes())
        tally.add(1, 0)

    try:
        run_jobs(compile_unit, missing, keep)
    except JobFailed as failure:
        raise Error(
            f"{missing[failure.index].label}: the compiler failed, which is a bug in it: {failure}"
        ) from None
    return [units[job] for job in jobs]


def compile_unit(job: Job) -> Unit:
    # Past 100 uses, LLVM takes a kernel's own buffer to alias its inputs, and stores its sums at every step.
    llvmlite.binding.set_option("tilewright", "-capture-tracking-max-uses-to-explore=4000")
    with mlir_context():
        module = Module(ir.Module.parse(job.text))
        try:
            run_in_place(module, job.pipeline, job.target)
            _expect_llvm_dialect(module)
        except Error as error:
            kind = ScheduleError if isinstance(error, ScheduleError) else Error
            raise kind(f"{job.label}: {getattr(error, 'reason', error)}") from None
        llvm_ir, attributes = (
            translate_module_to_llvmir(module.mlir.operation),
            module.mlir.operation.attributes,
        )
        if job.target.gpu is None or PLAN not in attributes:
            return compile_llvm(llvm_ir, job.target, job.speed_level)
        plan = attributes[PLAN].value
    try:
        ptx, optimised = compile_device(llvm_ir, job.target.gpu, job.target.is_emulated)
    except Error as error:
        raise Error(f"{job.label}: {error}") from None
    return Unit(ptx.encode(), optimised, plan)


def _expect_llvm_dialect(module: Module) -> None:
    """Translating anything else is a segfault."""
    for op in nested(module.mlir.operation)[1:]:
        if not op.name.startswith(("llvm.", "nvvm.")):
            raise Error(f"{op.name} could not be lowered to LLVM")
