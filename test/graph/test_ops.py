"""The public ops against numpy."""

import itertools
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from support import oracles
from support.graphs import assert_all_match, random
from support.public_ops import build, check
from tilewright import graph
from tilewright.graph import ops
from tilewright.tensor_type import DTYPES, FLOATS, HALVES, NUMBERS, accumulator

M, N, K = SYMBOLIC = 5, 11, 7
X, ROW, CUBE = random(M, N), random(N), random(M, K, N)
WHOLE, BITS = random(M, N, dtype="int32"), random(M, N, dtype="bool")
PICKS = np.array([[0, -1, 2], [4, 4, -5]])
UNARY = "isnan negative absolute floor ceil rint sqrt exp log sin cos tanh"
BINARY = "add subtract multiply divide floor_divide remainder power maximum minimum"
COMPARISONS = "equal not_equal less less_equal greater greater_equal"


def each(module, names, *operands, **options):
    return [getattr(module, name)(*operands, **options) for name in names.split()]


# The first argument is `graph` or `np`.
LIKE_NUMPY = {
    "unary": (lambda m, x: each(m, UNARY, x), X),
    "binary": (lambda m, x, y: each(m, f"{BINARY} {COMPARISONS}", x, y), X, ROW),
    "logical": (
        lambda m, x: [*each(m, "logical_and logical_or logical_xor", x, x[0]), m.logical_not(x), ~x & True],
        BITS,
    ),
    "numbers": (lambda m, x, i: [2 - x / 3, 2**x, x // 0.1, -(i**3) % 4, 7 // i, abs(i) >= 2], X, WHOLE),
    "sizes": (lambda m, i: [i.shape[1] // i, i.shape[1] % i], WHOLE),
    "where": (lambda m, x: [m.where(x > 0, x, 0), m.clip(x, -1, 0.5), m.clip(x, None, x[0])], X),
    "astype": (lambda m, x: [m.astype(x, "int8"), m.astype(x, np.float64), m.astype(x, bool)], 9 * X),
    "creation": (
        lambda m, x: [m.zeros(x.shape, "int8"), m.ones(3, "bool"), m.full(x.shape, 2.5, "float64")],
        X,
    ),
    "arange": (
        lambda m, x: [
            m.arange(x.shape[1]),
            m.arange(x.shape[1], 1, -3),
            m.arange(0, 1, 0.3, dtype="float32"),
        ],
        X,
    ),
    "reshape": (lambda m, x: [m.reshape(x, -1), m.reshape(x, (x.shape[0], -1, 1)), m.transpose(x)], CUBE),
    "unit axes": (
        lambda m, x: [m.expand_dims(x, (0, -1)), m.squeeze(x), m.squeeze(x, 1), m.transpose(x, (-1, 0, 1))],
        random(M, 1, N),
    ),
    "broadcast_to": (lambda m, x: m.broadcast_to(x, (2, *x.shape)), ROW),
    "joins": (lambda m, x, y: [m.concatenate([x, y[None], x]), m.stack([y, -y, y], -1)], X, ROW),
    "split": (lambda m, x: m.split(x, [2, -3, 50], 1), X),
    "split evenly": (lambda m, x: m.split(x, 3, -1), random(M, 6)),
    "pad": (lambda m, x: m.pad(x, [(0, 1), (2, 3)]), X),
    "take": (lambda m, x, i: [m.take(x, i), m.take(x, i, -1), m.take(x, 2, 0)], X, PICKS.astype("int8")),
    "take_along_axis": (lambda m, x: m.take_along_axis(x, m.argsort(x), -1), X),
    "slices": (lambda m, x: [x[1], x[-1, 2:], x[..., ::-2], x[None, :-2, ..., 3], x[9:2], x[-99:99:3]], CUBE),
    "far slices": (lambda m, x: [x[: 2**64 + 1], x[-(2**70) :], x[2**70 : -(2**70) : -1]], ROW),
    "index by tensor": (lambda m, x, i: [x[i], x[:, i, 1], x[1, :, i], x[None, ..., i]], CUBE, PICKS),
    "reduce all": (lambda m, x: each(m, "sum prod mean max min argmax argmin cumsum", x), X),
    "reduce one": (lambda m, x: each(m, "sum prod mean max min argmax argmin cumsum sort", x, axis=-2), CUBE),
    "keepdims": (lambda m, x: [m.sum(x, (2, 0), keepdims=True), m.argmax(x, keepdims=True)], CUBE),
    "bools": (lambda m, x: each(m, "sum any all cumsum argmax", x, axis=0), BITS),
    "vectors": (lambda m, x, y: [x @ y, y @ y, y @ m.transpose(x, (0, 2, 1))], CUBE, ROW),
    "batches": (lambda m, x, y: m.matmul(x, y), random(2, 1, M, K), random(3, K, N)),
}


@pytest.mark.parametrize("symbolic", [(), SYMBOLIC], ids=["static", "symbolic"])
@pytest.mark.parametrize("name", LIKE_NUMPY)
def test_like_numpy(name, symbolic):
    function, *arrays = LIKE_NUMPY[name]
    check(partial(function, graph), partial(function, np), *arrays, symbolic=symbolic)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    def function(m, x):
        moved = [m.where(x == x[0], x, x[1]), m.concatenate([x, m.sort(x)]), m.max(x, 0), m.argmin(x, 1)]
        return [*moved, x * 2 + x] if dtype in NUMBERS else moved

    x = random(M, N, dtype=dtype)
    check(partial(function, graph), partial(function, np), x)


def test_layers():
    def function(x, row):
        return [
            *each(graph, "erf relu sigmoid gelu softmax log_softmax dropout layer_norm", x),
            graph.gelu(x, approximate=True),
            graph.layer_norm(x, row, -row, epsilon=0.1),
            graph.bias_add(x, row),
            graph.bias_add(x, x[:, 0], axis=0),
            graph.ewise_fma(x, row, 2),
            graph.collapse_sum(graph.stop_gradient(x), (1, N)),
            graph.batch_norm(x, row, -row, 2 * row, row * row, epsilon=0.1),
        ]

    def oracle(x, row):
        softmax = oracles.softmax(x, -1)
        return [
            *(oracles.erf(x), np.maximum(x, 0), 1 / (1 + np.exp(-x)), oracles.gelu(x)),
            *(softmax, np.log(softmax), x, oracles.layer_norm(x, 1, 0, 1e-5)),
            *(oracles.gelu_tanh(x), oracles.layer_norm(x, row, -row, 0.1)),
            *(x + row, x + x[:, :1], x * row + 2, x.sum(0, keepdims=True)),
            (x - 2 * row) / np.sqrt(row * row + 0.1) * row - row,
        ]

    check(function, oracle, X, ROW, symbolic=[M])


def test_windows():
    def function(x, w):
        return [
            graph.conv(x, w, strides=(2, 1), padding=[1, (0, 2)], groups=2),
            graph.max_pool(x, 2),
            graph.avg_pool(x, 3, 1, padding=1),
            graph.avg_pool(x, 3, 1, padding=1, count_include_pad=True),
        ]

    def oracle(x, w):
        ones, none, sides = (1, 1, 1, 1), (0, 0, 0, 0), (0, 0, 1, 1)
        sums = partial(
            oracles.window_sum, window=(1, 1, 3, 3), strides=ones, dilations=ones, before=sides, after=sides
        )
        pairs = (1, 1, 2, 2)
        return [
            oracles.conv(x, w, (2, 1), (1, 1), (1, 0), (1, 2), 2),
            oracles.window_max(x, window=pairs, strides=pairs, dilations=ones, before=none, after=none),
            sums(x) / sums(np.ones_like(x)),
            sums(x) / 9,
        ]

    check(function, oracle, random(M, 4, K, N), random(6, 2, 3, 3), symbolic=[M])


@pytest.mark.parametrize("dtype", NUMBERS)
def test_matmul_layouts(dtype):
    a, b = random(2, M, K, dtype=dtype), random(K, N, dtype=dtype)

    def function(a, at, b, bt):
        flags = itertools.product([False, True], repeat=2)
        return [*(graph.matmul([a, at][p], [b, bt][q], p, q) for p, q in flags), graph.dense(a, bt)]

    product = (a.astype(accumulator(dtype)) @ b.astype(accumulator(dtype))).astype(dtype)
    check(function, lambda *_: [product] * 5, a, a.mT, b, b.T, symbolic=[M])


@pytest.mark.parametrize(
    ("dtype", "out_dtype"),
    [("int8", "int32"), *((half, "float32") for half in HALVES), ("float64", "float16")],
)
def test_matmul_out_dtype(dtype, out_dtype):
    a, b = random(M, 300, dtype=dtype), random(300, N, dtype=dtype)
    product = (a.astype("float64") @ b.astype("float64")).astype(out_dtype)
    check(partial(graph.matmul, out_dtype=out_dtype), lambda *_: product, a, b)


def test_a_product_of_halves_is_not_rounded_on_its_way_to_integers():
    ones = np.ones(2049, "float16")
    check(lambda x: graph.matmul(x, x, out_dtype="int32"), lambda _: np.int32(2049), ones)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool"])
def test_sizes_from_data(dtype):
    exe = tw.compile(build(lambda x: [graph.nonzero(x), graph.unique(x)], X.astype(dtype), symbolic=SYMBOLIC))
    samples = [WHOLE // 4, np.zeros((3, 2)), np.ones((1, 40)), np.zeros((0, 3)), np.zeros((3, 0))]
    for x in samples + [np.array([[np.nan, 1, np.nan, 0]])] * (dtype in FLOATS):
        x = x.astype(dtype)
        assert_all_match(exe(x), [np.array(np.nonzero(x)), np.unique(x.astype("float64")).astype(dtype)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout_in_training(dtype):
    x, seed = np.ones((300, 301), dtype), np.array(1)
    module = build(lambda x, seed: graph.dropout(x, 0.75, training=True, seed=seed), x, seed)
    exe = tw.compile(module, threads=2)
    first, second = exe(x, seed), exe(x, seed + 1)
    assert set(first.astype("float32").flat) == {0, 4}
    kept = first != 0
    assert kept.mean() == pytest.approx(0.25, abs=0.01)
    for other in second != 0, np.roll(kept, 1, 0), np.roll(kept, 1, 1):
        assert (kept & other).mean() == pytest.approx(0.25**2, abs=0.01)
    assert (exe(x, seed) == first).all()


REFUSALS = {
    "add can't combine float32 with int32; convert one with astype": lambda x, i: x + i,
    "0.5 is not a value of int32": lambda x, i: i * 0.5,
    "/ is not defined on int32": lambda x, i: i / 2,
    "expected a tensor or a number, not str": lambda x, i: x + "1",
    "can't broadcast (5, 11) with (11, 5)": lambda x, i: x + graph.transpose(x),
    "can't multiply (5, 11) by (5, 11)": lambda x, i: x @ x,
    "matmul can't take a scalar": lambda x, i: x @ 2,
    "a tensor of rank 2 has no axis 2": lambda x, i: graph.sum(x, 2),
    "name one axis twice": lambda x, i: graph.max(x, (1, -1)),
    "can't reshape (5, 11) to (2, -1)": lambda x, i: graph.reshape(x, (2, -1)),
    "only one size of a shape can be -1": lambda x, i: graph.reshape(x, (-1, -1)),
    "axis 0 of (5, 11) is not of size 1": lambda x, i: graph.squeeze(x, 0),
    "can't split an axis of size 5 into 2 equal parts": lambda x, i: graph.split(x, 2),
    "concatenate needs a list": lambda x, i: graph.concatenate([]),
    "index 5 is out of range for an axis of size 5": lambda x, i: x[5],
    "3 indices are too many": lambda x, i: x[0, 0, 0],
    "only one tensor": lambda x, i: x[i, i],
    "nonzero gives the positions of a mask": lambda x, i: x[x > 0],
    "can't search an empty axis": lambda x, i: graph.argmax(x[:0], 0),
    "can't add a bias of (5": lambda x, i: graph.bias_add(x, x[:, 0]),
    "dropout in training needs a seed": lambda x, i: graph.dropout(x, training=True),
    "(batch, channels, *space), not (5, 11)": lambda x, i: graph.max_pool(x, 2),
    "the element type complex64 is not supported": lambda x, i: graph.astype(x, np.complex64),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_line(message):
    with pytest.raises(tw.Error, match=rf"test_ops\.py:\d+.*{re.escape(message)}"):
        build(REFUSALS[message], X, WHOLE)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[7],
        lambda x: graph.split(x, 2),
        lambda x: graph.reshape(x, (2, -1)),
        lambda x: graph.squeeze(x, 0),
    ],
)
def test_symbolic_sizes_are_checked_at_run_time(function):
    exe = tw.compile(build(function, X, symbolic=[M]))
    with pytest.raises(tw.Error, match="needs"):
        exe(X)


def test_every_op_is_tested_and_documented():
    words = set(re.findall(r"\w+", Path(__file__).read_text()))
    assert set(ops.__all__) <= words
    assert all(getattr(graph, name).__doc__ for name in ops.__all__)
