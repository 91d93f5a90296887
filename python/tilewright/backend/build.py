"""From a graph of kernel launches to an executable."""

from collections.abc import Collection
from functools import partial

from mlir import ir

from tilewright.backend.gpu_build import GpuBuild
from tilewright.backend.kernels import kernel_job, kernel_symbol, plain_job
from tilewright.backend.llvm import Unit, assembly
from tilewright.backend.tracing import current_tracer, mark_unit
from tilewright.backend.units import Job, compile_units
from tilewright.dialects.attributes import DIM, STRINGS
from tilewright.dialects.diagnostics import describe, error_at, errors_at
from tilewright.dialects.functions import callee_name, input_names, result_names
from tilewright.dialects.graph import checks, constants
from tilewright.dialects.graph.in_place import written_inputs
from tilewright.dialects.module import Module, main_function
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import data_types, returned_types, signature_of
from tilewright.dialects.walk import defining_op
from tilewright.errors import Error
from tilewright.passes import pipelines
from tilewright.passes.lowering.aliases import main_symbols
from tilewright.passes.lowering.emit_host import FAILURES
from tilewright.passes.lowering.host.function import has_work
from tilewright.passes.lowering.plan_memory import ARENA
from tilewright.passes.lowering.program import checked_by_caller, launched_kernels, launches, table_entries
from tilewright.passes.manager import run_in_place
from tilewright.runtime import abi
from tilewright.runtime.executable import Executable
from tilewright.runtime.externs import ExternCall
from tilewright.runtime.gpu import cublas
from tilewright.runtime.gpu.executable import GpuExecutable
from tilewright.runtime.image import Image
from tilewright.runtime.jit import link
from tilewright.runtime.memory import Array
from tilewright.runtime.processor import Processor
from tilewright.runtime.signature import Signature, SizeCheck
from tilewright.targets import Target


def build(module: Module, target: Target, threads: int | None, plain: Collection[str] = ()) -> Executable:
    """The module has been through `LOWER_GRAPH`, and is used up. The `plain` kernels get no schedule."""
    main = main_function(module)
    signature, defined = _signature(main), data_types(module.mlir.operation)
    table = [_table_entry(op, module, target) for op in table_entries(module)]
    units = []
    if (tracer := current_tracer()) is not None:
        tracer.instrument(module)
        if target.gpu is None:
            units.append(mark_unit(target))
            table.append(tracer.log)
    jobs, names = _kernel_jobs(module, target, plain)
    gpu = None if target.gpu is None else GpuBuild(module, names, target)
    if gpu is not None:
        jobs = {symbol: gpu.guarded(symbol, job) for symbol, job in jobs.items()}
    run_in_place(module, ["emit-host"], target)
    attributes = module.mlir.operation.attributes
    failures = [STRINGS.decode(entry) for entry in attributes[FAILURES]]
    del attributes[FAILURES]  # They name files and lines, which don't change the code.
    host = str(module)
    units += compile_units([*jobs.values(), Job("the host function", host, pipelines.TO_LLVM, 1, target)])
    is_plain = len(signature.direct_inputs) + len(signature.direct_outputs) == len(
        signature.inputs + signature.outputs
    )
    uses_heap = not is_plain or abi.NEW in host
    features = tuple(feature[1:] for feature in target.features.split(",") if feature.startswith("+"))
    processor = Processor(target.name, target.triple, target.cpu, features)
    device, device_units = None, list[Unit]()
    if gpu is not None:
        device, device_units, launchers = gpu.finish(dict(zip(jobs, units, strict=False)), host, is_plain)
        units = [launchers, units[-1]]
    objects = [unit.object_code for unit in units]
    image = Image(signature, processor, objects, table, failures, defined, uses_heap, device)
    kind = Executable if device is None else GpuExecutable
    return kind(image, threads, partial(_sources, device_units, units, target), link)


def _table_entry(op: ir.Operation, module: Module, target: Target) -> Array | ExternCall:
    if op.name in constants.NAMES:
        return constants.contents(op, module.weights)
    buffers, inputs = tuple(map(type_of, defining_op(op.operands[0]).operands)), op.attributes["inputs"].value
    call = ExternCall(op.attributes["name"].value, buffers[:inputs], buffers[inputs:])
    # cuBLAS need only be on the machine that has the GPU.
    if target.gpu is None or call.name not in cublas.FUNCTIONS:
        with errors_at(op.location):
            call.resolve()
    return call


def _signature(main: ir.Operation) -> Signature:
    needs = [(describe(op.location), checks.requirement_of(op)) for op in checked_by_caller(main)]
    signature = Signature(
        inputs=tuple(zip(input_names(main), signature_of(main).params, strict=True)),
        outputs=tuple(zip(result_names(main), returned_types(main), strict=True)),
        symbols=tuple(main_symbols(main)),
        size_checks=tuple(SizeCheck(place, need.left, need.relation, need.right) for place, need in needs),
        arena_bytes=DIM.decode(main.attributes[ARENA]),
        written=written_inputs(main),
    )
    if len(dict(signature.inputs)) != len(signature.inputs):
        raise error_at(main.location, "two inputs have the same name")
    return signature


def _kernel_jobs(
    module: Module, target: Target, plain: Collection[str]
) -> tuple[dict[str, Job], dict[str, str]]:
    """Rename each kernel after its content, so that equal ones share an object file in any model.

    Return the job and the first name of each symbol.
    """
    kernels, symbols = launched_kernels(module), {}
    jobs: dict[str, Job] = {}
    first_names: dict[str, str] = {}
    for launch in launches(module):
        name = callee_name(launch)
        if name not in symbols:
            symbols[name] = kernel_symbol(kernels[name])
            if first_names.setdefault(symbols[name], name) == name:
                kernels[name].attributes["sym_name"] = ir.StringAttr.get(symbols[name])
        if symbols[name] not in jobs and has_work(launch, len(returned_types(kernels[name]))):
            label = ": ".join(filter(None, [describe(launch.location), f"kernel {name}"]))
            job_for = plain_job if name in plain else kernel_job
            jobs[symbols[name]] = job_for(label, kernels[name], symbols[name], target)
        launch.attributes["callee"] = ir.FlatSymbolRefAttr.get(symbols[name])
    return jobs, first_names


def _sources(device_units: list[Unit], units: list[Unit], target: Target, kind: str) -> list[str]:
    if target.gpu is not None:
        if kind not in ("ptx", "llvm"):
            raise Error(f'a GPU executable has "ptx" and "llvm" sources, not "{kind}"')
        return [unit.llvm_ir if kind == "llvm" else unit.object_code.decode() for unit in device_units]
    if kind not in ("llvm", "asm"):
        raise Error(f'a CPU executable has "llvm" and "asm" sources, not "{kind}"')
    return [unit.llvm_ir if kind == "llvm" else assembly(unit.llvm_ir, target) for unit in units]
