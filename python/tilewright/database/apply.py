"""Schedules a module's kernels as a database says."""

import warnings
from dataclasses import replace
from typing import Any

from mlir import ir

from tilewright.backend.kernels import text_as
from tilewright.backend.tracing import count_before_scheduling
from tilewright.database.records import RecordStore, describe_machine, make_key, ruling
from tilewright.dialects.functions import make_private
from tilewright.dialects.loop.analysis import kernel_symbols
from tilewright.dialects.loop.ops import has_blocks
from tilewright.dialects.module import Module, functions, main_function
from tilewright.errors import Error
from tilewright.passes.lowering.program import launched_kernels
from tilewright.runtime.lookups import Lookups
from tilewright.schedule import Schedule, Trace
from tilewright.targets import Target


def unscheduled_kernels(module: Module) -> dict[str, ir.Operation]:
    return {name: kernel for name, kernel in launched_kernels(module).items() if has_blocks(kernel)}


def scheduled(kernel: str, trace: Any) -> Module:
    """A kernel's text after a trace in JSON form. With None, it is left for the default rules."""
    module = Module(ir.Module.parse(kernel))
    if trace is None:
        return module
    Trace.apply_json_to_schedule(trace, schedule := Schedule(module))
    return schedule.mod


def apply_database(module: Module, database: RecordStore, target: Target, threads: int) -> Lookups:
    """The module has been through `LOWER_GRAPH`."""
    hits, misses, has_records = [], [], False
    # The emulator is there to check what a real GPU would run.
    machines = [replace(target, name="cuda"), target] if target.is_emulated else [target]
    for name in list(unscheduled_kernels(module)):
        kernel = functions(module)[name]
        text = text_as(kernel, "main")
        keys = [make_key(text, kernel_symbols(kernel), each, threads) for each in machines]
        if (record := next(filter(None, (ruling(database.records(key)) for key in keys)), None)) is None:
            misses.append(name)
            continue
        has_records = True
        try:
            if record.trace is not None:
                count_before_scheduling(kernel)
                _replace(kernel, scheduled(text, record.trace))
            hits.append(name)
        except Error as error:
            misses.append(name)
            problem = (
                f"the tuning record for kernel {name} no longer applies, so it gets the default schedule"
            )
            warnings.warn(f"{problem}; tune it again ({error})", stacklevel=3)
    if misses and not has_records:
        wanted = describe_machine(target, threads)
        warnings.warn(f"the tuning database has none of this model's kernels for {wanted}", stacklevel=3)
    return Lookups(tuple(hits), tuple(misses))


def _replace(kernel: ir.Operation, alone: Module) -> None:
    new = main_function(alone).clone(ir.InsertionPoint(kernel))
    new.attributes["sym_name"] = kernel.attributes["sym_name"]
    make_private(new)
    kernel.erase()
