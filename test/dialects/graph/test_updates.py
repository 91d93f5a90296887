"""Scatters, running totals, bit operations and the rarer math functions, against numpy."""

import re

import numpy as np
import pytest

from support.graphs import check, random
from tilewright.dialects.graph import elementwise, scans, updates
from tilewright.dialects.graph.declare import OPS

X = random(5, 7)
MATH = {name: getattr(np, name) for name in ["log1p", "expm1", "tan", "sinh", "cosh"]}
MATH |= {f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_math(dtype):
    x = np.array([0, 1, -1, 0.4, -0.6, 1e-10, -3e-5, 2.5, 30, -30, np.nan, np.inf, -np.inf], dtype)
    check(
        lambda x: (*(OPS[f"graph.{name}"](x) for name in MATH), elementwise.atan2(x, elementwise.sin(x))),
        lambda x: (*(oracle(x) for oracle in MATH.values()), np.arctan2(x, np.sin(x))),
        x,
    )


@pytest.mark.parametrize("dtype", ["int8", "uint64"])
def test_bits(dtype):
    names = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]
    a = np.array([0, 1, 5, 7, 8, 63, 64, 100, -1, -128]).astype(dtype)
    check(
        lambda a, b: (*(OPS[f"graph.{name}"](a, b) for name in names), elementwise.bitwise_not(a)),
        lambda a, b: (*(getattr(np, name)(a, b) for name in names), ~a),
        a[:, None],
        a,
    )


def test_bitcast():
    check(lambda x: elementwise.bitcast(x, dtype="int32"), lambda x: x.view("int32"), X)


@pytest.mark.parametrize(("combine", "ufunc"), [("add", np.add), ("maximum", np.maximum)])
def test_scatters_combine_repeated_and_negative_indices(combine, ufunc):
    def function(x, values, indices):
        return (
            updates.scatter_along_axis(x, values, indices, axis=1, combine=combine),
            updates.scatter_nd(
                x, elementwise.cast(OPS["graph.iota"](length=3), dtype="float32"), indices, combine=combine
            ),
        )

    def oracle(x, values, indices):
        along, nd = x.copy(), x.copy()
        ufunc.at(along, (np.arange(3)[:, None], indices), values)
        ufunc.at(nd, tuple(indices.T), np.arange(3))
        return along, nd

    check(function, oracle, X, random(3, 2), np.array([[1, 1], [-1, 6], [1, 1]]), symbolic=[5, 7])


@pytest.mark.parametrize("combine", ["multiply", "minimum", "logaddexp"])
def test_cumulative(combine):
    x = X.copy()
    x[:2, 0], x[2, 1] = -np.inf, np.nan
    oracle = getattr(np, combine).accumulate
    check(lambda x: scans.cumulative(x, axis=0, combine=combine), oracle, x, symbolic=[5])


@pytest.mark.parametrize("symbolic", [[], [21]])
def test_independent_loops_run_in_vectors_and_others_in_order(symbolic):
    def function(x, values, indices):
        totals = (scans.cumulative(x, axis=axis, combine="add") for axis in (0, 1))
        return updates.add_at(x, values, indices, axis=0), *totals

    def oracle(x, values, indices):
        np.add.at(added := x.copy(), indices, values)
        return added, x.cumsum(0), x.cumsum(1)

    exe = check(function, oracle, random(5, 21), random(3, 21), np.array([4, -1, 0]), symbolic=symbolic)
    adds_vectors = [bool(re.search(r"fadd [^<\n]*<\d+ x float>", text)) for text in exe.source("llvm")]
    assert adds_vectors[:3] == [True, False, False]
