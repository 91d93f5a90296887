"""Products of one operand with several constants become one, where that gains, and give what numpy does."""

import numpy as np
import pytest

import tilewright as tw
from support.graphs import assert_matches, random
from support.programs import module_of
from tilewright import graph, passes

WQ, WK, WV = random(24, 40), random(7, 24), random(24, 19)
BQ, BV = random(40), random(1, 1, 19)


def projections(_, x):
    return x @ WQ + BQ, graph.dense(x, WK), graph.relu(BV + x @ WV)


def count_of_products(code, shape, target="cpu", **more):
    module = module_of(code, x=graph.Tensor(shape), **more)
    return str(passes.run(module, "expand-dense,simplify,merge-products", target=target)).count(
        "graph.matmul"
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_widths_biases_and_views_that_differ(dtype):
    wq, wk, wv, bq, bv, x = (each.astype(dtype) for each in (WQ, WK, WV, BQ, BV, random(2, 3, 24)))

    def code(_, x):
        q = x @ wq + bq
        return q, graph.dense(x, wk), graph.relu(bv + x @ wv), q @ wq.T, q @ (wq.T * 2) + x

    module = module_of(code, x=graph.Tensor(x.shape, dtype))
    assert str(passes.run(module, "optimize")).count("graph.matmul") == 3
    q = x @ wq + bq
    wanted = q, x @ wk.T, np.maximum(bv + x @ wv, 0), q @ wq.T, q @ (wq.T * 2) + x
    for found, each in zip(tw.compile(module)(x), wanted, strict=True):
        assert_matches(found, each)


def test_a_cpu_merges_few_rows_and_a_gpu_any():
    assert count_of_products(projections, (2, 16, 24)) == 1
    for shape in (2, 17, 24), (1, "n", 24):
        assert count_of_products(projections, shape) == 3
        assert count_of_products(projections, shape, "cuda:sm_90") == 1


def test_inputs_and_gates_stay_apart():
    assert count_of_products(lambda _, x, w: (x @ w, x @ WQ), (3, 24), w=graph.Tensor((24, 5))) == 2
    assert count_of_products(lambda _, x: graph.sigmoid(x @ WQ) * (x @ -WQ), (3, 24)) == 2
