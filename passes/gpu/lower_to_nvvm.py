"""Takes the gpu.module down to the llvm and nvvm dialects, by upstream's conversions."""

from mlir import ir

from tilewright.dialects.functions import callee_name
from tilewright.dialects.module import Module
from tilewright.dialects.walk import body, create, nested, operations, replace
from tilewright.passes.manager import run_upstream
from tilewright.passes.registry import register

# Upstream calls libdevice for all of math. Each of these is one instruction, and needs no library.
_INSTRUCTIONS = {
    f"__nv_{name}{suffix}": f"llvm.intr.{'roundeven' if name == 'rint' else name}"
    for name in ("fabs", "sqrt", "floor", "ceil", "rint", "fma")
    for suffix in ("", "f")
}
_STEPS = "cse,arith-expand,convert-scf-to-cf,convert-vector-to-llvm,convert-gpu-to-nvvm,convert-ub-to-llvm"


@register("lower-to-nvvm")
def lower_to_nvvm(module: Module) -> None:
    """Convert a gpu.module to NVVM, and make its contents the module's."""
    root = module.mlir.operation
    for op in nested(root, "math.absi"):
        with ir.InsertionPoint(op), op.location:
            wraps = {"is_int_min_poison": ir.BoolAttr.get(False)}
            replace(op, create("llvm.intr.abs", op.result.type, op.operands, **wraps))
    run_upstream(root, f"gpu.module({_STEPS})", "reconcile-unrealized-casts")
    for call in nested(root, "llvm.call"):
        if name := _INSTRUCTIONS.get(callee_name(call)):
            with ir.InsertionPoint(call), call.location:
                replace(call, create(name, call.result.type, call.operands))
    for device in nested(root, "gpu.module"):
        for op in operations(body(device)):
            op.move_before(device)
        device.erase()
