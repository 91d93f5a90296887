"""On a GPU, the host queues kernels before it knows whether an earlier one has found a bad index."""

from mlir import ir
from mlir.dialects import llvm

from tilewright.dialects import pointers
from tilewright.dialects.module import Module
from tilewright.dialects.walk import create, nested, operations
from tilewright.passes.registry import register
from tilewright.runtime import abi


@register("stop-after-failure")
def stop_after_failure(module: Module) -> None:
    """Make a GPU kernel's entries return at once if the call has failed, and leave its inputs unwritten."""
    for function in nested(module.mlir.operation, "llvm.func"):
        if "nvvm.kernel" not in function.attributes:
            continue
        entry = function.regions[0].blocks[0]
        state, work = list(entry.arguments)[-1], entry.create_after()
        for op in operations(entry):
            # Memory only becomes registers if it is allocated in the first block.
            if op.name not in ("llvm.alloca", "llvm.mlir.constant"):
                work.append(op)
        with function.location:
            with ir.InsertionPoint(leave := work.create_after()):
                create("llvm.return", None)
            with ir.InsertionPoint(entry):
                word = pointers.word()
                place = llvm.getelementptr(state.type, state, [], [abi.FAILURE], word, None)
                failed = llvm.icmp(
                    llvm.ICmpPredicate.ne, llvm.load(word, place), create("llvm.mlir.zero", word)
                )
                llvm.cond_br(failed, [], [], leave, work)
