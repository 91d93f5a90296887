"""Whole schedules, after TVM's tutorials, and schedules of kernels inside graphs."""

import numpy as np
import pytest

import tilewright as tw
from support import oracles
from support.graphs import random
from support.schedules import Program, check, loops_of, matmul, outline, refused
from tilewright import loop, passes

CALLS_A_LOOP_FUNCTION = """
!x = tensor<?x20xf32, ["n"]>
!y = tensor<?xf32, ["n"]>
func.func @squares(%x: !x) -> !y {
  %C = "loop.block"() ({
  ^bb0(%i: index, %k: index, %sum: f32):
    %a = "loop.load"(%x, %i, %k) : (!x, index, index) -> f32
    %square = arith.mulf %a, %a : f32
    %next = arith.addf %sum, %square : f32
    vector.yield %next : f32
  }) {name = "C", axes = ["i", "k"], reduce = [20], init = 0.0 : f32} : () -> !y
  return %C : !y
}
func.func @main(%x: !x) -> !y {
  %0 = "graph.tanh"(%x) : (!x) -> !x
  %1 = call @squares(%0) : (!x) -> !y
  %2 = "graph.sqrt"(%1) : (!y) -> !y
  return %2 : !y
}"""
TWO_KERNELS = """
!x = tensor<12x12xf32>
func.func @main(%x: !x) -> !x {
  %0 = "graph.matmul"(%x, %x) : (!x, !x) -> !x
  %1 = "graph.tanh"(%0) : (!x) -> !x
  %2 = "graph.matmul"(%1, %x) : (!x, !x) -> !x
  return %2 : !x
}"""


@pytest.mark.parametrize("sizes", [(32, 32, 16), (29, 37, 13), ("m", "n", "depth")])
def test_gemm_with_blocking_packing_and_a_write_cache(sizes):
    sch = (program := matmul(*sizes)).schedule()
    C = sch.get_block("C")
    sch.transform_layout(C, ("read", 1), lambda k, j: (j // 16, k, j % 16))
    copy = sch.cache_write(C, 0, "local")
    i, j, k = sch.get_loops(C)
    (io, ii), (jo, ji), (ko, ki) = sch.split(i, [None, 4]), sch.split(j, [None, 16]), sch.split(k, [None, 4])
    sch.reorder(io, jo, ko, ii, ki, ji)
    sch.reverse_compute_at(copy, jo)
    sch.vectorize(sch.get_loops(copy)[-1])
    sch.vectorize(ji)
    sch.unroll(ki)
    sch.parallel(sch.fuse(io, jo))
    sch.decompose_reduction(C, ko)
    assert "i_0_j_0_fused:parallel " in outline(sch)
    assert "(i_1:4(k_1:unrolled 4(j_1:vectorized 16(C_update))))" in outline(sch)
    check(sch, program)


def test_gemm_for_a_gpu_with_shared_tiles():
    sch = (program := matmul(32, 32, 16)).schedule()
    C = sch.get_block("C")
    copy = sch.cache_write(C, 0, "local")
    i, j, k = sch.get_loops(C)
    (i0, i1, i2), (j0, j1, j2) = sch.split(i, [None, 4, 4]), sch.split(j, [None, 4, 4])
    k0, k1 = sch.split(k, [None, 8])
    sch.reorder(i0, j0, i1, j1, k0, k1, i2, j2)
    sch.reverse_compute_at(copy, j1)
    sch.bind(i0, "blockIdx.y")
    sch.bind(j0, "blockIdx.x")
    sch.bind(sch.fuse(i1, j1), "threadIdx.x")
    for operand in 0, 1:
        shared = sch.cache_read(C, operand, "shared")
        sch.compute_at(shared, k0)
        _, threads, lanes = sch.split(sch.fuse(*sch.get_loops(shared)[-2:]), [None, 16, 2])
        sch.vectorize(lanes)
        sch.bind(threads, "threadIdx.x")
    sch.decompose_reduction(C, k0)
    assert "+= A_shared[" in str(sch)
    check(sch, program)


@pytest.mark.parametrize("seed", range(3))
def test_a_sampled_tiling_in_many_levels(seed):
    sch = (program := matmul(24, 32, 12, relu=True)).schedule(seed)
    i, j, k = (
        sch.split(x, sch.sample_perfect_tile(x, n))
        for x, n in zip(loops_of(sch, "C"), (4, 4, 2), strict=True)
    )
    sch.reorder(i[0], j[0], i[1], j[1], k[0], i[2], j[2], k[1], i[3], j[3])
    sch.reverse_compute_at(sch.get_block("D"), j[1])
    sch.enter_postproc()
    sch.parallel(sch.fuse(i[0], j[0]))
    sch.vectorize(j[3])
    assert list(map(repr, sch.get_child_blocks(j[1]))) == ['"C"', '"D"']
    check(sch, program)


def test_a_convolution_with_its_padding_computed_per_row():
    X, W = loop.placeholder((3, 7, 7), name="X"), loop.placeholder((4, 3, 3, 3), name="W")
    P = loop.compute(
        (3, 9, 9),
        lambda c, y, x: loop.select((y >= 1) & (y < 8) & (x >= 1) & (x < 8), X[c, y - 1, x - 1], 0),
        name="P",
    )
    c, r, s = (loop.reduce_axis(3, name) for name in "crs")
    Y = loop.compute((4, 7, 7), lambda f, y, x: loop.sum(P[c, y + r, x + s] * W[f, c, r, s], [c, r, s]), "Y")
    program = Program(
        loop.function([X, W], [Y]),
        [random(3, 7, 7), random(4, 3, 3, 3)],
        lambda x, w: oracles.conv(x[None], w, (1, 1), (1, 1), (1, 1), (1, 1), 1)[0],
    )
    sch = program.schedule()
    f, y, x, *window = loops_of(sch, "Y")
    sch.reorder(y, *window, f, x)
    sch.compute_at(sch.get_block("P"), y)
    sch.unroll(f)
    sch.vectorize(x)
    assert "y:7(c:3(y_1:3(x:9(P))) c:3(r:3(s:3(f:unrolled 4(x:vectorized 7(Y))))))" in outline(sch)
    check(sch, program)


def norms():
    return Program(
        tw.parse(CALLS_A_LOOP_FUNCTION), [random(5, 20)], lambda x: np.linalg.norm(np.tanh(x), axis=1)
    )


def test_a_loop_function_in_a_graph_gets_the_default_schedule():
    program = norms()
    assert 'loop.kind = "vectorize"' in str(passes.run(program.module, "default-schedule"))
    check(program.schedule(), program)


def test_a_loop_function_in_a_graph_keeps_a_users_schedule():
    sch = (program := norms()).schedule()
    with refused(sch, "there is no such loop function; the module has squares"):
        sch.get_block("C")
    _, k = sch.get_loops(sch.get_block("C", func_name="squares"))
    sch.unroll(k)
    lowered = str(passes.run(sch.mod, "default-schedule"))
    assert 'loop.kind = "unroll"' in lowered
    assert 'loop.kind = "vectorize"' not in lowered
    check(sch, program)


def test_one_kernel_of_a_legalized_graph():
    module = passes.run(tw.parse(TWO_KERNELS), "fuse,legalize")
    program = Program(module, [random(12, 12)], lambda x: np.tanh(x @ x) @ x)
    sch = program.schedule()
    product, epilogue = sch.get_child_blocks(sch.get_block("root", func_name="fused_matmul_tanh"))
    outer, _ = sch.split(sch.get_loops(epilogue)[0], [None, 5])
    sch.compute_at(product, outer)
    other = sch.get_block("matmul", func_name="fused_matmul")
    with refused(sch, "the block and the loop are in different functions"):
        sch.compute_at(other, outer)
    assert repr(sch.get_child_blocks(outer)) == repr([product, epilogue])
    check(sch, program)
