"""Takes the gpu.module down to the llvm and nvvm dialects, by upstream's conversions."""

from mlir import ir

from tilewright.dialects.module import Module
from tilewright.dialects.walk import body, create, nested, operations, replace
from tilewright.passes.manager import run_upstream
from tilewright.passes.registry import register

# Each is one instruction. Upstream would call libdevice for them, as it has to for the rest.
_INSTRUCTIONS = {
    "math.absf": "fabs",
    **{f"math.{name}": name for name in ("sqrt", "floor", "ceil", "roundeven", "fma")},
}


@register("lower-to-nvvm")
def lower_to_nvvm(module: Module) -> None:
    """Convert a gpu.module to NVVM, and make its contents the module's."""
    root = module.mlir.operation
    for op in nested(root, *_INSTRUCTIONS, "math.absi"):
        with ir.InsertionPoint(op), op.location:
            if op.name == "math.absi":
                wraps = {"is_int_min_poison": ir.BoolAttr.get(False)}
                replace(op, create("llvm.intr.abs", op.result.type, op.operands, **wraps))
            else:
                replace(op, create(f"llvm.intr.{_INSTRUCTIONS[op.name]}", op.result.type, op.operands))
    steps = "cse,arith-expand,convert-scf-to-cf,convert-vector-to-llvm,convert-gpu-to-nvvm,convert-ub-to-llvm"
    run_upstream(root, f"gpu.module({steps})", "reconcile-unrealized-casts")
    for device in nested(root, "gpu.module"):
        for op in operations(body(device)):
            op.move_before(device)
        device.erase()
