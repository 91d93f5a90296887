"""Every graph op, compiled and run against numpy, with static and with symbolic shapes."""

from functools import partial

import numpy as np
import pytest

import tilewright as tw
from support import oracles
from support.graphs import assert_matches, build, check, random
from tilewright.dialects.graph import (
    contraction,
    elementwise,
    indexing,
    movement,
    ops,
    reduction,
    sorting,
    window,
)
from tilewright.dialects.graph.declare import OPS
from tilewright.dialects.graph.dense import dense
from tilewright.dialects.types import type_of
from tilewright.tensor_type import DTYPES, INTEGERS

# These sizes become symbols. They are prime, so every vector and tile has a tail.
M, N, K = SYMBOLIC = 13, 37, 19
SPECIAL = np.array([0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, np.nan, np.inf, -np.inf, 1e-30, 30], "float32")
X, Y, ROW = random(M, N), random(M, N, seed=1), random(N)
BITS = random(M, N, dtype="bool"), random(N, dtype="bool")

UNARY = {
    "negative": np.negative,
    "absolute": np.abs,
    "relu": lambda x: np.maximum(x, 0),
    "floor": np.floor,
    "ceil": np.ceil,
    "rint": np.rint,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": oracles.erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "gelu": oracles.gelu,
    "gelu_tanh": oracles.gelu_tanh,
    "isnan": np.isnan,
}
BINARY = ["add", "subtract", "multiply", "divide", "fmod", "remainder", "power", "maximum", "minimum"]
BINARY += ["floor_divide", "equal", "less", "less_equal"]


def all_of(names):
    return lambda *operands: tuple(OPS[f"graph.{name}"](*operands) for name in names)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_unary(dtype):
    x = np.concatenate([SPECIAL, 3 * ROW]).astype(dtype)
    check(all_of(UNARY), lambda x: tuple(oracle(x) for oracle in UNARY.values()), x, symbolic=[len(x)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_binary(dtype):
    values = SPECIAL[np.float32(1e-30) != SPECIAL].astype(dtype)
    check(
        all_of(BINARY),
        lambda a, b: tuple(getattr(np, name)(a, b) for name in BINARY),
        values[:, None],
        values,
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_never_trap(dtype):
    limits = np.iinfo(dtype)
    values = np.array(
        [limits.min, limits.max, limits.max - 1, 0, 1, 2, 7, *([-1, -7] if limits.min else [])], dtype
    )
    names = [name for name in BINARY if name != "power"]

    def oracle(name, a, b):
        return (a - np.fmod(a, b)) // b if name == "divide" else getattr(np, name)(a, b)

    check(all_of(names), lambda a, b: tuple(oracle(name, a, b) for name in names), values[:, None], values)


@pytest.mark.parametrize("source", DTYPES)
def test_cast(source):
    x = np.array([0, 1, 2.7, 100.5, 127], "float64").astype(source)
    check(
        lambda x: tuple(elementwise.cast(x, dtype=dtype) for dtype in DTYPES),
        lambda x: tuple(x.astype(dtype) for dtype in DTYPES),
        x,
    )


def test_cast_to_integers_saturates():
    x = np.array([np.nan, np.inf, -np.inf, 3e9, -3e9, -1.9], "float32")
    expected = np.array([0, 2**31 - 1, -(2**31), 2**31 - 1, -(2**31), -1], "int32")
    check(partial(elementwise.cast, dtype="int32"), lambda _: expected, x)


def row(op, oracle, *arrays, **attributes):
    """An attribute that is a function is given the first operand's shape, which may be symbolic."""

    def settings(shape):
        return {key: value(*shape) if callable(value) else value for key, value in attributes.items()}

    return pytest.param(
        lambda *values: op(*values, **settings(type_of(values[0]).shape)),
        lambda *values: oracle(*values, **settings(values[0].shape)),
        arrays,
        id=f"{op.name}-{'-'.join('x'.join(map(str, a.shape)) + a.dtype.char for a in arrays)}",
    )


def reducing(function):
    return lambda x, axes: function(x, tuple(axes), keepdims=True).astype(x.dtype)


def conv_row(x, w, stride=1, dilation=1, pad=(0, 0), groups=1):
    count = len(x) - 2
    steps = {"strides": [stride] * count, "dilations": [dilation] * count, "groups": groups}
    return row(
        window.conv,
        oracles.conv,
        random(*x),
        random(*w),
        before=[pad[0]] * count,
        after=[pad[1]] * count,
        **steps,
    )


def pool_row(op, oracle, x, sizes):
    spatial = [int(size > 1) for size in sizes]
    steps = {"strides": [1 + s for s in spatial], "dilations": [1] * len(sizes)}
    return row(op, oracle, random(*x), window=sizes, before=spatial, after=spatial, **steps)


def some_indices(*shape, extent, dtype="int64"):
    return np.random.default_rng(0).integers(-extent, extent, shape).astype(dtype)


def true_positions(mask):
    return np.concatenate([np.flatnonzero(mask), np.zeros((~mask).sum(), int), [mask.sum()]])


WITH_NAN = np.where(X > 2, np.float32("nan"), X)
ROWS = [
    row(elementwise.logical_and, np.logical_and, *BITS),
    row(elementwise.logical_or, np.logical_or, *BITS),
    row(elementwise.logical_xor, np.logical_xor, *BITS),
    row(elementwise.logical_not, np.logical_not, BITS[0]),
    row(elementwise.where, np.where, BITS[1], X, random(M, 1)),
    row(elementwise.ewise_fma, lambda a, b, c: a * b + c, X, ROW, random(M, 1)),
    row(elementwise.power, np.power, random(M, N, dtype="int64"), np.arange(N) * 3),
    row(elementwise.add, np.add, random(), random()),
    row(elementwise.add, np.add, random(300_001), random()),
    row(elementwise.add, np.add, random(0, N), ROW),
    row(movement.reshape, np.reshape, random(M, 6, N), shape=lambda a, b, c: (2 * a, 3 * c)),
    row(movement.transpose, np.transpose, random(K, M, N), axes=(2, 0, 1)),
    row(movement.transpose, np.transpose, BITS[0], axes=(1, 0)),
    row(movement.broadcast_to, np.broadcast_to, random(M, 1), shape=lambda m, _: (3, m, m)),
    row(
        movement.strided_slice,
        lambda x, **_: x[::-1, 1::2],
        X,
        starts=lambda m, n: (m - 1, 1),
        sizes=lambda m, n: (m, n // 2),
        steps=(-1, 2),
    ),
    row(movement.concat, lambda a, b, axis: np.concatenate([a, b], axis), X, random(M, K), axis=1),
    row(movement.concat, lambda a, b, axis: np.concatenate([a, b], axis), X, random(1, N), axis=0),
    row(movement.concat, lambda a, b, axis: np.concatenate([a, b], axis), random(M, 0), X, axis=1),
    row(
        movement.pad,
        lambda x, v, **_: np.pad(x[1:], [(0, 2), (3, 20)], constant_values=v),
        X,
        random(),
        before=(-1, 3),
        after=(2, 20),
    ),
    row(indexing.take, np.take, X, some_indices(2, K, extent=M), axis=0),
    row(indexing.take, np.take, X, some_indices(K, extent=N, dtype="int32"), axis=1),
    row(indexing.take_along_axis, np.take_along_axis, X, some_indices(M, K, extent=N), axis=1),
    row(
        indexing.gather_nd,
        lambda x, i, **_: x[i[:, 0], i[:, 1]],
        random(M, N, 3),
        some_indices(K, 2, extent=M),
        batch_dims=0,
    ),
    row(reduction.reduce_sum, reducing(np.sum), random(M, K, N), axes=(2,)),
    row(reduction.reduce_sum, reducing(np.sum), random(M, K, N), axes=(0, 1)),
    row(reduction.reduce_sum, reducing(np.sum), random(M, K, N, dtype="int64"), axes=(0, 1, 2)),
    row(reduction.reduce_sum, reducing(np.sum), random(M, 0), axes=(1,)),
    row(reduction.reduce_mean, reducing(np.mean), random(M, N, K), axes=(0, 2)),
    row(reduction.reduce_max, reducing(np.max), WITH_NAN, axes=(1,)),
    row(reduction.reduce_max, reducing(np.max), random(M, N, dtype="uint8"), axes=(1,)),
    row(reduction.reduce_min, reducing(np.min), WITH_NAN, axes=(0,)),
    row(reduction.reduce_min, reducing(np.min), X > -2, axes=(1,)),
    row(reduction.cumsum, np.cumsum, random(M, N, dtype="int64"), axis=1),
    row(reduction.cumsum, np.cumsum, X, axis=0),
    row(reduction.reduce_prod, reducing(np.prod), X, axes=(1,)),
    row(reduction.argmax, partial(np.argmax, keepdims=True), WITH_NAN, axis=1),
    row(reduction.argmax, partial(np.argmax, keepdims=True), BITS[0], axis=0),
    row(reduction.argmin, partial(np.argmin, keepdims=True), random(M, K, N, dtype="int8"), axis=1),
    row(reduction.argmin, partial(np.argmin, keepdims=True), random(N), axis=0),
    row(sorting.sort, np.sort, WITH_NAN, axis=1),
    row(sorting.sort, np.sort, random(100_003), axis=0),
    row(sorting.sort, np.sort, random(M, 0), axis=1),
    row(sorting.sort, np.sort, random(M, 1), axis=1),
    row(sorting.argsort, partial(np.argsort, stable=True), random(M, N, 2, dtype="uint8"), axis=1),
    row(sorting.true_positions, true_positions, BITS[1]),
    row(reduction.softmax, oracles.softmax, 50 * random(K, M, N), axis=2),
    row(reduction.softmax, oracles.softmax, random(K, M, N), axis=1),
    row(reduction.softmax, oracles.softmax, random(N), axis=0),
    row(reduction.softmax, oracles.softmax, random(M, 2), axis=1),
    row(reduction.softmax, oracles.softmax, random(M, 1), axis=1),
    row(reduction.softmax, oracles.softmax, random(M, 50_000), axis=1),
    row(reduction.log_softmax, lambda x, axis: np.log(oracles.softmax(x, axis)), X, axis=1),
    row(reduction.layer_norm, oracles.layer_norm, 100 + random(K, M, N), ROW, -ROW, epsilon=1e-5),
    row(dense, np.inner, random(3, M, K), random(N, K)),
    row(contraction.matmul, np.matmul, random(M, K), random(K, N)),
    row(contraction.matmul, np.matmul, random(1, K), random(K, N)),
    row(contraction.matmul, np.matmul, random(M, N), random(N, 1)),
    row(contraction.matmul, np.matmul, random(M, 1), random(1, N)),
    row(contraction.matmul, np.matmul, random(M, 0), random(0, N)),
    row(contraction.matmul, np.matmul, random(3, M, K), random(K, 100)),
    row(contraction.matmul, np.matmul, random(2, 1, M, K), random(3, K, N)),
    row(contraction.matmul, np.matmul, random(M, K, dtype="int32"), random(K, N, dtype="int32")),
    row(
        contraction.matmul, np.matmul, random(211, 1100, dtype="float64"), random(1100, 150, dtype="float64")
    ),
    conv_row((2, 3, M, K), (20, 3, 3, 3), pad=(1, 1)),
    conv_row((M, 5, K, N), (7, 5, 3, 2), stride=2, dilation=2, pad=(0, 3)),
    conv_row((1, 24, M, M), (40, 24, 1, 1), stride=2),
    conv_row((2, 6, N), (9, 2, 5), groups=3, pad=(2, 2)),
    conv_row((1, 21, M, K), (21, 1, 3, 3), groups=21, stride=2, pad=(1, 1)),
    conv_row((1, 4, M, K), (8, 1, 3, 3), groups=4),
    conv_row((1, 2, 5, 6, M), (3, 2, 2, 3, 3), pad=(1, 0)),
    conv_row((1, K, 6, 6), (M, K, 3, 3), pad=(1, 1)),
    pool_row(window.window_max, oracles.window_max, (2, 3, M, N), (1, 1, 3, 3)),
    pool_row(window.window_max, oracles.window_max, (2, M, K, N), (1, 3, 3, 1)),
    pool_row(window.window_sum, oracles.window_sum, (2, 3, N), (1, 1, 9)),
]


@pytest.mark.parametrize(
    "symbolic", [pytest.param((), marks=pytest.mark.models), SYMBOLIC], ids=["static", "symbolic"]
)
@pytest.mark.parametrize(("function", "oracle", "arrays"), ROWS)
def test_op(function, oracle, arrays, symbolic):
    check(function, oracle, *arrays, symbolic=symbolic, threads=2)


def test_folding_gives_what_running_gives():
    rows = [param.values for param in ROWS[::5]]
    for function, oracle, arrays in rows:
        module = build(function, *arrays)
        assert "func.call" not in str(tw.passes.run(module, "optimize"))
        assert_matches(tw.compile(module)(), oracle(*arrays))


@pytest.mark.parametrize(
    ("shape", "dtype", "counts"),
    [((3, N, 2), "float32", [1, 2, 7, 8, N]), ((2, 1009), "float16", [300]), ((M, N), "uint8", [16])],
)
def test_top_positions_with_ties_and_nan(shape, dtype, counts):
    x = np.random.default_rng(0).integers(0, shape[1] // 3, shape).astype(dtype)
    x[1] = np.sort(x[1], axis=0)
    if x.dtype.kind == "f":
        x[0, ::11] = np.nan
    keys = np.nan_to_num(x.astype("float64"), nan=1e9)
    orders = [np.argsort(each, axis=1, stable=True) for each in (keys, -keys)]
    cases = [(count, largest) for count in counts for largest in (0, 1)]
    check(
        lambda x: tuple(sorting.top_positions(x, axis=1, count=k, largest=largest) for k, largest in cases),
        lambda _: tuple(orders[largest][:, :k] for k, largest in cases),
        x,
        symbolic=SYMBOLIC,
        threads=2,
    )


def test_sizes_as_data():
    def function(x):
        m, n = type_of(x).shape
        return movement.iota(length=m + n), movement.size_value(value=(m - n) // 5)

    check(function, lambda _: (np.arange(M + N), np.int64((M - N) // 5)), X, symbolic=SYMBOLIC)


@pytest.mark.parametrize("axis", [0, pytest.param(1, marks=pytest.mark.models)])
def test_concatenate_many(axis):
    arrays = [random(*np.roll([size, 5], axis), seed=size) for size in (1, 9, 2, 17, 1, 1, 8)] * 10
    check(lambda *xs: ops.concatenate(xs, axis), lambda *xs: np.concatenate(xs, axis), *arrays)
