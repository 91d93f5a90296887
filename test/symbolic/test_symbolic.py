import itertools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from support.programs import compiled
from tilewright import graph, loop
from tilewright import symbolic as sym
from tilewright.errors import Error

n, m = sym.symbol("n"), sym.symbol("m")


@pytest.mark.parametrize(
    ("text", "normal_form"),
    [
        ("m + n*4 + 1 - m", "4*n + 1"),
        ("(n*m*384) // (m*12)", "32*n"),
        ("(n - 1)//2 + 1", "(n + 1) // 2"),
        ("(n//4)//3", "n // 12"),
        ("(4*n + 2)//8", "n // 2"),
        ("(16*n + 3) % 16", "3"),
        ("max(n, min(n, 512))", "n"),
        ("min(n, min(n + 1, 7))", "min(7, n)"),
        ("(n*m + m) // (n + 1)", "m"),
        ("max(0, n)", "n"),
    ],
)
def test_normal_form(text, normal_form):
    assert str(sym.parse_dim(text)) == normal_form


@pytest.mark.parametrize("text", ["", "n/2", "n**2", "f(n)", "1.5", "True", "__import__('os')", "min()"])
def test_bad_text_is_refused(text):
    with pytest.raises(Error, match="can't read the dimension"):
        sym.parse_dim(text)


ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]


@pytest.mark.parametrize("number", [np.uint8(3), np.uint64(5), np.int8(-128), np.int64(7)], ids=repr)
def test_a_numpy_integer_counts_as_its_value(number):
    size = sym.symbol("size")
    for apply in ARITHMETIC:
        for found, expected in (
            (apply(size, number), apply(9, int(number))),
            (apply(number, size), apply(int(number), 9)),
        ):
            assert sym.evaluate(found, {"size": 9}) == expected
            assert all(type(coefficient) is int for _, coefficient in sym.terms(found))
    assert str(size // np.int64(11)) == "size // 11"


def test_a_size_meets_data_in_any_operator():
    x, A = np.array([1, 2, 7], "int32"), loop.placeholder(("n",), "int32")

    def block(apply):
        return loop.compute(A.shape, lambda i: apply(A.shape[0], A[i]))

    in_loops = tw.compile(loop.function([A], list(map(block, ARITHMETIC))))
    in_a_graph = compiled(
        lambda _, x: tuple(apply(x.shape[0], x) for apply in ARITHMETIC), x=graph.Tensor(("n",), "int32")
    )
    for executable in in_loops, in_a_graph:
        np.testing.assert_array_equal(executable(x), [apply(3, x) for apply in ARITHMETIC])


def test_loop_bounds_remove_divisions():
    i, j = sym.variable(n), sym.variable(m)
    assert ((i * m + j) // m, (i * m + j) % m) == (i, j)
    tile = sym.variable(sym.ceildiv(n, 16))
    lane = sym.variable(sym.minimum(16, n - 16 * tile))
    assert (16 * tile + lane) // 16 == tile
    assert sym.prove_less(16 * tile + lane, n)
    assert not sym.prove_less(16 * tile + 15, n)


def test_an_interval_has_the_small_bounds_that_can_be_proved():
    few = sym.maximum(n - 1, 0) - sym.maximum(n - 4, 0)
    assert sym.interval(sym.variable(few))[1] + 1 == sym.interval(few)[1] in (3, 4)
    assert 15 <= sym.interval(sym.minimum(32, 5 * few - 32 * sym.variable(m)))[1] <= 32
    assert sym.interval(sym.minimum(16, n - 16 * sym.variable(m)))[1] == 16


@pytest.mark.parametrize(("height", "width"), [(7, 5), (n, m), (n + 2, 3)])
def test_digits_recombine(height, width):
    flat = sym.variable(4 * height * width)
    digits = flat // (height * width), flat // width % height, flat % width
    assert sym.recombine((digits[0] * height + digits[1]) * width + digits[2]) == flat


OPERATORS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "min": (sym.minimum, min),
    "max": (sym.maximum, max),
    "//": (sym.floordiv, operator.floordiv),
    "%": (sym.mod, operator.mod),
}
trees = st.recursive(
    st.sampled_from("nmij") | st.integers(-6, 8),
    lambda inner: st.tuples(st.sampled_from(sorted(OPERATORS)), inner, inner),
    max_leaves=7,
)


def fold(tree, names, side):
    if isinstance(tree, tuple):
        return OPERATORS[tree[0]][side](fold(tree[1], names, side), fold(tree[2], names, side))
    return names.get(tree, tree)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(trees)
def test_simplification_and_proofs_agree_with_python(tree):
    i = sym.variable(n)
    names = {"n": n, "m": m, "i": i, "j": sym.variable(sym.minimum(3, n - i))}
    expression = fold(tree, names, 0)
    low, high = sym.interval(expression)
    proved = sym.prove_nonnegative(expression)
    if not {"i", "j"} & set(str(expression).replace("min", "")):
        assert sym.parse_dim(str(expression)) == expression
    for point in itertools.product((1, 2, 5), (0, 1, 4), range(5), range(3)):
        values = dict(zip("nmij", point, strict=True))
        if values["i"] + values["j"] >= values["n"]:
            continue
        try:
            expected = fold(tree, values, 1)
        except ZeroDivisionError:
            continue
        replacements = {names[name]: value for name, value in values.items()}
        assert sym.substitute(expression, replacements) == expected
        assert sym.substitute(sym.recombine(expression), replacements) == expected
        assert low <= expected <= high
        assert expected >= 0 or not proved
