"""Inlining, and computing one block inside the loops of another."""

import pytest

from support.schedules import blur, chain, check, loops_of, matmul, outline, refused, scan, softmax


@pytest.mark.parametrize(
    ("step", "block", "statement"),
    [
        ("compute_inline", "B", "C[i, j] = A[i, j] * 2.0 + 1.0"),
        ("reverse_compute_inline", "C", "B[i, j] = A[i, j] * 2.0 + 1.0"),
    ],
)
def test_inline(step, block, statement):
    sch = (program := chain()).schedule()
    getattr(sch, step)(sch.get_block(block))
    assert outline(sch) == f"i:12(j:16({statement[0]}))"
    assert statement in str(sch)
    check(sch, program)


def test_inline_into_a_stencil():
    sch = (program := blur()).schedule()
    sch.compute_inline(sch.get_block("X"))
    assert str(sch).count("A[") == 9
    check(sch, program)


def test_inline_into_two_consumers():
    sch = (program := softmax()).schedule()
    sch.compute_inline(sch.get_block("E"))
    assert str(sch).count("exp(") == 2
    check(sch, program)


def test_reverse_inline_keeps_the_producers_loops():
    sch = (program := chain()).schedule()
    sch.split(loops_of(sch, "B")[1], [None, 4])
    sch.reverse_compute_inline(sch.get_block("C"))
    assert outline(sch) == "i:12(j_0:4(j_1:4(B)))"
    check(sch, program)


@pytest.mark.parametrize(
    ("program", "step", "block", "reason"),
    [
        (chain, "compute_inline", "C", 'block "C" is an output'),
        (softmax, "compute_inline", "S", 'block "S" is a reduction'),
        (scan, "compute_inline", "S", 'block "S" has explicit loops'),
        (chain, "reverse_compute_inline", "B", "must read exactly one other block, not 0"),
        (softmax, "reverse_compute_inline", "Y", "must read exactly one other block, not 2"),
        (softmax, "reverse_compute_inline", "E", 'block "M" is a reduction'),
        (blur, "reverse_compute_inline", "Y", 'must read block "X" at plain axes'),
    ],
)
def test_inline_refuses(program, step, block, reason):
    sch = program().schedule()
    handle = sch.get_block(block)
    with refused(sch, f'sch.{step}("{block}")', reason):
        getattr(sch, step)(handle)


@pytest.mark.parametrize(
    ("position", "keep", "loops"),
    [
        (0, False, "i:12(j:16(B) j:16(C))"),
        (1, False, "i:12(j:16(B C))"),
        (0, True, "i:12(i_1:1(j:16(B)) j:16(C))"),
    ],
)
def test_compute_at(position, keep, loops):
    sch = (program := chain()).schedule()
    sch.compute_at(sch.get_block("B"), loops_of(sch, "C")[position], preserve_unit_loops=keep)
    assert outline(sch) == loops
    check(sch, program)


def test_compute_at_covers_the_halo_of_a_stencil():
    sch = (program := blur()).schedule()
    i, j = loops_of(sch, "Y")
    (io, ii), (jo, ji) = sch.split(i, [None, 5]), sch.split(j, [None, 8])
    sch.reorder(io, jo, ii, ji)
    sch.compute_at(sch.get_block("X"), jo)
    sch.parallel(io)
    assert outline(sch) == "i_0:parallel 3(j_0:2(i:7(j:8(X)) i_1:5(j_1:8(Y))))"
    check(sch, program)


def test_softmax_a_row_at_a_time():
    sch = (program := softmax()).schedule()
    i, _ = loops_of(sch, "Y")
    with refused(sch, 'block "S" reads block "E" outside loop i'):
        sch.compute_at("E", i)
    for name in "SEM":
        sch.compute_at(sch.get_block(name), i)
    assert outline(sch) == "i:6(M k:20(M) j:20(E) S k:20(S) j:20(Y))"
    check(sch, program)


def test_compute_at_refuses():
    sch = chain().schedule()
    B, C, (own, _), (i, j) = sch.get_block("B"), sch.get_block("C"), loops_of(sch, "B"), loops_of(sch, "C")
    with refused(sch, 'sch.compute_at("B", i): i is a loop of block "B" itself'):
        sch.compute_at(B, own)
    with refused(sch, 'block "C" is an output'):
        sch.compute_at(C, own)
    sch.vectorize(j)
    with refused(sch, "inside j, which is vectorized"):
        sch.compute_at(B, j)
    sch.compute_at(B, i)
    with refused(sch, "is stale"):
        sch.parallel(own)


@pytest.mark.parametrize("m", [12, 13, "n"])
def test_reverse_compute_at_fuses_an_epilogue(m):
    sch = (program := matmul(m, relu=True)).schedule()
    i, j, k = loops_of(sch, "C")
    (io, ii), (jo, ji) = sch.split(i, [None, 4]), sch.split(j, [None, 8])
    sch.reorder(io, jo, k, ii, ji)
    sch.reverse_compute_at(sch.get_block("D"), jo)
    assert outline(sch).endswith("(j_0:2(i_1:4(j_1:8(C)) k:8(i_1:4(j_1:8(C))) i:4(j:8(D))))")
    check(sch, program)


def test_reverse_compute_at_refuses():
    sch = matmul(relu=True).schedule()
    C, D, (i, _, k), (other, _) = sch.get_block("C"), sch.get_block("D"), *map(sch.get_loops, "CD")
    with refused(sch, 'block "C" does not read block "D"'):
        sch.reverse_compute_at(C, other)
    sch.reorder(k, i)
    with refused(sch, 'sch.reverse_compute_at("D", i): k is a reduction loop, so block "C" is not finished'):
        sch.reverse_compute_at(D, i)


def test_a_parallel_loop_is_not_handed_to_a_sum_along_it():
    sch = softmax().schedule()
    sch.parallel(along := sch.get_loops(sch.cache_read("M", 0, "local"))[1])
    with refused(sch, 'is a reduction loop of block "M"'):
        sch.reverse_compute_at("M", along)
