"""Graphs of many ops, which the passes rewrite and fuse, compiled and run against numpy."""

import math
from functools import partial, reduce
from types import SimpleNamespace

import numpy as np
import pytest

import tilewright as tw
from support import oracles
from support.graphs import assert_matches, build, check, random, type_of
from tilewright.dialects import types
from tilewright.dialects.graph import constants, elementwise
from tilewright.dialects.graph.contraction import matmul
from tilewright.dialects.graph.elementwise import add, divide, exp, multiply, negative, relu, subtract, tanh
from tilewright.dialects.graph.movement import concat, reshape, transpose
from tilewright.dialects.graph.reduction import reduce_mean, reduce_sum, softmax
from tilewright.dialects.graph.window import conv, window_max

X = random(5, 19)


class Traced:
    """A graph value with numpy's operators, so that one formula is both the graph and its oracle."""

    def __init__(self, value):
        self.value = value

    def apply(self, op, *operands, **attributes):
        dtype = types.type_of(self.value).dtype
        values = [x.value if isinstance(x, Traced) else constants.scalar(x, dtype) for x in operands]
        return Traced(op(*values, **attributes))

    def mean(self, axis, keepdims):
        return self.apply(reduce_mean, self, axes=[axis % types.type_of(self.value).rank])


for _name, _op in {"add": add, "sub": subtract, "mul": multiply, "truediv": divide}.items():
    setattr(Traced, f"__{_name}__", lambda a, b, op=_op: a.apply(op, a, b))
    setattr(Traced, f"__r{_name}__", lambda a, b, op=_op: a.apply(op, b, a))
Traced.__pow__ = lambda a, b: a.apply(elementwise.power, a, b)

NUMPY = SimpleNamespace(maximum=np.maximum, erf=oracles.erf, tanh=np.tanh, sqrt=np.sqrt)
GRAPH = SimpleNamespace(
    **{f: lambda *xs, f=f: xs[0].apply(getattr(elementwise, f), *xs) for f in vars(NUMPY)}
)


def recognized(formula, *arrays):
    """Check the formula's numbers, and return the composite ops that were found in it."""

    def function(*values):
        return formula(GRAPH, *map(Traced, values)).value

    check(function, partial(formula, NUMPY), *arrays)
    text = str(tw.passes.run(build(function, *map(type_of, arrays)), "optimize"))
    return [name for name in ("gelu", "gelu_tanh", "layer_norm") if f'"graph.{name}"' in text]


ROOT2, SCALE, CUBIC = math.sqrt(2), math.sqrt(2 / math.pi), 0.044715
GELUS = [
    (["gelu"], lambda f, x, y: x * (f.erf(x / ROOT2) + 1) * 0.5),
    (["gelu"], lambda f, x, y: (0.5 * x) * (1 + f.erf(x * (1 / ROOT2)))),
    (["gelu"], lambda f, x, y: x * (0.5 * (1 + f.erf((1 / ROOT2) * x)))),
    (["gelu"], lambda f, x, y: (1 + f.erf(x / ROOT2)) * x / 2),
    (["gelu_tanh"], lambda f, x, y: 0.5 * x * (1 + f.tanh(SCALE * (x + CUBIC * x**3)))),
    (["gelu_tanh"], lambda f, x, y: x * (0.5 * (f.tanh((x * x * x * CUBIC + x) * SCALE) + 1))),
    (["gelu_tanh"], lambda f, x, y: 0.5 * x * (1 + f.tanh(x * SCALE * (1 + CUBIC * x * x)))),
    ([], lambda f, x, y: 0.5 * x * (1 + f.erf(x / 1.41))),
    ([], lambda f, x, y: 0.5 * y * (1 + f.erf(x / ROOT2))),
    ([], lambda f, x, y: 0.4 * x * (1 + f.erf(x / ROOT2))),
    ([], lambda f, x, y: 0.5 * x * (2 + f.erf(x / ROOT2))),
    ([], lambda f, x, y: 0.5 * x * (1 - f.erf(x / ROOT2))),
    ([], lambda f, x, y: 0.5 * x * (1 + f.erf(ROOT2 / x))),
    ([], lambda f, x, y: 0.5 * x / (1 + f.erf(x / ROOT2) * 0.5)),
    ([], lambda f, x, y: 0.5 * x * (1 + f.tanh(x / ROOT2))),
    ([], lambda f, x, y: 0.5 * x * (1 + f.tanh(SCALE * (x + CUBIC * x**2)))),
    ([], lambda f, x, y: 0.5 * x * (1 + f.tanh(SCALE * (y + CUBIC * x**3)))),
    ([], lambda f, x, y: 0.5 * x * (1 + f.tanh(SCALE * x * x * (1 + CUBIC * x * x)))),
]


@pytest.mark.parametrize(("found", "formula"), GELUS, ids=range(len(GELUS)))
def test_gelu_and_near_misses(found, formula):
    assert recognized(formula, X, random(5, 19, seed=1)) == found


def test_a_float32_constant_is_no_gelu_in_float64():
    def formula(root, f, x):
        return 0.5 * x * (1 + f.erf(x / root))

    assert recognized(partial(formula, ROOT2), X.astype("float64")) == ["gelu"]
    assert recognized(partial(formula, float(np.float32(ROOT2))), X.astype("float64")) == []


def mean(x, axis=-1):
    return x.mean(axis, keepdims=True)


def norm(f, x, axis=-1):
    centred = x - mean(x, axis)
    return centred / f.sqrt(mean(centred**2, axis) + 0.01)


def as_in_keras(f, x, g, b, floor=0, drift=mean):
    centred = x - mean(x)
    variance = f.maximum(mean(centred**2) - drift(centred) ** 2, floor)
    return centred * (1 / f.sqrt(variance + 0.01) * g) + b


NORMS = [
    (True, as_in_keras),
    (True, lambda f, x, g, b: as_in_keras(f, x, x, mean(x))),
    (True, lambda f, x, g, b: 1 / f.sqrt(mean((x - mean(x)) ** 2) + 0.01) * (x - mean(x))),
    (False, partial(as_in_keras, floor=1)),
    (False, partial(as_in_keras, drift=lambda centred: mean(centred + 0.5))),
    (True, lambda f, x, g, b: norm(f, x)),
    (True, lambda f, x, g, b: norm(f, x) * g + b),
    (True, lambda f, x, g, b: b + g * norm(f, x)),
    (True, lambda f, x, g, b: (norm(f, x) + b) * g),
    (True, lambda f, x, g, b: norm(f, x) * g * b + b + g),
    (True, lambda f, x, g, b: norm(f, x) * g + norm(f, x)),
    (True, lambda f, x, g, b: norm(f, x) * mean(x) + x),
    (True, lambda f, x, g, b: (x - mean(x)) / f.sqrt(0.01 + mean((x - mean(x)) * (x - mean(x))))),
    (False, lambda f, x, g, b: norm(f, x, 0) * g + b),
    (False, lambda f, x, g, b: (x - b) / f.sqrt(mean((x - b) ** 2) + 0.01)),
    (False, lambda f, x, g, b: (x - mean(x * g)) / f.sqrt(mean((x - mean(x * g)) ** 2) + 0.01)),
    (False, lambda f, x, g, b: (x - mean(x)) / f.sqrt(mean(x**2) + 0.01)),
    (False, lambda f, x, g, b: (x - mean(x)) / f.sqrt(mean((x - mean(x)) ** 2, 0) + 0.01)),
    (False, lambda f, x, g, b: (x - mean(x)) / (f.sqrt(mean((x - mean(x)) ** 2)) + 0.01)),
    (False, lambda f, x, g, b: (x - mean(x)) / f.sqrt(mean((x - mean(x)) ** 2) + g * g)),
]


@pytest.mark.parametrize(("found", "formula"), NORMS, ids=range(len(NORMS)))
def test_layer_norm_and_near_misses(found, formula):
    assert recognized(formula, X + 1, random(19), random(19, seed=1)) == ["layer_norm"] * found


def test_adding_zero_keeps_its_effect_on_the_sign_of_zero():
    x = np.array([-0.0, 0.0], "float32")
    for formula in lambda f, x: 1 / (x + 0.0), lambda f, x: 1 / (x - -0.0), lambda f, x: 1 / (x - 0.0):
        recognized(formula, x)


def kernels(module):
    return str(tw.passes.run(module, "optimize,fuse")).count("call @")


def test_residual_block_stays_channels_last():
    same = {"strides": (1, 1), "dilations": (1, 1), "before": (1, 1), "after": (1, 1), "groups": 1}
    pool = {"window": (1, 1, 2, 2), "strides": (1, 1, 2, 2), "dilations": (1,) * 4}
    pool |= {"before": (0,) * 4, "after": (0,) * 4}
    x, w, bias = random(2, 6, 7, 9), random(6, 6, 3, 3) / 7, random(6, 1, 1)

    def block(x, w, bias):
        skip = relu(add(conv(x, w, **same), bias))
        return window_max(relu(add(skip, conv(relu(conv(skip, w, **same)), w, **same))), **pool)

    module = build(block, type_of(x, symbolic=[2]), w, bias)
    skip = np.maximum(oracles.conv(x, w, **same) + bias, 0)
    total = skip + oracles.conv(np.maximum(oracles.conv(skip, w, **same), 0), w, **same)
    assert_matches(tw.compile(module)(x), oracles.window_max(np.maximum(total, 0), **pool))
    assert str(tw.passes.run(module, "optimize")).count("graph.transpose") == 2


def test_the_gradient_of_a_transposed_pool_goes_to_the_first_maximum():
    pool = {"window": (2, 2), "strides": (2, 2), "dilations": (1, 1), "before": (0, 0), "after": (0, 0)}
    x = np.tile(np.array([[0, 5, 0, 7], [1, 2, 7, 0]], "float32"), (2, 1))

    def loss(x):
        return reduce_sum(window_max(transpose(x, axes=(1, 0)), **pool), axes=[0, 1])

    _, found = tw.compile(tw.passes.run(build(loss, type_of(x)), "gradient"))(x)
    assert_matches(found, np.tile(np.array([[0, 1, 0, 0], [0, 0, 1, 0]], "float32"), (2, 1)))


def test_attention_compiled_once_for_every_size():
    weights = [random(24, 24, seed=seed) / 5 for seed in range(3)]

    def attention(x, mask, *weights):
        batch, length, _ = types.type_of(x).shape
        q, k, v = (reshape(matmul(x, w), shape=(batch, length, 3, 8)) for w in weights)
        scores = matmul(transpose(q, axes=(0, 2, 1, 3)), transpose(k, axes=(0, 2, 3, 1)))
        scores = add(scores, reshape(mask, shape=(batch, 1, 1, length)))
        mixed = matmul(softmax(scores, axis=3), transpose(v, axes=(0, 2, 1, 3)))
        return add(x, reshape(transpose(mixed, axes=(0, 2, 1, 3)), shape=(batch, length, 24)))

    inputs = (type_of(array, symbolic=[2, 7]) for array in (random(2, 7, 24), random(2, 7)))
    exe = tw.compile(build(attention, *inputs, *weights), threads=2)
    for batch, length in (1, 1), (2, 7), (3, 67), (0, 5), (2, 0):
        x, mask = random(batch, length, 24), random(batch, length)
        q, k, v = ((x @ w).reshape(batch, length, 3, 8) for w in weights)
        scores = oracles.softmax(np.einsum("bqhd,bkhd->bhqk", q, k) + mask[:, None, None], 3)
        assert_matches(exe(x, mask), x + np.einsum("bhqk,bkhd->bqhd", scores, v).reshape(x.shape))


def test_a_diamond_after_a_product_is_one_kernel():
    def function(x, w):
        y = matmul(x, w)
        return add(tanh(y), relu(y))

    w = random(19, 11)
    module = build(function, type_of(X), w)
    assert kernels(module) == 1
    assert_matches(tw.compile(module)(X), np.tanh(X @ w) + np.maximum(X @ w, 0))


def test_a_diamond_through_another_kernel_makes_no_cycle():
    def function(x):
        y = relu(matmul(x, transpose(x, axes=(1, 0))))
        return add(add(y, transpose(y, axes=(1, 0))), matmul(y, reduce_sum(y, axes=[1])))

    def oracle(x):
        y = np.maximum(x @ x.T, 0)
        return y + y.T + y @ y.sum(1, keepdims=True)

    check(function, oracle, X, symbolic=[5])


def test_nested_diamonds_are_not_unfolded_into_a_tree():
    def function(x):
        return reduce(lambda y, _: tanh(add(y, transpose(y, axes=(1, 0)))), range(40), x)

    check(function, lambda x: reduce(lambda y, _: np.tanh(y + y.T), range(40), x), random(5, 5))


def test_a_view_keeps_its_slot_while_other_kernels_run():
    def function(x):
        early = reshape(softmax(x, axis=1), shape=(19, 5))
        late = reduce(lambda y, _: softmax(y, axis=0), range(4), x)
        return concat(reshape(late, shape=(19, 5)), early, axis=0)

    def oracle(x):
        late = reduce(lambda y, _: oracles.softmax(y, 0), range(4), x)
        return np.concatenate([late.reshape(19, 5), oracles.softmax(x, 1).reshape(19, 5)])

    check(function, oracle, X)


def test_results_that_are_inputs_constants_views_or_repeats_each_get_memory():
    def function(x, weight, number):
        y = exp(x)
        return x, reshape(x, shape=(95,)), weight, number, y, y, reshape(y, shape=(19, 5)), negative(y)

    weight, number, y = random(40), random(), np.exp(X)
    exe = tw.compile(build(function, type_of(X), weight, number))
    for _ in range(2):
        x = X.copy()
        wanted = X, X.ravel(), random(40), number, y, y, y.reshape(19, 5), -y
        for result, expected in zip(exe(x), wanted, strict=True):
            assert_matches(result, expected)
            result[...] = 0
        assert_matches(x, X)


def test_a_chain_of_3000_ops():
    def function(x, y):
        return reduce(lambda total, step: (add, subtract, multiply)[step % 3](total, y), range(3000), x)

    def oracle(x, y):
        return reduce(
            lambda total, step: (np.add, np.subtract, np.multiply)[step % 3](total, y), range(3000), x
        )

    check(function, oracle, random(9, dtype="int32"), 2 * random(9, dtype="int32", seed=1) + 1)


def test_a_requirement_outlives_the_op_that_had_it():
    def function(x, y):
        return reshape(reshape(x, shape=types.type_of(y).shape), shape=types.type_of(x).shape)

    exe = tw.compile(build(function, type_of(random(2), [2]), type_of(random(3), [3])))
    assert_matches(exe(random(4), random(4, seed=1)), random(4))
    with pytest.raises(tw.Error, match="needs n2 == n3, but n2 = 4, n3 = 5"):
        exe(random(4), random(5))
