"""Builds the emulator's own native code, and links a kernel to it."""

import ctypes
import functools
import string
from importlib import resources

import llvmlite.binding as llvm

from tilewright.runtime.emulator import layout
from tilewright.runtime.emulator.layout import Access, Fault, Launch
from tilewright.runtime.jit import link
from tilewright.runtime.object_code import compile_object, object_of
from tilewright.runtime.processor import this_architecture
from tilewright.runtime.services import Library
from tilewright.targets import host_target

# What instrumented code may use. Nothing is hidden, since the JIT may put the two objects gigabytes apart.
DECLARATIONS = """
@tw_launch = external global i64
declare ptr @tw_read(ptr, i64, i64)
declare ptr @tw_write(ptr, i64, i64)
declare ptr @tw_atomic(ptr, i64, i64)
declare void @tw_place(i64, ptr)
declare void @tw_assume(i1)
declare void @tw_barrier()
declare void @tw_sync_warp(i32)
declare { i32, i1 } @tw_shuffle(i32, i32, i32, i32, i32)
declare ptr @tw_load_matrices(ptr, i32)
declare i32 @tw_fragment(ptr, i32, i1)
declare void @tw_put_fragment(i32, i32, <2 x float>)
declare ptr @tw_exchange_fragments()
declare float @tw_multiply(ptr, i32, i32, float)
declare void @tw_copy_async(ptr, ptr, i64, i64)
declare void @tw_commit_copies()
declare void @tw_wait_for_copies(i64)
"""

_X86_SAVED = ("rbp", "rbx", "r12", "r13", "r14", "r15")
_ARM_SAVED = (
    *(f"x{n}, x{n + 1}" for n in range(19, 31, 2)),
    *(f"d{n}, d{n + 1}" for n in range(8, 16, 2)),
)
# `switch(save, to)`: its instructions, the size of a new fiber's frame, and where in that it returns to.
_SWITCHES = {
    "x86_64": (
        [
            *(f"pushq %{register}" for register in _X86_SAVED),
            *("movq %rsp, (%rdi)", "movq %rsi, %rsp"),
            *(f"popq %{register}" for register in reversed(_X86_SAVED)),
            *("popq %rax", "jmpq *%rax"),  # A `ret` to another fiber's caller would always be mispredicted.
        ],
        64,
        48,
    ),
    "aarch64": (
        [
            "sub sp, sp, #160",
            *(f"stp {pair}, [sp, #{16 * i}]" for i, pair in enumerate(_ARM_SAVED)),
            *("mov x2, sp", "str x2, [x0]", "mov sp, x1"),
            *(f"ldp {pair}, [sp, #{16 * i}]" for i, pair in enumerate(_ARM_SAVED)),
            *("add sp, sp, #160", "ret"),
        ],
        160,
        88,
    ),
}


def word(name: str) -> str:
    """The address of a field of the running `Launch`, as an LLVM constant."""
    return f"getelementptr (i8, ptr @tw_launch, i64 {getattr(Launch, name).offset})"


def source(architecture: str) -> str:
    switch, frame_bytes, return_offset = _SWITCHES[architecture]
    folder = resources.files("tilewright.runtime.emulator")
    parts = (folder.joinpath(f"{name}.ll") for name in ("fibers", "memory", "warp", "rounding"))
    return string.Template("\n".join(part.read_text("utf-8") for part in parts)).substitute(
        {field[0]: word(field[0]) for field in Launch._fields_}
        | {member.name: member.value for member in (*Access, *Fault)},
        switch_stacks="\\0A".join(switch),
        frame_bytes=frame_bytes,
        return_offset=return_offset,
        launch_words=len(Launch._fields_),
        launch_bytes=ctypes.sizeof(Launch),
        thread_bytes=layout.THREAD_BYTES,
        max_copies=layout.MAX_COPIES,
        region_bits=layout.REGION_BITS,
        tick=1 << layout.THREAD_BITS,
        block_shift=layout.THREAD_BITS + layout.TIME_BITS,
        all_but_time=~((1 << layout.TIME_BITS) - 1 << layout.THREAD_BITS),
        in_flight=-1 << 63,
    )


def link_kernel(instrumented: str) -> Library:
    """The library's function is `void tw_emulate(Launch *)`."""
    # Not optimised again: that could take away the very faults that are looked for.
    return link([object_of(instrumented, host_target(), 1), _own_code()], "tw_emulate")


@functools.cache
def _own_code() -> bytes:
    llvm.initialize_native_target()
    llvm.initialize_native_asmparser()
    return compile_object(source(this_architecture()), host_target(), 2)[0]
