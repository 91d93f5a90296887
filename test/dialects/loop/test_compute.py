"""`loop.compute` against numpy, and the mistakes that it points out."""

import numpy as np
import pytest

import tilewright as tw
from support import oracles
from support.graphs import assert_matches, random
from tilewright import loop


def compiled(define, *arrays):
    inputs = [loop.placeholder(a.shape, a.dtype.name, name) for a, name in zip(arrays, "ABC", strict=False)]
    outputs = define(*inputs)
    module = loop.function(inputs, outputs if isinstance(outputs, list) else [outputs])
    assert str(tw.parse(str(module))) == str(module)
    return tw.compile(module)


def run(define, *arrays):
    return compiled(define, *arrays)(*arrays)


FLOATS = random(19), random(19, seed=1)
INTEGERS = (
    np.array([7, -7, 7, -7, 6, 0, 5, -(2**31)], "int32"),
    np.array([2, 2, -2, -2, 3, 4, 0, -1], "int32"),
)
BYTES = np.array([0, 200, 255, 7], "uint8"), np.array([3, 100, 2, 250], "uint8")
BOOLS = np.array([0, 0, 1, 1], bool), np.array([0, 1, 0, 1], bool)

# The operands, a rule on elements, and its numpy twin where that is not the same code.
ELEMENTWISE = [
    (FLOATS, lambda a, b: (1 - a) * +b / 3 + abs(-a) ** 1.5, None),
    (FLOATS, lambda a, b: a // b + a % b, None),
    ((np.array([1, -1, 6], "float32"), np.array([0.1, -0.1, 0], "float32")), lambda a, b: a // b, None),
    (FLOATS, lambda a, b: (a < b) & ~(a >= 0) | (b == a), None),
    (FLOATS, lambda a, b: loop.select(a > b, a, 0), lambda a, b: np.where(a > b, a, 0)),
    (FLOATS, lambda a, b: loop.minimum(loop.maximum(a, b), 0.5), lambda a, b: np.maximum(a, b).clip(max=0.5)),
    (FLOATS, lambda a, b: loop.log(loop.exp(a) + loop.sqrt(4)), lambda a, b: np.log(np.exp(a) + 2)),
    (FLOATS, lambda a, b: loop.tanh(a) + loop.erf(b), lambda a, b: np.tanh(a) + oracles.erf(b)),
    (FLOATS, lambda a, b: loop.sin(a) - loop.cos(b), lambda a, b: np.sin(a) - np.cos(b)),
    (FLOATS, lambda a, b: loop.floor(a) - loop.ceil(b), lambda a, b: np.floor(a) - np.ceil(b)),
    (FLOATS, lambda a, b: (a * 9).astype("int32") + (b > 0).astype("int32"), None),
    (FLOATS, lambda a, b: loop.cast(a * 200, "int8"), lambda a, b: (a * 200).clip(-128, 127).astype("int8")),
    (
        FLOATS,
        lambda a, b: a.astype("float64") * loop.cast(0.1, "float64"),
        lambda a, b: a.astype(float) * 0.1,
    ),
    (INTEGERS, lambda a, b: a // b, None),
    (INTEGERS, lambda a, b: a % b, None),
    (INTEGERS, lambda a, b: (a ^ b) & ~b | 1, None),
    (INTEGERS, lambda a, b: b + loop.cast(-2.5, "int32"), lambda a, b: b - 2),
    (BYTES, lambda a, b: (a + b) // b, None),
    (BYTES, lambda a, b: a.astype("float32") * (a > b).astype("float32"), None),
    (BOOLS, lambda a, b: a + b, None),
    (BOOLS, lambda a, b: (1 - a) & loop.cast(2, "bool"), lambda a, b: ~a),
]


@pytest.mark.parametrize(("arrays", "rule", "oracle"), ELEMENTWISE)
def test_elementwise(arrays, rule, oracle):
    with np.errstate(all="ignore"):
        expected = (oracle or rule)(*arrays)
    assert_matches(run(lambda A, B: loop.compute(A.shape, lambda i: rule(A[i], B[i])), *arrays), expected)


@pytest.mark.parametrize(
    "rule",
    [
        lambda i, j: (i - 3) // 2 + 10 * ((j - 4) % 3),
        lambda i, j: (i - 3) // -2 + 10 * (j % -3),
        lambda i, j: (i - 3) // (2 * j - 5) + 10 * ((i - 3) % (2 * j - 5)),
        lambda i, j: i // (j + 1) + 10 * (i % j),
        lambda i, j: i // 0 + j % 0 + 10 * (i // j),
        lambda i, j: (i == j) | (i * j > 12),
    ],
)
def test_arithmetic_on_indices(rule):
    with np.errstate(all="ignore"):
        assert_matches(run(lambda: loop.compute((7, 6), rule)), rule(*np.indices((7, 6))))


def test_an_index_is_not_narrowed_to_be_compared():
    lengths = np.array([5, 127], "int8")
    mask = run(lambda A: loop.compute((2, 300), lambda i, j: j < A[i]), lengths)
    assert_matches(mask, np.arange(300) < lengths[:, None])


def test_select_between_numbers_takes_the_wider_kind():
    assert run(lambda: loop.compute((2,), lambda i: loop.select(i < 1, True, 2))).tolist() == [1, 2]


def test_select_guards_an_index():
    a = random(9)
    padded = run(lambda A: loop.compute((13,), lambda i: loop.select((i < 2) | (i > 10), 0, A[i - 2])), a)
    assert_matches(padded, np.pad(a, 2))


@pytest.mark.parametrize(
    ("reduce", "dtype", "oracle"),
    [
        (loop.sum, "float32", np.sum),
        (loop.sum, "bool", np.any),
        (loop.max, "float64", np.max),
        (loop.min, "int32", np.min),
        (loop.max, "uint8", np.max),
        (loop.reducer(lambda a, b: a * b, 1), "float32", np.prod),
        (loop.reducer(lambda a, b: a ^ b, 0), "int64", np.bitwise_xor.reduce),
        (
            loop.reducer(lambda a, b: loop.sqrt(a * a + b * b), 0),
            "float32",
            lambda a, axis: np.hypot.reduce(a, axis),
        ),
    ],
)
def test_reducers(reduce, dtype, oracle):
    a, k = random(5, 19, dtype=dtype), loop.reduce_axis(19)
    assert_matches(run(lambda A: loop.compute((5,), lambda i: reduce(A[i, k], axis=k)), a), oracle(a, 1))


def test_a_reduction_along_two_axes_to_a_scalar():
    a, k, r = random(5, 7), loop.reduce_axis((0, 5)), loop.reduce_axis(7)
    assert_matches(run(lambda A: loop.compute((), lambda: loop.sum(A[k, r], [k, r])), a), a.sum())


def test_several_outputs():
    def define(A):
        B = loop.compute(A.shape, lambda *i: A[i] * 2, name="B")
        return [B, loop.compute((4, 3), lambda i, j: B[j, i] + 1, name="B"), B, A]

    a = random(3, 4)
    for actual, expected in zip(run(define, a), [a * 2, a.T * 2 + 1, a * 2, a], strict=True):
        assert_matches(actual, expected)


def test_one_compile_serves_every_size():
    A = loop.placeholder(("m", "n + 2"), name="A")
    B = loop.placeholder(("n",), name="B")
    k = loop.reduce_axis("m")
    S = loop.compute(("n",), lambda j: loop.sum(A[k, j + 2] - A[k, j], k), name="S")
    exe = tw.compile(loop.function([A, B], [loop.compute(S.shape, lambda j: S[j] * A.shape[0] + B[j])]))
    for m, n in (3, 21), (1, 1), (0, 4), (2, 0):
        a, b = random(m, n + 2), random(n)
        assert_matches(exe(a, b), (a[:, 2:] - a[:, :-2]).sum(0) * m + b)


@pytest.mark.parametrize("dtype", ["int64", "int8"])
def test_indices_from_data(dtype):
    table, rows = random(10, 9), np.array([3, 0, 9, 3], dtype)
    exe = compiled(lambda A, B: loop.compute((4, 9), lambda i, j: A[B[i], j]), table, rows)
    for bad in 10, -1:
        with pytest.raises(tw.Error, match=f"{bad}.* 10"):
            exe(table, np.array([0, bad, 0, 0], dtype))
    assert_matches(exe(table, rows), table[rows])


def test_select_guards_an_index_from_data():
    def define(A, B):
        return loop.compute((3,), lambda i: loop.select((B[i] >= 0) & (B[i] < 10), A[B[i]], 0))

    a = random(10)
    assert run(define, a, np.array([-1, 4, 2**40])).tolist() == [0, a[4], 0]


A, N, K = loop.placeholder((4,), name="A"), loop.placeholder((4,), "int8", name="N"), loop.reduce_axis(4)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (lambda i, j: A[i], "its rule must take 1 indices"),
        (lambda i: A[i, i], "but 2 indices"),
        (lambda i: A[i + 1], 'block "B" may reach outside axis 0 of A'),
        (lambda i: A[-1], "may reach outside"),
        (lambda i: loop.select(i > 0, A[i + 1], 0), "may reach outside"),
        (lambda i: A[A[i]], "expected an integer or an expression of integers, not float32"),
        (lambda i: A[1:3], "not slice"),
        (lambda i: A[K], "an axis is used outside its own compute"),
        (lambda i: A[i] + N[i], "can't combine float32 with int8"),
        (lambda i: N[i] + 1000, "1000 is not a value of int8"),
        (lambda i: (A[i] > 0) * 2, "2 is not a value of bool"),
        (lambda i: (A[i] > 0) * 0.5, "0.5 is not a value of bool"),
        (lambda i: (A[i] > 0) * i, "can't combine bool with an index"),
        (lambda i: (A[i] > 0) - (A[i] < 0), "a bool can't be negative"),
        (lambda i: -(A[i] > 0), "a bool can't be negative"),
        (lambda i: N[i] / 2, "/ is not defined on int8"),
        (lambda i: loop.exp(N[i]), "exp is not defined on int8"),
        (lambda i: A[i].astype("complex64"), "complex64 is not supported"),
        (lambda i: A[i] if i else 0, "use loop.select"),
        (lambda i: sum(A[j] for j in range(i)), "has no value until it runs"),
        (lambda i: float(A[i]), "has no value until it runs"),
        (lambda i: loop.select(A[i], 1, 2), "a condition must be a comparison"),
        (lambda i: None, "not NoneType"),
        (lambda i: loop.sum(A[K], K) / 4, "a reduction must be the whole rule"),
        (lambda i: A[i] + loop.sum(A[K], K), "a reduction must be the whole rule"),
        (lambda i: loop.sum(A[i], i), "axes that reduce_axis made"),
        (lambda i: loop.sum(A[K], [K, K]), "along one axis twice"),
        (lambda i: loop.reducer(lambda a, b: a > b, 0)(A[K], K), "must give float32, not bool"),
        (lambda i: loop.reducer(lambda a, b: a + A[0], 0)(A[K], K), "only use its two arguments"),
        (lambda i: loop.placeholder((4,), name="Z")[i], "Z is read, but is not among the function's inputs"),
    ],
)
def test_a_mistake_in_a_rule(rule, reason):
    with pytest.raises(tw.Error) as caught:
        loop.function([A, N], [loop.compute((4,), rule, name="B")])
    assert reason in str(caught.value)


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        (lambda: loop.placeholder(4), "a shape is a tuple"),
        (lambda: loop.placeholder((-1,)), "can't be negative"),
        (lambda: loop.placeholder((4,), name=""), "name must be a string that is not empty"),
        (lambda: loop.reduce_axis((1, 4)), "starts at 0"),
        (lambda: loop.reduce_axis(0, 4), "name must be a string"),
        (lambda: loop.reduce_axis(N[0]), "can't depend on an axis or on data"),
        (lambda: loop.reducer(0, max), "needs a function"),
        (lambda: loop.reducer(max, "0"), "identity must be a number"),
        (lambda: loop.function(A, A), "a list of input tensors"),
        (lambda: loop.function([A, A], [A]), "be listed once"),
        (lambda: loop.function([A], []), "at least one output"),
        (lambda: tw.compile(loop.function([A], [loop.compute(("m",), lambda i: A[0])])), "m can't be known"),
    ],
)
def test_a_mistake_in_a_declaration(mistake, reason):
    with pytest.raises(tw.Error, match=reason):
        mistake()


def test_a_tensor_is_not_iterable():
    with pytest.raises(TypeError, match="not iterable"):
        iter(A)
