"""Products of few rows, in each layout that the default rules tell apart, against numpy in float64."""

import numpy as np
import pytest

import tilewright as tw
from support.programs import module_of
from tilewright import graph
from tilewright.graph import Tensor

FORMS = {
    "plain": lambda a, b: a @ b,
    "transposed": lambda a, b: graph.matmul(a, b, transpose_b=True),
}
SIZES = [{"n": 1, "k": 5, "m": 1}, {"n": 7, "k": 83, "m": 4133}]


def check(form, left, right, dtype):
    module = module_of(
        lambda bb, a, b: graph.relu(FORMS[form](a, b)), a=Tensor(left, dtype), b=Tensor(right, dtype)
    )
    exe, rng = tw.compile(module), np.random.default_rng(0)
    for sizes in SIZES:
        a, b = (
            rng.integers(-4, 5, [sizes.get(n, n) for n in shape]).astype(dtype) for shape in (left, right)
        )
        product = a.astype("float64") @ (b if form == "plain" else b.swapaxes(-1, -2))
        np.testing.assert_array_equal(exe(a, b), np.maximum(product, 0).astype(dtype))
    return module


@pytest.mark.parametrize(
    ("form", "left", "right", "dtype"),
    [
        ("plain", (1, 70), (70, 50), "float32"),
        ("plain", (1, 67), (67, 1001), "float16"),
        ("plain", (2, 3, "k"), ("k", "m"), "float32"),
        ("plain", (8, 9), (9, 300), "float64"),
        ("plain", (2, 3, 1, "k"), (2, 1, "k", 24), "float32"),
        ("transposed", (1, 64), (37, 64), "bfloat16"),
        ("transposed", (5, 96), ("m", 96), "float32"),
        ("transposed", (2, "k"), (19, "k"), "float64"),
        ("transposed", (2, 3, 1, 32), (2, 1, "m", 32), "float32"),
        ("transposed", ("m", 48), (3, 48), "float32"),
        ("transposed", (3, 2), (40, 2), "float32"),
    ],
)
def test_a_matrix_that_meets_few_rows_is_read_where_it_lies(form, left, right, dtype):
    assert "graph.pack" not in str(tw.passes.run(check(form, left, right, dtype), "optimize"))


@pytest.mark.parametrize("rows", [9, "n"])
def test_a_matrix_that_may_meet_many_rows_is_packed(rows):
    module = module_of(lambda bb, a, b: a @ b, a=Tensor((rows, 64)), b=Tensor((64, 64)))
    assert "graph.pack" in str(tw.passes.run(module, "optimize"))


@pytest.mark.parametrize("rows", [1, 2, 8])
def test_a_packed_weight(rows):
    rng = np.random.default_rng(rows)
    x, weight = (rng.integers(-4, 5, shape).astype("float32") for shape in ((rows, 50), (50, 333)))
    np.testing.assert_array_equal(
        tw.compile(module_of(lambda bb, x: x @ weight, x=Tensor(x.shape)))(x), x @ weight
    )


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 512, 333), (1, 513, 64), (2, 1026, 128), (2, 512, 80), ("n", 1030, 512)],
)
def test_a_long_panel_is_read_in_several_streams(rows, depth, columns, dtype):
    rng = np.random.default_rng(0)
    matrix = rng.integers(-2, 3, (depth, columns)).astype(dtype)
    exe = tw.compile(module_of(lambda bb, a: a @ matrix, a=Tensor((rows, depth), dtype)))
    for count in (0, 1, 2, 13) if rows == "n" else [rows]:
        a = rng.integers(-2, 3, (count, depth)).astype(dtype)
        np.testing.assert_array_equal(exe(a), a.astype("float64") @ matrix)
