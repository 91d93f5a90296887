"""split, fuse and reorder; parallel, vectorize, unroll and bind; annotations."""

import numpy as np
import pytest

from support.schedules import (
    chain,
    check,
    loops_of,
    matmul,
    outline,
    refused,
    row_sums,
    scan,
    wavefront,
)
from tilewright import passes

SPLITS = [
    (12, [None, 4], "i_0:3(i_1:4("),
    (12, [4, None], "i_0:4(i_1:3("),
    (12, [2, 3, 2], "i_0:2(i_1:3(i_2:2("),
    (13, [None, 4], "i_0:4(i_1:4("),
    (13, [2, None, 3], "i_0:2(i_1:3(i_2:3("),
    (13, [None, 64], "i_0:1(i_1:13("),
    (12, np.array([3, 4]), "i_0:3(i_1:4("),
    (1, [None, 1], "i_0:1(i_1:1("),
    (0, [None, 4], "i_0:0("),
    ("n", [None, 4], "i_0:(n + 3) // 4(i_1:4("),
    ("n", [4, None], "i_0:4(i_1:(n + 3) // 4("),
]


@pytest.mark.parametrize(("extent", "factors", "loops"), SPLITS)
def test_split(extent, factors, loops):
    sch = (program := row_sums(extent)).schedule()
    assert len(sch.split(loops_of(sch, "C")[0], factors=factors)) == len(factors)
    assert outline(sch).startswith(loops)
    check(sch, program)


@pytest.mark.parametrize(
    ("extent", "factors", "reason"),
    [
        (12, [None, 0], "sch.split(i, [None, 0]): each factor must be a positive integer"),
        (12, [None, -4], "each factor must be a positive integer"),
        (12, [None, 2.0], "each factor must be a positive integer"),
        (12, [None, None], "at most one None"),
        (12, [], "at least one factor"),
        (12, 4, "factors must be a list"),
        (12, [2, 4], "the factors cover 8 of i's 12 iterations"),
        ("n", [4, 4], "the factors cover 16 of i's n iterations"),
        (12, [None, 2**40], "too large"),
    ],
)
def test_split_refuses(extent, factors, reason):
    sch = row_sums(extent).schedule()
    i, _ = loops_of(sch, "C")
    with refused(sch, reason):
        sch.split(i, factors)


def test_split_refuses_a_remainder_without_predication():
    sch = row_sums(13).schedule()
    i, _ = loops_of(sch, "C")
    with refused(sch, "the factors don't divide i's 13 iterations"):
        sch.split(i, [None, 4], disable_predication=True)


@pytest.mark.parametrize(("m", "extent"), [(12, "192"), ("n", "16*n")])
def test_fuse(m, extent):
    sch = (program := chain(m)).schedule()
    sch.fuse(*loops_of(sch, "C"))
    assert outline(sch).endswith(f" i_j_fused:{extent}(C)")
    check(sch, program)


def test_fuse_a_spatial_loop_with_a_reduction():
    sch = (program := row_sums()).schedule()
    fused = sch.fuse(*loops_of(sch, "C"))
    assert outline(sch).endswith("i_k_fused:120(C)")
    with refused(sch, 'i_k_fused is a reduction loop of block "C"'):
        sch.parallel(fused)
    check(sch, program)


def test_fuse_and_reorder_refuse():
    sch = matmul(relu=True).schedule()
    (i, j, k), (_, other) = loops_of(sch, "C"), loops_of(sch, "D")
    for loops in (i, k), (j, i):
        with refused(sch, "sch.fuse(", "each loop must be directly inside the one before it"):
            sch.fuse(*loops)
    for step in sch.fuse, sch.reorder:
        with refused(sch, 'some belong to block "C", and some to "D"'):
            step(i, other)
        with refused(sch, "a loop is given twice"):
            step(i, i)
        with refused(sch, "at least one loop"):
            step()


def test_reorder_leaves_the_other_loops_in_place():
    sch = (program := matmul()).schedule()
    i, _, k = loops_of(sch, "C")
    sch.reorder(k, i)
    assert outline(sch).endswith(" k:8(j:16(i:12(C)))")
    check(sch, program)


def test_reorder_the_parts_of_a_ragged_split():
    sch = (program := chain(13)).schedule()
    i, j = loops_of(sch, "C")
    outer, inner = sch.split(i, [None, 4])
    sch.reorder(inner, j, outer)
    assert outline(sch).endswith(" i_1:4(j:16(i_0:4(C)))")
    check(sch, program)


def test_a_scan_runs_across_its_rows():
    sch = (program := scan()).schedule()
    i, j = loops_of(sch, "S")
    for step in sch.parallel, sch.vectorize:
        with refused(sch, 'j carries a dependence in block "S"'):
            step(j)
    sch.reorder(j, i)
    sch.vectorize(i)
    assert outline(sch) == "j:10(i:vectorized 6(S))"
    check(sch, program)


def test_reorder_refuses_to_cross_a_dependence():
    sch = (program := wavefront()).schedule()
    i, j = loops_of(sch, "W")
    with refused(sch, "sch.reorder(j, i): j can't move outside i", 'block "W"', "dependence"):
        sch.reorder(j, i)
    outer, inner = sch.split(i, [None, 2])
    with refused(sch, "i_1 can't move outside i_0"):
        sch.reorder(inner, outer)
    check(sch, program)


@pytest.mark.parametrize(
    ("step", "position", "loops", "lowered"),
    [
        ("parallel", 0, "i:parallel 6(k:20(C))", 'loop.kind = "parallel"'),
        ("vectorize", 0, "k:20(i:vectorized 6(C))", "vector<"),
        ("vectorize", 1, "i:6(k:vectorized 20(C))", "vector.reduction"),
        ("unroll", 1, "i:6(k:unrolled 20(C))", 'loop.kind = "unroll"'),
    ],
)
def test_marks(step, position, loops, lowered):
    sch = (program := row_sums()).schedule()
    getattr(sch, step)(loops_of(sch, "C")[position])
    assert outline(sch).endswith(loops)
    assert lowered in str(passes.run(sch.mod, "bufferize-kernels,flatten-buffers,vectorize-loops"))
    check(sch, program)


def test_vectorize_a_symbolic_extent():
    sch = (program := chain(3, "n")).schedule()
    sch.vectorize(loops_of(sch, "C")[1])
    assert outline(sch).endswith("j:vectorized n(C))")
    check(sch, program)


def test_marks_refuse():
    sch = matmul("n", 16, 100).schedule()
    i, j, k = loops_of(sch, "C")
    with refused(sch, 'sch.parallel(k): k is a reduction loop of block "C"; rfactor it first'):
        sch.parallel(k)
    with refused(sch, "sch.unroll(i): i has n iterations"):
        sch.unroll(i)
    with refused(sch, "k has 100 iterations, and at most 64 unroll; split it"):
        sch.unroll(k)
    sch.vectorize(j)
    with refused(sch, 'sch.vectorize(i): block "C" can have one vectorized loop'):
        sch.vectorize(i)
    with refused(sch, "j is already marked vectorize"):
        sch.parallel(j)
    with refused(sch, "j is already marked vectorize"):
        sch.split(j, [None, 4])


@pytest.mark.parametrize("m", [13, "n"])
def test_fuse_split_bind(m):
    sch = (program := chain(m, 7)).schedule()
    sch.compute_inline(sch.get_block("B"))
    blocks, threads = sch.split(sch.fuse(*loops_of(sch, "C")), [None, 32])
    sch.bind(blocks, "blockIdx.x")
    sch.bind(threads, "threadIdx.x")
    assert 'for i_j_fused_0 in thread("blockIdx.x", ' in str(sch)
    assert 'for i_j_fused_1 in thread("threadIdx.x", 32)' in str(sch)
    check(sch, program)


def test_bind_refuses():
    sch = matmul().schedule()
    i, j, k = loops_of(sch, "C")
    sch.bind(i, "threadIdx.x")
    for loop, axis, reason in [
        (k, "blockIdx.y", 'sch.bind(k, "blockIdx.y"): k is a reduction loop'),
        (j, "warp", "must be blockIdx, threadIdx or vthread"),
        (j, "threadIdx.x", "i is already bound to threadIdx.x"),
        (i, "blockIdx.x", "i is already bound to threadIdx.x"),
    ]:
        with refused(sch, reason):
            sch.bind(loop, axis)


@pytest.mark.parametrize(
    ("value", "attribute"),
    [
        (16, "16"),
        (True, "true"),
        (0.5, "5.000000e-01"),
        (-float("inf"), "0xFFF0000000000000"),
        ("b0", '"b0"'),
        ('é "x"\n', r'"\C3\A9 \22x\22\0A"'),
        ([1, "l1"], '[1, "l1"]'),
    ],
)
def test_annotate(value, attribute):
    sch = (program := row_sums()).schedule()
    sch.annotate(sch.get_block("C"), "on.block", value)
    sch.annotate(loops_of(sch, "C")[1], "on_loop", value)
    assert f"user.on.block = {attribute}" in str(sch.mod)
    assert f"user.on_loop = {attribute}" in str(sch.mod)
    check(sch, program)


def test_a_copy_keeps_its_annotations():
    sch = (program := row_sums()).schedule()
    sch.annotate(sch.cache_read("C", 0, "shared"), "note", 1)
    assert "user.note = 1" in str(sch.mod)
    assert 'user.storage_scope = "shared"' in str(sch.mod)
    check(sch, program)


def test_unannotate():
    sch = (program := row_sums()).schedule()
    plain, C, (i, _) = str(sch.mod), sch.get_block("C"), loops_of(sch, "C")
    for handle in C, i:
        sch.annotate(handle, "note", 1)
        assert "# note=1" in str(sch)
        with refused(sch, 'there is already an annotation "note"'):
            sch.annotate(handle, "note", 2)
        sch.unannotate(handle, "note")
        with refused(sch, "sch.unannotate(", 'there is no annotation "note"'):
            sch.unannotate(handle, "note")
    with refused(sch, "the key must be a name"):
        sch.annotate(C, "two words", 1)
    with refused(sch, "the value must be a number, a string, or a list"):
        sch.annotate(C, "note", {"a": 1})
    assert str(sch.mod) == plain
    check(sch, program)
