"""`-libs=cblas` sends matmul to OpenBLAS."""

import itertools
import re
import sys

import numpy as np
import pytest

import tilewright as tw
from support.graphs import assert_matches, random
from support.public_ops import build, check
from tilewright import graph

TARGET = "cpu -libs=cblas"
M, N, K = SYMBOLIC = 13, 37, 19


def library_calls(module):
    text = str(tw.passes.run(module, "optimize", target=TARGET))
    assert "graph.transpose" not in text
    return re.findall(r"cblas\.(\w+\.\w+)", text)


@pytest.mark.parametrize(("dtype", "routine"), [("float32", "sgemm"), ("float64", "dgemm")])
@pytest.mark.parametrize(
    "batches", [((), ()), ((3,), ()), ((), (3,)), ((2, 3), (2, 3)), ((2, 1), (3,))], ids=str
)
def test_layouts(dtype, routine, batches):
    a, b = random(*batches[0], M, K, dtype=dtype), random(*batches[1], K, N, dtype=dtype)

    def function(a, at, b, bt):
        return [
            graph.matmul([a, at][p], [b, bt][q], p, q) for p, q in itertools.product([False, True], repeat=2)
        ]

    arrays = a, a.mT, b, b.mT
    assert library_calls(build(function, *arrays)) == [
        f"{routine}.{flags}" for flags in ("nn", "nt", "tn", "tt")
    ]
    check(function, lambda *_: [a @ b] * 4, *arrays, symbolic=[M, 3], target=TARGET)


def test_sizes_of_zero_and_one(capfd):
    module = build(graph.matmul, random(2, M, K), random(2, K, N), symbolic=[2, *SYMBOLIC])
    exe = tw.compile(module, TARGET)
    for count, m, k, n in itertools.product([0, 1, 3], repeat=4):
        a, b = random(count, m, k), random(count, k, n)
        assert_matches(exe(a, b), a @ b)
    assert capfd.readouterr() == ("", "")  # OpenBLAS prints its complaints.


def test_between_kernels_and_with_weights():
    weight = random(N, K)
    check(
        lambda x: graph.relu(graph.dense(x + 1, weight)),
        lambda x: np.maximum((x + 1) @ weight.T, 0),
        random(M, K),
        target=TARGET,
    )


def test_the_inner_sizes_are_still_checked():
    exe = tw.compile(build(graph.matmul, random(2, M), random(K, 2), symbolic=SYMBOLIC), TARGET)
    with pytest.raises(tw.Error, match="needs"):
        exe(random(2, M), random(K, 2))


@pytest.mark.parametrize("dtype", ["int32", "float16"])
def test_other_types_keep_their_kernels(dtype):
    assert library_calls(build(graph.matmul, random(M, K, dtype=dtype), random(K, N, dtype=dtype))) == []


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy_openblas32", None)
    with pytest.raises(tw.Error, match=r"pip install 'tilewright\[blas\]'$"):
        tw.compile(build(graph.matmul, random(M, K), random(K, N)), TARGET)


@pytest.mark.parametrize(
    ("target", "message"),
    [("cpu -libs=mkl", "no op is implemented with it; there are: cblas"), ("cpu -O3", 'can\'t read "-O3"')],
)
def test_bad_options(target, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(build(graph.exp, random(M)), target)
