"""Reductions of the same data share a loop, and a layer norm's lose nothing by it."""

import numpy as np
import pytest

import tilewright as tw
from support import oracles
from support.graphs import random
from support.programs import module_of
from tilewright import graph, loop, passes, tuning

TO_VECTORS = "default-schedule,bufferize-kernels,remap-loops,flatten-buffers,vectorize-loops"


def reduction_loops(kernel):
    return str(passes.run(kernel, TO_VECTORS)).count("iter_args")


@pytest.mark.parametrize(("dtype", "loops"), [("float32", 1), ("float64", 2)])
def test_layer_norm_with_a_large_mean_or_an_outlier(dtype, loops):
    types = {"x": graph.Tensor(("rows", "n"), dtype), "ones": graph.Tensor(("n",), dtype)}
    module = module_of(lambda _, x, ones: graph.layer_norm(x, ones, ones), **types)
    assert reduction_loops(tuning.extract_tasks(module)[0].mod) == loops
    executable = tw.compile(module)
    for length in 1, 37, 20011:
        x, ones = random(7, length), np.ones(length)
        x[1], x[2], x[3], x[4] = x[1] / 10 + 1e4, x[2] - 1e7, 2.0**99, x[4] * 1e15
        x[5, 0], x[6, 1:] = 1e6, x[6, 1:] / 100 + 1e3
        wanted = oracles.layer_norm(x.astype("float64"), ones, ones, epsilon=1e-5)
        np.testing.assert_allclose(executable(x.astype(dtype), ones.astype(dtype)), wanted, 1e-6, 1e-6)
    assert executable(np.ones((3, 0), dtype), np.ones(0, dtype)).shape == (3, 0)


@pytest.mark.parametrize(("is_dependent", "loops"), [(False, 1), (True, 2)])
def test_only_independent_reductions_share_a_loop(is_dependent, loops):
    X, k = loop.placeholder((3, "n"), name="X"), loop.reduce_axis("n")
    Top = loop.compute((3,), lambda i: loop.max(X[i, k], k), name="Top")
    Sum = loop.compute((3,), lambda i: loop.sum(X[i, k] - (Top[i] if is_dependent else 1), k), name="Sum")
    kernel = loop.function([X], [loop.compute((3,), lambda i: Top[i] * Sum[i], name="Y")])
    assert reduction_loops(kernel) == loops
    executable = tw.compile(kernel)
    for x in random(3, 5), random(3, 101) - 9:
        top = x.max(1, keepdims=True)
        np.testing.assert_allclose(executable(x), (top * (x - (top if is_dependent else 1))).sum(1), 1e-5)
