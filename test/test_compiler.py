"""`compile` as a whole: its stages, its cache, its targets, and IR that no importer would write."""

import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest

import tilewright as tw
from support import oracles
from support.graphs import assert_matches, build, check, random, type_of
from tilewright.backend.units import Job, compile_units
from tilewright.dialects.graph.contraction import matmul
from tilewright.dialects.graph.elementwise import add, relu
from tilewright.dialects.graph.indexing import take
from tilewright.dialects.graph.reduction import softmax
from tilewright.dialects.graph.window import conv
from tilewright.passes import pipelines
from tilewright.targets import host_target


def stages(module, pipeline):
    texts = []
    tw.passes.run(module, pipeline, after_each=lambda _, stage: texts.append(str(stage)))
    return texts


def test_every_graph_stage_parses_back_and_compiles_to_the_same_result():
    def function(ids, skip, table, w):
        return softmax(add(matmul(take(table, ids, axis=0), w), skip), axis=1)

    ids, skip, table, w = np.array([3, -1, 0]), random(3, 21), random(9, 5), random(5, 21)
    module = build(function, type_of(ids, [3]), type_of(skip, [3]), table, w)
    for text in dict.fromkeys(stages(module, "optimize,lower-graph")):
        assert str(tw.parse(text)) == text
        exe = tw.compile(tw.parse(text))
        assert_matches(exe(ids, skip), oracles.softmax(table[ids] @ w + skip, 1))
        with pytest.raises(tw.Error, match="index 12 is out of range"):
            exe([0, 12, 0], skip)


def test_kernels_that_were_fused_before_any_check_are_still_checked():
    module = build(add, type_of(random(3), [3]), type_of(random(4), [4]))
    with pytest.raises(tw.Error, match="needs n3 == n4"):
        tw.compile(tw.passes.run(module, "fuse"))(random(3), random(4))


def test_every_kernel_stage_parses_back_and_continues_to_the_same_code():
    x = tw.loop.placeholder(("n", 20))
    k = tw.loop.reduce_axis(20)
    module = tw.loop.function([x], [tw.loop.compute(("n",), lambda i: tw.loop.sum(x[i, k] * 2, k))])
    texts = stages(module, "lower-kernel")
    for text, step, following in zip(texts, pipelines.LOWER_KERNEL[1:], texts[1:], strict=False):
        assert str(tw.passes.run(tw.parse(text), step)) == following


def test_equal_kernels_compile_once_and_a_warm_cache_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path))

    def compiled_units(layers):
        x, w, reports = random(9, 8), random(8, 8), []
        module = build(
            lambda x, w: reduce(lambda y, _: relu(matmul(y, w)), range(layers), x), type_of(x), type_of(w)
        )
        exe = tw.compile(module, progress=lambda done, total: reports.append((done, total)))
        assert_matches(exe(x, w), reduce(lambda y, _: np.maximum(y @ w, 0), range(layers), x))
        return reports[-1] if reports else None

    assert compiled_units(3) == (3, 3)  # Packing, the product and the host function.
    assert compiled_units(3) is None
    assert compiled_units(2) == (1, 1)


def test_threads_may_compile_side_by_side():
    def attempt(size):
        if size % 2:
            with pytest.raises(tw.Error, match=f"op '.*missing{size}'"):
                tw.parse(f"missing{size}")
        x, w = random(3, size), random(size, 9)
        chain = build(lambda x, w: reduce(add, [matmul(x, w)] * 150), type_of(x), w)
        assert_matches(tw.compile(chain)(x) / 150, x @ w)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(attempt, range(4, 10)))


def busiest_loop(assembly, instruction):
    """The instructions from a label to a jump back to it, in the innermost loop with the most of these."""
    loops = re.findall(r"^(\.?LBB\w+):\n((?:\t.*\n)*?\t\S+\t(?:.*, )?\1\n)", assembly, re.M)
    return max((body for _, body in loops), key=lambda body: body.count(instruction))


@pytest.mark.parametrize(
    ("cpu", "instruction", "register", "least"),
    [
        ("haswell", "vfmadd", "%ymm", 12),
        ("skylake-avx512", "vfmadd", "%zmm", 24),
        ("neoverse-n1", "fmla", ".4s", 24),
    ],
)
def test_a_product_keeps_its_tile_in_vector_registers(cpu, instruction, register, least):
    module = build(matmul, type_of(random(7, 384), [7]), random(384, 256))
    loop = busiest_loop(tw.compile(module, f"cpu:{cpu}").source("asm")[0], instruction)
    assert sum(instruction in line and register in line for line in loop.splitlines()) >= least
    assert not re.search(r"\(%rsp|\[sp\b", loop)


def test_running_code_for_another_architecture_is_refused():
    foreign = "cpu:neoverse-n1" if host_target().triple.startswith("x86") else "cpu:haswell"
    exe = tw.compile(build(relu, type_of(random(4))), foreign)
    with pytest.raises(tw.Error, match=f'code for {foreign} needs .*; compile for "cpu"'):
        exe(random(4))


@pytest.mark.parametrize(
    ("width", "registers"), [(16, 16), (16, 32), (32, 16), (64, 32)], ids=["sse2", "neon", "avx2", "avx512"]
)
def test_the_tiles_of_each_vector_unit_give_the_right_numbers(width, registers):
    target = dataclasses.replace(host_target(), vector_bytes=width, vector_registers=registers)
    geometry = {"strides": (2, 1), "dilations": (1, 1), "before": (1, 1), "after": (1, 1), "groups": 1}
    check(
        lambda a, b, x, w: (softmax(matmul(a, b), axis=1), relu(conv(x, w, **geometry))),
        lambda a, b, x, w: (oracles.softmax(a @ b, 1), np.maximum(oracles.conv(x, w, **geometry), 0)),
        *(random(23, 19), random(19, 101), random(1, 5, 9, 7), random(70, 5, 3, 3)),
        symbolic=[23],
        target=target,
    )


ALIASES = '!t = tensor<4xf32>\n!n = tensor<?xf32, ["n"]>\n'
RELU = '%0 = "graph.relu"(%x) : (!t) -> !t\n return %0 : !t'
CALL = "%0 = call @f(%x) : (!t) -> !t\n return %0 : !t"


def main(ops, signature="(%x: !t) -> !t", before=""):
    return f"{ALIASES}{before}\nfunc.func @main{signature} {{\n{ops}\n}}"


def making(op, result):
    return main(f"%0 = {op} : () -> {result}\n return %0 : {result}", f"(%x: !n) -> {result}")


ONES = (
    '"loop.block"() ({ ^bb0(%i: index): %c = arith.constant 1.0 : f32 vector.yield %c : f32 }) {name = "a"}'
)
HUGE = "tensor<4000000x4000000xf32>"
REFUSED = {
    'needs a function named "main", and has none': "",
    "arith.addf can't be compiled": main("%0 = arith.addf %x, %x : !t\n return %0 : !t"),
    "main must be one block": main("return %x : !t\n ^dead: return %x : !t"),
    "'f' does not reference a valid function": main(CALL),
    "@f is not a loop function": main(CALL, before="func.func private @f(!t) -> !t"),
    "@g is not a loop function": main(f"call @g() : () -> ()\n{RELU}", before="func.func private @g()"),
    "@main calls itself": main(CALL.replace("@f", "@main")),
    "expected a ranked tensor, not f32": main("return %x : f32", "(%x: f32) -> f32"),
    "the element type f128 is not supported": main("return", "(%x: tensor<2xf128>)"),
    "at most 64 axes, not 65": main("return", f"(%x: tensor<{'1x' * 65}f32>)"),
    "two inputs have the same name": main("return", '(%x: !t {tw.name = "a"}, %y: !t {tw.name = "a"})'),
    "the size n can't be known": main("return", '(%x: tensor<?xf32, ["2*n"]>)'),
    "the size q can't be known": making('"graph.iota"() {length = "q"}', 'tensor<?xi64, ["q"]>'),
    "q can't be known: no input has it": making('"graph.size_value"() {value = "q"}', "tensor<i64>"),
    "needs 0 <= n - 50, but n = 4": making(ONES, 'tensor<?xf32, ["n - 50"]>'),
    "past the limit of 2**48": making(ONES, f'tensor<?xf32, ["{2**45}*n"]>'),
}


@pytest.mark.parametrize("message", REFUSED)
def test_odd_ir_is_refused(message):
    with pytest.raises(tw.Error, match=re.escape(message)):
        tw.compile(tw.parse(REFUSED[message]))(random(4))


def test_a_constant_that_memory_cant_hold_is_refused(monkeypatch):
    def refuse(_):
        raise MemoryError

    # Whether a real allocation fails at once depends on the system's overcommit policy.
    monkeypatch.setattr("tilewright.dialects.graph.constants.literal_value", refuse)
    with pytest.raises(tw.Error, match="out of memory: can't hold a constant"):
        tw.compile(tw.parse(making(f'"graph.constant"() {{value = dense<1.0> : {HUGE}}}', HUGE)))


SPELLED = 'tensor<?xf32, ["2*n - n"]>'
ACCEPTED = {
    "a call of a graph function": main(CALL, before=f"func.func @f(%x: !t) -> !t {{ {RELU} }}"),
    "an unrelated function": main(RELU, before="func.func @f(%x: i32) -> i32 { return %x : i32 }"),
    "a fused kernel as main": main(RELU, "(%x: !t) -> !t attributes {graph.kernel}"),
    "a stale plan": main(RELU, "(%x: !t) -> !t attributes {graph.arena = 1}"),
    "a size that is not in normal form": main(RELU.replace("!t", SPELLED), f"(%x: {SPELLED}) -> {SPELLED}"),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_odd_ir_is_compiled(case):
    assert_matches(tw.compile(tw.parse(ACCEPTED[case]))(random(4)), np.maximum(random(4), 0))


def test_a_function_may_have_no_inputs_and_no_results():
    assert tw.compile(tw.parse(main("return", "()")))() == ()


def test_what_was_not_lowered_never_reaches_llvm():
    with pytest.raises(tw.Error, match=r"^my kernel: func\.func could not be lowered to LLVM$"):
        compile_units([Job("my kernel", "func.func @f() { return }", ("cse",), 0, host_target())])


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", 10**6])
def test_a_bad_thread_count_is_refused(threads):
    with pytest.raises(tw.Error, match="threads must be a whole number from 1"):
        tw.compile(tw.parse(main(RELU)), threads=threads)
