"""Explicit loops with stores, against numpy."""

import numpy as np
import pytest

import tilewright as tw
from support.graphs import assert_matches, random
from tilewright import loop


def compiled(inputs, shape, dtype, fill):
    module = loop.function(inputs, [loop.explicit(shape, dtype, fill, name="out")])
    assert str(tw.parse(str(module))) == str(module)
    assert "out[" in str(tw.Schedule(module))
    return tw.compile(module)


def test_a_scan_between_two_computes():
    A = loop.placeholder((3, "n"), name="A")
    B = loop.compute(A.shape, lambda i, j: A[i, j] * 2)

    def fill(out):
        for i in loop.serial(3):
            out[i, 0] = B[i, 0]
            for j in loop.serial(1, A.shape[1]):
                out[i, j] = out[i, j - 1] + B[i, j]

    S = loop.explicit(A.shape, "float32", fill)
    exe = tw.compile(loop.function([A], [loop.compute(A.shape, lambda i, j: S[i, j] + 1)]))
    for a in random(3, 17), random(3, 1):
        assert_matches(exe(a), (a * 2).cumsum(1) + 1)


def test_a_histogram():
    A = loop.placeholder(("n",), "int32", name="A")

    def fill(out):
        for i in loop.serial(A.shape[0]):
            out[A[i]] += 1

    exe, values = compiled([A], (10,), "int64", fill), np.abs(random(100, dtype="int32"))
    for bad in 10, -1:
        with pytest.raises(tw.Error, match=f"{bad}.* 10"):
            exe(np.array([1, bad], "int32"))
    assert_matches(exe(values), np.bincount(values, minlength=10))
    assert_matches(exe(values[:0]), np.zeros(10, "int64"))


def test_a_scatter_keeps_the_last_store_and_skips_what_is_masked():
    A, places = loop.placeholder((5, 9), name="A"), loop.placeholder((5,), "int64", name="places")

    def fill(out):
        for i in loop.serial(5):
            for j in loop.serial(9):
                with loop.when(places[i] >= 0):
                    out[places[i], j] = A[i, j]

    a = random(5, 9)
    actual = compiled([A, places], (4, 9), "float32", fill)(a, np.array([2, -1, 0, 2, 3]))
    assert_matches(actual, np.stack([a[2], a[0] * 0, a[3], a[4]]))


def test_a_sparse_product_whose_bounds_are_data():
    X, values = loop.placeholder((4,), name="x"), loop.placeholder(("nnz",), name="values")
    starts, columns = (
        loop.placeholder((4,), "int32", "starts"),
        loop.placeholder(("nnz",), "int32", "columns"),
    )

    def fill(out):
        for i in loop.serial(3):
            for p in loop.serial(starts[i], starts[i + 1]):
                out[i] += values[p] * X[columns[p]]

    exe = compiled([starts, columns, values, X], (3,), "float32", fill)
    dense, x = np.array([[1, 0, 2, 0], [0, 0, 0, 0], [0, 3, 4, 5]], "float32"), random(4)
    entries = dense.nonzero()[1].astype("int32"), dense[dense != 0]
    assert_matches(exe(np.array([0, 2, 2, 5], "int32"), *entries, x), dense @ x)
    with pytest.raises(tw.Error, match=r"5.* 5"):
        exe(np.array([0, 2, 2, 6], "int32"), *entries, x)


def test_a_sort_that_swaps():
    A = loop.placeholder((3, "n"), name="A")
    n = A.shape[1]

    def fill(out):
        for row in loop.serial(3):
            for i in loop.serial(n):
                out[row, i] = A[row, i]
            for i in loop.serial(n):
                for j in loop.serial(n - 1 - i):
                    with loop.when(out[row, j] > out[row, j + 1]):
                        out[row, j], out[row, j + 1] = out[row, j + 1], out[row, j]

    exe = compiled([A], A.shape, "float32", fill)
    for size in 13, 1, 0:
        assert_matches(exe(a := random(3, size)), np.sort(a))


def breaks(out):
    for i in loop.serial(4):
        out[i] = 1
        break


def leaks_a_counter(out):
    for i in loop.serial(4):
        out[i] = 1
    out[i] = 2


def leaks_a_read(out):
    for i in loop.serial(4):
        last = out[i]
    out[0] = last


def stores_another_type(out):
    out[0] = loop.cast(1, "int32")


def branches_in_python(out):
    if out[0] > 0:
        out[1] = 1


@pytest.mark.parametrize(
    ("fill", "reason"),
    [
        (breaks, "break and return can't leave a loop.serial"),
        (leaks_a_counter, "an axis is used outside its own"),
        (leaks_a_read, "read inside a loop or a condition is used after it"),
        (stores_another_type, "holds float32, not int32"),
        (branches_in_python, "has no value until it runs"),
        (None, "needs a function that fills it"),
    ],
)
def test_a_mistake(fill, reason):
    with pytest.raises(tw.Error, match=reason):
        loop.function([], [loop.explicit((4,), "float32", fill)])


def test_a_loop_outside_explicit():
    with pytest.raises(tw.Error, match="belong in the function that loop"):
        list(loop.serial(4))
