"""From a graph that needs no more optimising to an executable."""

import hashlib
from functools import partial

from mlir import ir

from tilewright import symbolic as sym
from tilewright.backend.llvm import Unit, assembly
from tilewright.backend.units import Job, compile_units
from tilewright.dialects.attributes import DIMS
from tilewright.dialects.diagnostics import describe, error_at
from tilewright.dialects.functions import callee_name, input_names, input_types, result_names, result_types
from tilewright.dialects.graph import checks, constants
from tilewright.dialects.module import Module, main_function
from tilewright.dialects.walk import nested
from tilewright.errors import Error
from tilewright.passes import pipelines
from tilewright.passes.lowering.emit_host import called_kernels, has_work, input_symbols
from tilewright.passes.lowering.plan_memory import SLOTS
from tilewright.passes.manager import run_in_place
from tilewright.runtime import abi
from tilewright.runtime.executable import Executable
from tilewright.runtime.signature import Signature, SizeCheck, plain_symbol
from tilewright.targets import Target


def build(module: Module, target: Target, threads: int | None) -> Executable:
    """The module is used up."""
    run_in_place(module, pipelines.LOWER_GRAPH, target)
    main = main_function(module)
    signature = _signature(main)
    data = [constants.contents(op, module.weights) for op in nested(main, *constants.NAMES)]
    jobs = _kernel_jobs(module, target)
    run_in_place(module, ["emit-host"], target)
    jobs.append(Job("the host function", str(module), pipelines.TO_LLVM, 1, target))
    units = compile_units(jobs)
    objects = [unit.object_code for unit in units]
    return Executable(signature, objects, data, target, threads, partial(_sources, units, target))


def _signature(main: ir.Operation) -> Signature:
    size_checks = []
    for op in nested(main, "graph.require"):
        requirement = checks.requirement_of(op)
        size_checks.append(
            SizeCheck(describe(op.location), requirement.left, requirement.relation, requirement.right)
        )
    signature = Signature(
        inputs=tuple(zip(input_names(main), input_types(main), strict=True)),
        outputs=tuple(zip(result_names(main), result_types(main), strict=True)),
        symbols=tuple(input_symbols(main)),
        size_checks=tuple(size_checks),
        index_check_places=tuple(describe(op.location) for op in nested(main, "graph.check_indices")),
        arena_bytes=sum(abi.aligned(DIMS.decode(main.attributes[SLOTS]))),
    )
    if len(dict(signature.inputs)) != len(signature.inputs):
        raise error_at(main.location, "two inputs have the same name")
    sizes = [size for _, tensor in (*signature.inputs, *signature.outputs) for size in tensor.shape]
    sizes += [signature.arena_bytes, *(side for check in size_checks for side in (check.left, check.right))]
    given = {plain_symbol(size) for _, tensor in signature.inputs for size in tensor.shape}
    for name in sorted(sym.symbol_names(*sizes) - given):
        raise error_at(main.location, f"the size {name} can't be known: no input has it as a dimension")
    return signature


def _kernel_jobs(module: Module, target: Target) -> list[Job]:
    """Rename each kernel after its content, so that equal ones share an object file in any model."""
    kernels, symbols = called_kernels(module), {}
    jobs: dict[str, Job] = {}
    for call in filter(has_work, nested(main_function(module), "func.call")):
        name = callee_name(call)
        if name not in symbols:
            kernel = kernels[name]
            symbols[name] = "kernel_" + hashlib.sha256(_text_as(kernel, "kernel").encode()).hexdigest()[:16]
            if symbols[name] not in jobs:
                label = ": ".join(filter(None, [describe(call.location), f"kernel {name}"]))
                jobs[symbols[name]] = Job(
                    label, _text_as(kernel, symbols[name]), pipelines.LOWER_KERNEL, 2, target
                )
                kernel.attributes["sym_name"] = ir.StringAttr.get(symbols[name])
        call.attributes["callee"] = ir.FlatSymbolRefAttr.get(symbols[name])
    return list(jobs.values())


def _text_as(kernel: ir.Operation, name: str) -> str:
    alone = ir.Module.create()
    copy = kernel.clone(ir.InsertionPoint(alone.body))
    copy.attributes["sym_name"] = ir.StringAttr.get(name)
    if "sym_visibility" in copy.attributes:
        del copy.attributes["sym_visibility"]
    return str(alone)


def _sources(units: list[Unit], target: Target, kind: str) -> list[str]:
    if kind not in ("llvm", "asm"):
        raise Error(f'a CPU executable has "llvm" and "asm" sources, not "{kind}"')
    return [unit.llvm_ir if kind == "llvm" else assembly(unit.llvm_ir, target) for unit in units]
