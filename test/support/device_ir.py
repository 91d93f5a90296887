"""Small GPU kernels written in LLVM IR, and running them in the emulator."""

import re

import llvmlite.binding as llvm
import numpy as np

from tilewright.runtime.emulator import Buffer, Emulator

BARRIER = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"
SYNC_WARP = "call void @llvm.nvvm.bar.warp.sync(i32 -1)"


def kernel(body, top=""):
    """An entry "k" of %x and %y, in which %t is the thread and %b the block, as LLVM prints it.

    `x[i]`, `y[i]` and `s[i]` stand for pointers to the 32-bit words of %x, %y and shared memory.
    """
    lines = []
    for line in body.splitlines():
        while found := re.search(r"\b([xys])\[(.+?)\]", line):
            type_, base = ("ptr addrspace(3)", "@s") if found[1] == "s" else ("ptr", f"%{found[1]}")
            name = f"%pointer{len(lines)}"
            lines.append(f"{name} = getelementptr i32, {type_} {base}, i32 {found[2]}")
            line = line.replace(found[0], f"{type_} {name}", 1)
        lines.append(line)
    code = "\n".join(lines)
    text = f"""
        target triple = "nvptx64-nvidia-cuda"
        @s = external addrspace(3) global [0 x i8], align 16
        {top}
        define ptx_kernel void @k(ptr %x, ptr %y) {{
        entry:
          %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
          %b = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
          {code}
          ret void
        }}"""
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        return str(module)


def buffer(array, name, access):
    return Buffer(array.ctypes.data, array.nbytes, name, access)


def run(llvm_ir, x=None, y=None, grid=(1,), block=(64,), shared_bytes=256, emulator=None):
    """Return y. Both are 64 words unless they are given."""
    x = np.arange(64, dtype=np.int32) if x is None else x
    y = np.zeros(64, np.int32) if y is None else y
    emulator = emulator or Emulator()
    parameters = [buffer(x, "x", "read"), buffer(y, "y", "write")]
    emulator.launch(emulator.load(llvm_ir), "k", grid, block, shared_bytes, parameters)
    return y
