"""float16 and bfloat16: every op gives its float32 result, rounded once."""

from functools import partial

import numpy as np
import pytest

import tilewright as tw
from dialects.graph.test_ops import BINARY, ROWS, SPECIAL, SYMBOLIC, UNARY, all_of
from support.graphs import assert_matches, build, check, random, type_of
from tilewright import loop
from tilewright.dialects.graph import contraction, elementwise, reduction
from tilewright.targets import parse_target
from tilewright.tensor_type import HALVES

pytestmark = pytest.mark.parametrize("dtype", HALVES)
# The first row of each op that takes float32.
FLOAT_ROWS = {
    row.id.partition("-")[0]: row for row in ROWS[::-1] if any(x.dtype == "float32" for x in row.values[2])
}


def converted(arrays, source, target):
    return tuple(x.astype(target) if x.dtype == source else x for x in arrays)


def rounded(oracle, dtype):
    def twin(*arrays):
        results = oracle(*converted(arrays, dtype, "float32"))
        return converted(results if isinstance(results, tuple) else (results,), "float32", dtype)

    return twin


@pytest.mark.parametrize(("function", "oracle", "arrays"), FLOAT_ROWS.values())
def test_op(function, oracle, arrays, dtype):
    check(function, rounded(oracle, dtype), *converted(arrays, "float32", dtype), symbolic=SYMBOLIC[:2])


def test_elementwise(dtype):
    x = SPECIAL[np.float32(1e-30) != SPECIAL].astype(dtype)
    check(all_of(UNARY), rounded(lambda x: tuple(oracle(x) for oracle in UNARY.values()), dtype), x)
    twin = rounded(lambda a, b: tuple(getattr(np, name)(a, b) for name in BINARY), dtype)
    check(all_of(BINARY), twin, x[:, None], x)


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64"])
def test_conversions_are_exact(dtype, target):
    if parse_target(target).missing_features():
        pytest.skip(f"this machine can't run code for {target}")
    every = np.arange(2**16, dtype="uint16").view(dtype)
    # Each tie, and its neighbours.
    steps = np.arange(2**19, dtype="uint32") << 12
    singles = np.concatenate([steps - 1, steps, steps + 1, steps | 1 << 31]).view("float32")

    def function(half, single):
        return elementwise.cast(half, dtype="float32"), elementwise.cast(single, dtype=dtype)

    wide, narrow = tw.compile(build(function, type_of(every), type_of(singles)), target)(every, singles)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, every.astype("float32"))
        np.testing.assert_array_equal(narrow.astype("float32"), singles.astype(dtype).astype("float32"))


def test_float64_is_rounded_once(dtype):
    step = {"float16": 2.0**-10, "bfloat16": 2.0**-7}[dtype]
    x = np.array([1 + step / 2 + 1e-12, 1 + step / 2, 1 + 3 * step / 2 - 1e-12, -1e300])
    exe = tw.compile(build(partial(elementwise.cast, dtype=dtype), type_of(x)))
    assert exe(x).astype("float64").tolist() == [1 + step, 1, 1 + step, -np.inf]


def test_sums_accumulate_in_float32(dtype):
    # A running sum in half precision would stop growing at 2048 or 256.
    ones = np.ones((2, 8192), dtype)

    def function(x, y):
        return reduction.reduce_sum(x, axes=[1]), contraction.matmul(x, y)

    expected = np.full((2, 1), 8192, dtype), np.full((2, 2), 8192, dtype)
    check(function, lambda *_: expected, ones, ones.T)


@pytest.mark.parametrize("values", [[-0.1], [3, 3], SPECIAL, random(50)], ids=len)
def test_constants_survive_text_and_folding(values, dtype):
    array = np.array(values, dtype)
    module = tw.parse(str(build(elementwise.negative, array)))
    assert_matches(tw.compile(module)(), -array)


def test_two_widths_do_not_mix(dtype):
    with pytest.raises(tw.Error, match=f"not {dtype} and float32"):
        build(elementwise.add, np.ones(2, dtype), np.ones(2, "float32"))


def test_loop_functions(dtype):
    a, k, x = loop.placeholder((9,), dtype), loop.reduce_axis(9), random(9, dtype=dtype)
    doubled = loop.compute((9,), lambda i: a[i] * 2)
    assert_matches(tw.compile(loop.function([a], [doubled]))(x), x + x)
    with pytest.raises(tw.Error, match=f"can't accumulate in {dtype}"):
        loop.sum(a[k], k)
