"""The pattern matcher."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tilewright as tw
from support.programs import module_of
from tilewright import graph
from tilewright.graph.pattern import constant, find, op, rewrite, wildcard

MATRIX = graph.Tensor(("n", "n"))
A, B = wildcard(), wildcard()


def shared(x, y):
    product = x * y
    return product + x, product


@pytest.mark.parametrize(
    ("pattern", "code", "count"),
    [
        (A * B + A, lambda x, y: x * y + x, 1),
        (A * B + A, lambda x, y: y + x * y, 1),
        (A * B + A, lambda x, y: x * x + y, 0),
        (A - op("exp", B), lambda x, y: graph.exp(x) - y, 0),
        (A * 0.1, lambda x, y: (0.1 * x, y * 0.2), 1),
        (A + constant(), lambda x, y: (x + 1, x + y), 1),
        (op("exp") | op("log", A), lambda x, y: graph.exp(graph.log(-x)), 2),
        (op("softmax", A, axis=0), lambda x, y: (graph.softmax(x, axis=0), graph.softmax(y, axis=1)), 1),
        (op("transpose", A, axes=[1, 0]) @ B, lambda x, y: graph.transpose(x) @ y, 1),
        ((-A).has_dtype("int32"), lambda x, y: (-x, -graph.astype(y, "int32")), 1),
        (-A.where(lambda var: var.name == "y"), lambda x, y: (-x, -y), 1),
        (A * B + A, shared, 1),
        ((A * B).used_once() + A, shared, 0),
    ],
)
def test_what_matches(pattern, code, count):
    assert len(find(module_of(lambda _, x, y: code(x, y), x=MATRIX, y=MATRIX), pattern)) == count


def test_a_rewrite_builds_on_earlier_ones_and_can_decline():
    first, second = constant(), constant()

    def merge(match):
        product = match.attrs(first)["value"] * match.attrs(second)["value"]
        return match[A] * product if product else None

    module = module_of(lambda _, x: (4 * (x * 2 * 3), x * 0 * 5), x=MATRIX)
    result, x = rewrite(module, (A * first) * second, merge), np.eye(3, dtype="float32")
    assert (len(find(result, A * 24)), len(find(result, op("multiply")))) == (1, 3)
    assert_allclose(tw.compile(result)(x), [24 * x, 0 * x])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: op("mutliply"), "the nearest are multiply"),
        (lambda: op("add", A), "add has 2 operands, not 1"),
        (lambda: op("softmax", axes=1), "no attribute axes; it has axis"),
        (lambda: A + "x", "expected a pattern or a number"),
        (lambda: A.has_dtype("float"), "not supported"),
        (lambda: find(module_of(lambda _, x: -x, x=MATRIX), -A)[0][B], "not a part of what matched"),
        (lambda: find("text", A), "expected a Module"),
    ],
)
def test_errors(make, message):
    with pytest.raises(tw.Error, match=message):
        make()
