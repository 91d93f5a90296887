"""The default rule copies the panels of a loop function's product, if many rows use them."""

import numpy as np
import pytest

import tilewright as tw
from tilewright import loop


def check(function, shapes, expected, dtype="float32", copies=True):
    """Small whole numbers make every sum exact."""
    inputs = [loop.placeholder(shape, dtype, name=f"x{k}") for k, shape in enumerate(shapes)]
    module = loop.function(inputs, [function(*inputs)])
    scheduled = str(tw.passes.run(module, "default-schedule", target="cpu:x86-64-v3"))
    assert any(f"x{k}_local" in scheduled for k in range(len(shapes))) == copies
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-2, 3, [3 if n == "n" else n for n in shape]).astype(dtype) for shape in shapes]
    for threads in 1, 2:
        found = tw.compile(module, threads=threads)(*arrays)
        np.testing.assert_array_equal(found, expected(*(each.astype("float64") for each in arrays)))


def product(a, b):
    k = loop.reduce_axis(b.shape[0])
    return loop.compute((a.shape[0], b.shape[1]), lambda i, j: loop.sum(a[i, k] * b[k, j], k))


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype"),
    [(64, 128, 128, "float32"), (401, 67, 133, "float32"), (71, 90, 77, "float64"), (65, 130, 131, "int32")],
)
def test_a_product(rows, depth, columns, dtype):
    check(product, [(rows, depth), (depth, columns)], np.matmul, dtype)


@pytest.mark.parametrize(("rows", "depth"), [(63, 128), (64, 16), ("n", 128)])
def test_few_rows_or_a_small_matrix_get_no_copy(rows, depth):
    check(product, [(rows, depth), (depth, 128)], np.matmul, copies=False)


def test_batches_with_matrices_of_their_own():
    def function(a, b):
        k = loop.reduce_axis(100)
        return loop.compute((a.shape[0], 70, 90), lambda n, i, j: loop.sum(a[n, i, k] * b[n, k, j], k))

    check(function, [("n", 70, 100), ("n", 100, 90)], np.matmul)


@pytest.mark.parametrize(("height", "width"), [(9, 9), (29, 15), (2, 200)])
def test_a_convolution(height, width):
    def function(x, w):
        r, c = loop.reduce_axis(3), loop.reduce_axis(40)
        shape = height, width, 83
        return loop.compute(shape, lambda h, v, f: loop.sum(x[h + r, v, c] * w[r, c, f], [r, c]))

    shapes = [(height + 2, width, 40), (3, 40, 83)]
    check(function, shapes, lambda x, w: sum(x[r : r + height] @ w[r] for r in range(3)))


def test_a_matrix_that_is_also_added_to_the_sums():
    def function(a, b):
        sums = product(a, b)
        return loop.compute(sums.shape, lambda i, j: sums[i, j] + b[i, j])

    check(function, [(100, 100), (100, 100)], lambda a, b: a @ b + b)


def test_a_matrix_times_itself():
    check(lambda a: product(a, a), [(100, 100)], lambda a: a @ a, copies=False)
