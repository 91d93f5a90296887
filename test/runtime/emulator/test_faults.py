"""Each planted fault is reported, and the kernel without it passes."""

import re

import numpy as np
import pytest

import tilewright as tw
from support.device_ir import BARRIER, SYNC_WARP, buffer, kernel, run
from tilewright.runtime.emulator import Emulator

COPY = """%source = addrspacecast x[%t] to ptr addrspace(1)
    call void @llvm.nvvm.cp.async.ca.shared.global.4(s[%t], ptr addrspace(1) %source)"""
COMMIT = "call void @llvm.nvvm.cp.async.commit.group()"
WAIT = "call void @llvm.nvvm.cp.async.wait.group(i32 {})"
SHUFFLE = "call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 {}, i32 %t, i32 1, i32 31)"
LDMATRIX = "%m = call i32 @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x1.b16.p3(s[{}])"
FILL = "store i32 %t, s[%t]"


def when(condition, then, otherwise=""):
    return f"""%c = icmp {condition}
        br i1 %c, label %then, label %else
        then:\n{then}\nbr label %join
        else:\n{otherwise}\nbr label %join
        join:"""


def row(name, body, good, bad, message, **launch):
    return pytest.param(body, good, bad, message, launch, id=name)


# The body has `good` or `bad` in place of its @@.
FAULTS = [
    row(
        "read past the end",
        "%i = add i32 %t, @@\n%v = load i32, x[%i]",
        0,
        1,
        "thread (63, 0, 0): out of bounds: reads 4 bytes at offset 256 of x, which has 256\n  at %v = load",
    ),
    row(
        "write before the start",
        "%i = sub i32 %t, @@\nstore i32 0, y[%i]",
        0,
        1,
        "thread (0, 0, 0): out of bounds: writes 4 bytes at offset -4 of y",
    ),
    row("vector over the end", "%v = load <4 x i32>, x[@@], align 4", 60, 61, "reads 16 bytes at offset 244"),
    row("past shared memory", when("eq i32 %t, 5", "store i32 0, s[@@]"), 63, 64, "256 of shared memory"),
    row("wild pointer", "%v = load i32, ptr @@", "%x", "inttoptr (i64 -8 to ptr)", "which is in no buffer"),
    row("null pointer", "%v = load i32, ptr @@", "%x", "null", "reads 4 bytes at 0x0, which is in no buffer"),
    row(
        "past a local array",
        "%a = alloca [2 x i32]\n%p = getelementptr i32, ptr %a, i32 @@\nstore i32 0, ptr %p",
        1,
        2,
        "offset 8 of the local array %a, which has 8",
    ),
    row("write to an input", "store i32 0, @@[%t]", "y", "x", "read-only: writes 4 bytes at offset 0 of x"),
    row(
        "misaligned vector",
        "%v = load <4 x i32>, x[@@], align 16",
        4,
        2,
        "misaligned: reads 16 bytes at offset 8 of x, at an address that is not a multiple of 16",
    ),
    row("misaligned ldmatrix", f"{FILL}\n{BARRIER}\n{LDMATRIX.format('@@')}", 4, 2, "misaligned: reads 16"),
    row(
        "unwritten shared memory",
        when("ult i32 %t, @@", FILL) + f"\n{BARRIER}\n%v = load <2 x i32>, s[62]",
        64,
        63,
        "thread (0, 0, 0): unwritten: reads 8 bytes at offset 248 of shared memory",
    ),
    row(
        "shared memory of an earlier block",
        when("ult i32 %b, @@", FILL) + "\n%v = load i32, s[%t]",
        2,
        1,
        "block (1, 0, 0), thread (0, 0, 0): unwritten",
        grid=(2,),
    ),
    row(
        "read after write",
        f"{FILL}\n@@\n%v = load i32, s[0]",
        BARRIER,
        "",
        "thread (1, 0, 0): race: reads 4 bytes at offset 0 of shared memory, which thread (0, 0, 0) wrote",
    ),
    row(
        "write after read",
        f"{FILL}\n{BARRIER}\n%v = load i32, s[63]\n@@\n{FILL}",
        BARRIER,
        "",
        "thread (63, 0, 0): race: writes 4 bytes at offset 252 of shared memory, which thread (0, 0, 0) read",
    ),
    row(
        "write after the read of a later warp",
        f"{FILL}\n{BARRIER}\n%v = load i32, s[0]\n@@\n{FILL}",
        BARRIER,
        SYNC_WARP,
        "thread (32, 0, 0): race: reads 4 bytes at offset 0 of shared memory, which thread (0, 0, 0) wrote",
    ),
    row(
        "write by the first of two readers",
        f"{FILL}\n{BARRIER}\n%v = load i32, s[0]\n@@\n{FILL}",
        SYNC_WARP,
        f"%w = {SHUFFLE.format(-1)}",  # A shuffle doesn't order memory.
        "thread (0, 0, 0): race: writes 4 bytes at offset 0 of shared memory, which thread (31, 0, 0) read",
        block=(32,),
    ),
    row(
        "a warp's sync for the block",
        f"{FILL}\n{SYNC_WARP}\n%i = and i32 %t, @@\n%v = load i32, s[%i]",
        32,
        31,
        "thread (32, 0, 0): race: reads",
    ),
    row("two writes", "store i32 1, y[@@]", "%t", 0, "offset 0 of y, which thread (0, 0, 0) wrote with no"),
    row(
        "overlapping bytes",
        "%p = getelementptr i8, ptr %y, i32 %t\nstore @@ 0, ptr %p, align 1",
        "i8",
        "i16",
        "thread (1, 0, 0): race: writes 2 bytes at offset 1 of y",
    ),
    row(
        "writes by two blocks",
        "%first = mul i32 %b, @@\n%i = add i32 %first, %t\nstore i32 1, y[%i]",
        32,
        31,
        "block (1, 0, 0), thread (0, 0, 0): race: writes 4 bytes at offset 124 of y, "
        "which thread (31, 0, 0) of block (0, 0, 0) wrote in the same launch",
        grid=(2,),
        block=(32,),
    ),
    row(
        "a barrier for the grid",
        f"%v = load i32, y[@@]\n{BARRIER}\n" + when("eq i32 %t, 0", "store i32 1, y[%b]"),
        "%b",
        1,
        "which thread (0, 0, 0) of block (0, 0, 0) read in the same launch",
        grid=(2,),
    ),
    row(
        "read before the wait",
        f"{COPY}\n{COMMIT}\n{COMMIT}\n{WAIT.format('@@')}\n%v = load i32, s[%t]",
        1,
        2,
        "race: reads 4 bytes at offset 0 of shared memory, where thread (0, 0, 0) has an async",
    ),
    row(
        "wait without a commit",
        f"{COPY}\n@@\n{WAIT.format(0)}\n%v = load i32, s[%t]",
        COMMIT,
        "",
        "that it hasn't waited for",
    ),
    row(
        "barrier before the wait",
        f"{COPY}\n{COMMIT}\n@@\n%v = load i32, s[0]",
        f"{WAIT.format(0)}\n{BARRIER}",
        f"{BARRIER}\n{WAIT.format(0)}",
        "thread (1, 0, 0): race: reads",
    ),
    row(
        "copy over what is being read",
        f"{FILL}\n{BARRIER}\n%v = load i32, s[63]\n@@\n{COPY}",
        BARRIER,
        "",
        "thread (63, 0, 0): race: copies to 4 bytes",
    ),
    row(
        "barrier that a warp skips",
        when("ult i32 %t, @@", BARRIER),
        64,
        32,
        "thread (32, 0, 0): divergent barrier: all threads of a block must reach the same one\n"
        "  this thread is at the kernel's end\n  thread (0, 0, 0) is at call void @llvm.nvvm.barrier",
    ),
    row(
        "two barriers",
        when("ult i32 %t, @@", BARRIER, BARRIER),
        64,
        7,
        "thread (7, 0, 0): divergent barrier",
    ),
    row(
        "shuffle that a lane skips",
        when("ult i32 %t, @@", f"%v = {SHUFFLE.format(-1)}"),
        32,
        33,
        "thread (33, 0, 0): divergent warp-wide instruction",
    ),
    row("part of a warp", f"%v = {SHUFFLE.format('@@')}", 255, 15, "mask 0x0000000f leaves out", block=(8,)),
    row(
        "shuffle from beyond the block",
        "%v = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %t, i32 @@, i32 31)",
        7,
        8,
        "thread (32, 0, 0): missing lane: this needs lane 8",
        block=(40,),
    ),
    row(
        "broken assumption",
        "%c = icmp ult i32 %t, @@\ncall void @llvm.assume(i1 %c)",
        64,
        60,
        "thread (60, 0, 0): broken assumption",
    ),
]


@pytest.mark.parametrize(("body", "good", "bad", "message", "launch"), FAULTS)
def test_a_planted_fault_is_reported(body, good, bad, message, launch):
    with pytest.raises(tw.Error, match=re.escape(message)) as raised:
        run(kernel(body.replace("@@", str(bad))), **launch)
    assert str(raised.value).startswith('kernel "k", block (')
    run(kernel(body.replace("@@", str(good))), **launch)


def test_running_into_the_next_tensor_is_out_of_bounds():
    arena = np.zeros(128, np.int32)
    with pytest.raises(tw.Error, match="out of bounds: reads 4 bytes at offset 256 of x"):
        run(kernel("%v = load i32, x[64]"), arena[:64], arena[64:])


def test_an_input_that_is_also_the_output_can_race():
    both = np.arange(65, dtype=np.int32)
    code = kernel("%v = load i32, x[%t]\n%w = add i32 %v, 1\nstore i32 %w, y[%t]")
    assert (run(code, both[:64], both[:64]) == np.arange(1, 65)).all()
    with pytest.raises(
        tw.Error, match=r"race: reads 4 bytes at offset 4 of x, which thread \(0, 0, 0\) wrote"
    ):
        run(code, both[:64], both[1:])


def test_all_threads_may_report_a_failure():
    emulator, state = Emulator(), np.zeros(8, np.int64)
    program = emulator.load(kernel("store i64 -2, y[2]"))
    emulator.launch(program, "k", (3,), (64,), 0, [0, buffer(state, "the state", "state")])
    assert state[1] == -2


def test_a_bare_address_reaches_the_rest_of_its_allocation():
    emulator = Emulator()
    program, address = emulator.load(kernel("store i32 0, y[%t]")), emulator.allocate(256)
    emulator.launch(program, "k", (1,), (60,), 0, [0, address + 16])
    with pytest.raises(tw.Error, match="offset 240 of parameter 1, which has 240"):
        emulator.launch(program, "k", (1,), (61,), 0, [0, address + 16])
    emulator.free(address)
    with pytest.raises(tw.Error, match="offset 0 of parameter 1, which has 0"):
        emulator.launch(program, "k", (1,), (1,), 0, [0, address])


@pytest.mark.parametrize(("grid", "block"), [((1,), (64, 32)), ((1, 65536), (1,)), ((0,), (1,))])
def test_a_launch_that_a_gpu_refuses_is_refused(grid, block):
    with pytest.raises(tw.Error, match="no GPU can launch"):
        run(kernel(""), grid=grid, block=block)
