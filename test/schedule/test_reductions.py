"""rfactor and decompose_reduction."""

import numpy as np
import pytest

from support.graphs import random
from support.schedules import Program, check, loops_of, matmul, outline, refused, row_sums
from tilewright import loop


@pytest.mark.parametrize(
    ("n", "part", "axis", "mark", "element"),
    [
        (20, 1, 1, "vectorize", "C_rf[i, k_1]"),
        (19, 1, -1, "vectorize", "C_rf[i, k_1]"),
        (19, 0, 0, "parallel", "C_rf[k_0, i]"),
        ("n", 0, 0, "parallel", "C_rf[k_0, i]"),
        ("n", 1, 0, "vectorize", "C_rf[k_1, i]"),
    ],
)
def test_rfactor_makes_a_reduction_loop_spatial(n, part, axis, mark, element):
    sch = (program := row_sums(6, n)).schedule()
    parts = sch.split(loops_of(sch, "C")[1], [None, 4])
    partial = sch.rfactor(parts[part], factor_axis=axis)
    getattr(sch, mark)(sch.get_loops(partial)[1 + part])
    assert f"C[i] += {element}" in str(sch)
    check(sch, program)


@pytest.mark.parametrize(
    ("reduce", "oracle"),
    [
        (loop.max, lambda a: a.max()),
        (loop.reducer(lambda a, b: a * b + a + b, 0), lambda a: (a + 1).prod() - 1),
    ],
)
def test_rfactor_fills_a_ragged_edge_with_the_identity(reduce, oracle):
    A, k = loop.placeholder((11,), name="A"), loop.reduce_axis(11)
    C = loop.compute((), lambda: reduce(A[k], k), name="C")
    program = Program(loop.function([A], [C]), [-np.abs(random(11)) / 8], oracle)
    sch = program.schedule()
    sch.rfactor(sch.split(*loops_of(sch, "C"), [None, 4])[1], 0)
    assert outline(sch).endswith(" k_0:3(k_1:4(C_rf)) C k_1:4(C)")
    check(sch, program)


def test_rfactor_refuses():
    sch = row_sums().schedule()
    i, k = loops_of(sch, "C")
    with refused(sch, 'sch.rfactor(i, 0): i is not a reduction loop of block "C"'):
        sch.rfactor(i, 0)
    with refused(sch, "factor_axis must be from -2 to 1"):
        sch.rfactor(k, 2)


@pytest.mark.parametrize(
    ("position", "loops"),
    [
        (0, "i_init:12(j_init:16(C_update)) i:12(j:16(k:8(C_update)))"),
        (1, "i:12(j_init:16(C_update) j:16(k:8(C_update)) ax1:vectorized 16(C))"),
        (2, "i:12(j:16(C_update k:8(C_update) C))"),
    ],
)
def test_decompose_reduction(position, loops):
    sch = (program := matmul()).schedule()
    C = sch.get_block("C")
    assert repr(sch.decompose_reduction(C, sch.get_loops(C)[position])) == '"C_init"'
    assert outline(sch) == loops
    assert len(sch.get_loops(C)) == len(loops_of(sch, "C_update")) == 3
    check(sch, program)


def test_the_initialisation_has_loops_of_its_own():
    sch = (program := matmul()).schedule()
    init = sch.decompose_reduction(sch.get_block("C"), loops_of(sch, "C")[0])
    sch.vectorize(sch.fuse(*sch.get_loops(init)))
    assert outline(sch) == "i_init_j_init_fused:vectorized 192(C_update) i:12(j:16(k:8(C_update)))"
    check(sch, program)


def test_decompose_reduction_refuses():
    sch = matmul(relu=True).schedule()
    C, D, (i, j, k), (other, _) = sch.get_block("C"), sch.get_block("D"), *map(sch.get_loops, "CD")
    with refused(sch, 'sch.decompose_reduction("D", i): block "D" is not a reduction'):
        sch.decompose_reduction(D, other)
    with refused(sch, 'not one of the loops of block "C"'):
        sch.decompose_reduction(C, other)
    sch.reorder(k, j)
    with refused(sch, "k is a reduction loop outside j"):
        sch.decompose_reduction(C, j)
    sch.decompose_reduction(C, i)
    with refused(sch, "is part of a decomposed reduction"):
        sch.decompose_reduction(C, k)
