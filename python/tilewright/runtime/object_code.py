"""From LLVM IR to an object file, for any target."""

import functools

import llvmlite.binding as llvm

from tilewright.errors import Error
from tilewright.targets import Target


def compile_object(text: str, target: Target, speed_level: int) -> tuple[bytes, str]:
    """Optimise LLVM IR at `speed_level` (0 to 3). Return position-independent code, and the IR it is of."""
    machine = _machine(target, speed_level)
    with llvm.create_context() as context, parse(text, machine, context) as module:
        optimise(module, machine, speed_level)
        optimised = str(module)  # Now, because making code rewrites the module.
        return machine.emit_object(module), optimised


def object_of(llvm_ir: str, target: Target, speed_level: int) -> bytes:
    """Return position-independent code for IR that is already optimised."""
    machine = _machine(target, speed_level)
    with llvm.create_context() as context, parse(llvm_ir, machine, context) as module:
        return bytes(machine.emit_object(module))


def assembly(llvm_ir: str, target: Target) -> str:
    """Return the assembly for IR that is already optimised."""
    machine = _machine(target, 2)
    with llvm.create_context() as context, parse(llvm_ir, machine, context) as module:
        return str(machine.emit_assembly(module))


def optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine, speed_level: int) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=speed_level)
    # The schedule has decided these. LLVM still unrolls the loops that metadata asks it to.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    with builder.getModulePassManager() as passes:
        passes.run(module, builder)


def parse(text: str, machine: llvm.TargetMachine, context: llvm.ContextRef) -> llvm.ModuleRef:
    try:
        module = llvm.parse_assembly(text, context)
    except RuntimeError as error:
        raise Error(f"invalid LLVM IR: {error}") from None
    try:
        module.verify()
    except RuntimeError as error:
        module.close()  # Before its context goes.
        raise Error(f"invalid LLVM IR: {error}") from None
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return module


@functools.cache
def _machine(target: Target, speed_level: int) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=speed_level, reloc="pic", codemodel="small"
    )
