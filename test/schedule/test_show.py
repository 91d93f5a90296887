"""The loops as `show` prints them."""

import pytest

import tilewright as tw
from support.schedules import blur, check, loops_of, matmul, scan
from tilewright import loop


def test_show(capsys):
    sch = (program := matmul(13, 16, "n")).schedule()
    i, j, k = loops_of(sch, "C")
    outer, inner = sch.split(i, [None, 4])
    sch.reorder(outer, k, inner, j)
    sch.parallel(outer)
    sch.unroll(inner)
    sch.vectorize(j)
    sch.show()
    assert capsys.readouterr().out.splitlines() == [
        "def main(A: float32(13, n), B: float32(n, 16)):",
        "    for i_0 in parallel(4):",
        "        for i_1 in unrolled(4):",
        "            for j in vectorized(16):",
        "                if 4*i_0 + i_1 < 13:",
        "                    C[4*i_0 + i_1, j] = 0.0",
        "    for i_0 in parallel(4):",
        "        for k in range(n):",
        "            for i_1 in unrolled(4):",
        "                for j in vectorized(16):",
        "                    if 4*i_0 + i_1 < 13:",
        "                        C[4*i_0 + i_1, j] += A[4*i_0 + i_1, k] * B[k, j]",
        "    return C",
    ]
    check(sch, program)


def test_a_block_inside_another_shows_the_part_that_it_computes():
    sch = blur().schedule()
    sch.compute_at("X", loops_of(sch, "Y")[0])
    assert str(sch).splitlines()[1:5] == [
        "    for i in range(12):",
        "        for i_1 in range(3):",
        "            for j in range(16):",
        "                X[i + i_1, j] = A[i + i_1, j] + A[i + i_1, j + 1] + A[i + i_1, j + 2]",
    ]


def test_explicit_loops():
    assert [line.strip() for line in str(scan().schedule()).splitlines()[1:-1]] == [
        "for i in range(6):",
        "for j in range(10):",
        "t1 = S[i, j - 1] if j >= 1 else 0.0",
        "S[i, j] = A[i, j] + ((t1 if j >= 1 else out_of_range()) if j >= 1 else 0.0)",
    ]


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (lambda A, i: A[i] - (A[0] + A[1]), "A[i] - (A[0] + A[1])"),
        (lambda A, i: -(A[i] + 1) * 2, "-(A[i] + 1.0) * 2.0"),
        (lambda A, i: loop.select((i > 0) & (i < 3), A[i], 0), "A[i] if (i >= 1) & (i < 3) else 0.0"),
        (lambda A, i: loop.maximum(loop.exp(A[i]), 1), "max(exp(A[i]), 1.0)"),
        (lambda A, i: A[(i + 1) % 4] > 0, "A[(i + 1) % 4] > 0.0"),
    ],
)
def test_expressions(rule, text):
    A = loop.placeholder((4,), name="A")
    sch = tw.Schedule(loop.function([A], [loop.compute((4,), lambda i: rule(A, i), name="B")]))
    assert str(sch).splitlines()[2].strip() == f"B[i] = {text}"
