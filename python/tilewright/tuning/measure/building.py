"""Builds one candidate. This runs in a worker process."""

from tilewright.backend import cache
from tilewright.backend.kernels import kernel_job, kernel_symbol
from tilewright.backend.llvm import Unit
from tilewright.backend.units import compile_unit
from tilewright.database.apply import scheduled
from tilewright.dialects.context import mlir_context
from tilewright.dialects.module import main_function
from tilewright.schedule.intrinsics import registered
from tilewright.tuning.measure.protocols import BuilderInput, BuilderResult


def build_candidate(request: BuilderInput) -> BuilderResult:
    with mlir_context(), registered(request.intrinsics):
        module = scheduled(request.kernel, request.trace)
        symbol = kernel_symbol(main_function(module))
        job = kernel_job("the candidate", main_function(module), symbol, request.target)
    if (stored := cache.load(job.key)) is not None:
        unit = Unit.from_bytes(stored)
    else:
        unit = compile_unit(job)
        if request.trace is None:  # Most other candidates are never seen again.
            cache.store(job.key, unit.to_bytes())
    code = unit.llvm_ir.encode() if request.target.is_emulated else unit.object_code
    return BuilderResult(code, symbol, launch_plan=unit.launch_plan)
