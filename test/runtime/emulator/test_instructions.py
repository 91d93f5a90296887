"""Each instruction does what the PTX ISA says."""

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from support.device_ir import BARRIER, kernel, run
from tilewright.backend.device_code import compile_device
from tilewright.runtime.emulator import Emulator
from tilewright.targets.gpu import GPUS

LANES = np.arange(64)
rng = np.random.default_rng(0)


def test_each_thread_has_its_coordinates():
    lines, index = [], "0"
    for unit in ("ctaid", "tid"):
        for axis in "zyx":
            name = f"%{unit}.{axis}"
            lines += [
                f"{name} = call i32 @llvm.nvvm.read.ptx.sreg.{unit}.{axis}()",
                f"{name}.extent = call i32 @llvm.nvvm.read.ptx.sreg.n{unit}.{axis}()",
                f"{name}.scaled = mul i32 {index}, {name}.extent",
                f"{name}.index = add i32 {name}.scaled, {name}",
            ]
            index = f"{name}.index"
    lines += ["%lane = call i32 @llvm.nvvm.read.ptx.sreg.laneid()", f"store i32 %lane, y[{index}]"]
    y = run(kernel("\n".join(lines)), y=np.full((24, 105), -1, np.int32), grid=(2, 3, 4), block=(7, 5, 3))
    assert (y == np.arange(105) % 32).all()


def test_a_barrier_waits_for_all_of_the_largest_block():
    code = kernel(f"""%v = load i32, x[%t]
        store i32 %v, s[%t]
        {BARRIER}
        %other = sub i32 1023, %t
        %w = load i32, s[%other]
        store i32 %w, y[%t]""")
    x = np.arange(1024, dtype=np.int32)
    optimised = compile_device(code, GPUS["sm_80"])[1]
    assert (run(optimised, x, np.zeros_like(x), block=(1024,), shared_bytes=4096) == x[::-1]).all()


@pytest.mark.parametrize(
    ("mode", "operand", "control", "source"),
    [
        ("bfly", 5, 31, LANES ^ 5),
        ("idx", 3, 31, LANES // 32 * 32 + 3),
        ("idx", 3, 24 << 8 | 31, LANES // 8 * 8 + 3),
        ("down", 2, 31, np.where(LANES % 32 < 30, LANES + 2, LANES)),
        ("up", 2, 16 << 8, np.where(LANES % 16 >= 2, LANES - 2, LANES)),
    ],
)
def test_shuffles(mode, operand, control, source):
    call = f"call float @llvm.nvvm.shfl.sync.{mode}.f32(i32 -1, float %%s, i32 {operand}, i32 {control})"
    code = kernel(f"""%v = load float, x[%t]
        %once = {call.replace("%%s", "%v")}
        %twice = {call.replace("%%s", "%once")}
        store float %twice, y[%t]""")
    x = rng.standard_normal(64, np.float32)
    assert (run(code, x, np.zeros_like(x)) == x[source][source]).all()


def tensor_core_product(register, suffix, row_words=8):
    """y = x[:16] @ x[16:, :8]. Each lane copies a row of x to shared memory, and ldmatrix takes it on."""
    pairs, quads = "{ i32, i32 }", "{ i32, i32, i32, i32 }"
    sums = "{ float, float, float, float }"
    lines = [
        f"""%from = mul i32 %t, 8
        %to = mul i32 %t, {row_words}
        %row = load <8 x i32>, x[%from], align 4
        store <8 x i32> %row, s[%to], align 16
        {BARRIER}
        %line = and i32 %t, 15
        %half = lshr i32 %t, 4
        %across = mul i32 %half, 4
        %down = mul i32 %line, {row_words}
        %a_at = add i32 %down, %across
        %b_at = add i32 %down, {16 * row_words}
        %A = call {quads} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16.p3(s[%a_at])
        %B = call {pairs} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x2.trans.b16.p3(s[%b_at])"""
    ]
    parts = [f"{quads} %A, {i}" for i in range(4)] + [f"{pairs} %B, {i}" for i in range(2)]
    for i, part in enumerate(parts):
        lines += [f"%bits{i} = extractvalue {part}", f"%r{i} = bitcast i32 %bits{i} to {register}"]
    operands = ", ".join([f"{register} %r{i}" for i in range(6)] + ["float 1.0"] * 4)
    lines += [f"%D = call {sums} @llvm.nvvm.mma.m16n8k16.row.col.{suffix}({operands})", "%at = mul i32 %t, 2"]
    for i, offset in enumerate((0, 1, 64, 65)):
        lines += [f"%d{i} = extractvalue {sums} %D, {i}", f"%at{i} = add i32 %at, {offset}"]
        lines.append(f"store float %d{i}, y[%at{i}]")
    return kernel("\n".join(lines))


@pytest.mark.parametrize(
    ("dtype", "register", "suffix"),
    [(np.float16, "<2 x half>", "f32.f32"), (ml_dtypes.bfloat16, "i32", "bf16")],
)
def test_ldmatrix_and_mma_multiply_matrices(dtype, register, suffix):
    x = rng.standard_normal((32, 16)).astype(dtype)
    y = run(tensor_core_product(register, suffix), x, np.zeros((16, 8), "f4"), block=(32,), shared_bytes=1024)
    np.testing.assert_allclose(y, x[:16].astype(float) @ x[16:, :8].astype(float) + 1, atol=1e-5)


@pytest.mark.parametrize(("row_words", "conflicts"), [(8, 6 * 4), (12, 0), (32, 6 * 7)])
def test_bank_conflicts_of_ldmatrix_are_counted(row_words, conflicts):
    emulator, code = Emulator(), tensor_core_product("i32", "bf16", row_words)
    run(code, np.zeros(256, "i4"), np.zeros(128, "f4"), block=(32,), shared_bytes=4096, emulator=emulator)
    assert emulator.bank_conflicts == conflicts


def test_a_short_async_copy_is_filled_with_zeros_and_reads_no_further():
    code = kernel("""%at = mul i32 %t, 4
        %left = sub i32 6, %at
        %some = call i32 @llvm.smax.i32(i32 %left, i32 0)
        %words = call i32 @llvm.smin.i32(i32 %some, i32 4)
        %size = mul i32 %words, 4
        %source = getelementptr i32, ptr %x, i32 %at
        %global = addrspacecast ptr %source to ptr addrspace(1)
        call void @llvm.nvvm.cp.async.cg.shared.global.16.s(s[%at], ptr addrspace(1) %global, i32 %size)
        call void @llvm.nvvm.cp.async.wait.all()
        %v = load <4 x i32>, s[%at]
        store <4 x i32> %v, y[%at]""")
    y = run(code, np.arange(1, 7, dtype=np.int32), np.full(12, -1, np.int32), block=(3,))
    assert y.tolist() == [1, 2, 3, 4, 5, 6, 0, 0, 0, 0, 0, 0]


def test_local_arrays_are_each_threads_own_and_constants_are_read():
    code = kernel(
        f"""%array = alloca [4 x i32]
        %copy = alloca i32, i32 4
        call void @llvm.memcpy.p0.p0.i64(ptr %array, ptr @table, i64 16, i1 false)
        store i32 %t, ptr %array
        {BARRIER}
        call void @llvm.memset.p0.i64(ptr %copy, i8 0, i64 16, i1 false)
        call void @llvm.memmove.p0.p0.i32(ptr %copy, ptr %array, i32 12, i1 false)
        %i = and i32 %t, 3
        %element = getelementptr i32, ptr %copy, i32 %i
        %v = load i32, ptr %element
        store i32 %v, y[%t]""",
        "@table = private constant [4 x i32] [i32 10, i32 11, i32 12, i32 13]",
    )
    assert (run(code) == np.choose(LANES % 4, [LANES, 11, 12, 0])).all()


def test_masked_accesses_touch_only_their_lanes():
    mask = "<4 x i1> <i1 1, i1 0, i1 1, i1 0>"
    code = kernel(f"""%v = call <4 x i32> @llvm.masked.load.v4i32.p0(x[0], {mask}, <4 x i32> splat (i32 7))
        call void @llvm.masked.store.v4i32.p0(<4 x i32> %v, y[0], <4 x i1> <i1 1, i1 1, i1 0, i1 0>)
        %from = getelementptr i32, ptr %x, <4 x i32> <i32 2, i32 99, i32 1, i32 99>
        %to = getelementptr i32, ptr %y, <4 x i32> <i32 3, i32 99, i32 2, i32 99>
        %w = call <4 x i32> @llvm.masked.gather.v4i32.v4p0(<4 x ptr> %from, {mask}, <4 x i32> poison)
        call void @llvm.masked.scatter.v4i32.v4p0(<4 x i32> %w, <4 x ptr> %to, {mask})""")
    assert run(code, np.array([4, 5, 6], "i4"), np.zeros(4, "i4"), block=(1,)).tolist() == [4, 7, 5, 6]


def test_atomics_add_up_across_blocks():
    assert run(kernel("%old = atomicrmw add y[0], i32 %t monotonic"), grid=(3,))[0] == 3 * LANES.sum()


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        ("__nv_sinf", np.sin),
        ("__nv_rsqrtf", lambda x: x**-0.5),
        ("llvm.nvvm.ex2.approx.ftz.f32", np.exp2),
        ("llvm.nvvm.lg2.approx.f", np.log2),
        ("llvm.nvvm.rcp.approx.ftz.f", np.reciprocal),
    ],
)
def test_math(function, reference):
    body = f"%v = load float, x[%t]\n%w = call float @{function}(float %v)\nstore float %w, y[%t]"
    x = rng.uniform(0.1, 4, 64).astype(np.float32)
    y = run(kernel(body, f"declare float @{function}(float)"), x, np.zeros_like(x))
    np.testing.assert_allclose(y, reference(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("wide", "narrow", "dtype", "bits"),
    [("float", "bfloat", ml_dtypes.bfloat16, 8), ("double", "bfloat", ml_dtypes.bfloat16, 8),
     ("double", "half", np.float16, 11)],
)  # fmt: skip
def test_narrowing_rounds_once_to_even(wide, narrow, dtype, bits):
    code = kernel(f"""%from = getelementptr {wide}, ptr %x, i32 %t
        %to = getelementptr {narrow}, ptr %y, i32 %t
        %v = load {wide}, ptr %from
        %w = fptrunc {wide} %v to {narrow}
        store {narrow} %w, ptr %to""")
    half, tiny = 2.0**-bits, 2.0 ** (-23 if wide == "float" else -50)
    x = np.array([1 + half, 1 + half + tiny, 1 + 3 * half, np.inf, np.nan], "f4" if wide == "float" else "f8")
    y = run(code, x, np.zeros(5, dtype), block=(5,))
    np.testing.assert_array_equal(y.astype(float), [1, 1 + 2 * half, 1 + 4 * half, np.inf, np.nan])


@pytest.mark.parametrize(
    ("body", "top", "what"),
    [
        ("%c = call i32 @llvm.nvvm.read.ptx.sreg.clock()", "", "llvm.nvvm.read.ptx.sreg.clock"),
        ("%c = call float @__nv_normcdff(float 1.0)", "declare float @__nv_normcdff(float)", "libdevice's"),
        ('call void asm "exit;", ""()', "", "inline assembly"),
        ("", "@counter = global i32 0", "a global variable"),
    ],
)
def test_what_is_not_emulated_is_refused(body, top, what):
    with pytest.raises(tw.Error, match=f"the emulator can't run {what}"):
        run(kernel(body, top))
