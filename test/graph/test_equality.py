"""`structural_equal`."""

import numpy as np
import pytest

import tilewright as tw
from support.programs import module_of
from tilewright import graph, loop
from tilewright.graph import prelude


def program(x, y, n, m):
    def code(bb, **named):
        flat = bb.match_shape(graph.unique(graph.reshape(named[x], (f"{n}*{m}",))), (f"{n}_distinct",))
        scale = graph.function([graph.Tensor((m,))], lambda row: row * named[y])
        return graph.if_(graph.sum(flat) > 0, scale(named[y]), named[y]), prelude.cons(1, prelude.nil(INT))

    return module_of(
        lambda bb, a, b: code(bb, **{x: a, y: b}), **{x: graph.Tensor((n, m)), y: graph.Tensor((m,))}
    )


INT = graph.Tensor((), "int64")


def test_names_do_not_count():
    a, b = program("x", "y", "n", "m"), program("p", "q", "m", "n")
    assert graph.structural_equal(a, b)
    lifted, other = (tw.passes.run(each, "lambda-lift") for each in (a, b))
    assert graph.structural_equal(lifted, tw.parse(str(lifted).replace("@main.then", "@renamed")))
    assert not graph.structural_equal(a, other)


def of(code, x=("n",), y=("n",)):
    return module_of(lambda _, x, y: code(x, y), x=graph.Tensor(x), y=graph.Tensor(y))


def kernel(factor):
    a = loop.placeholder(("k",))
    return loop.function([a], [loop.compute(("k",), lambda i: a[i] * factor)])


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (lambda x, y: x + y, lambda x, y: x - y, "in @main, op 0: graph.add is not graph.subtract"),
        (lambda x, y: x + y, lambda x, y: x + x, "operand 1 of graph.add is another value"),
        (lambda x, y: x + 1, lambda x, y: x + 2, "the value of graph.constant differs"),
        (lambda x, y: x, lambda x, y: -x, "func.return is not graph.negative"),
        (lambda x, y: x, lambda x, y: (x, y), "operand 1 of func.return"),
        (lambda *_: np.arange(99), lambda *_: np.arange(99) % 98, "the weights differ"),
        (lambda *_: graph.shape("n"), lambda *_: graph.shape("n + 1"), "the results are"),
        (lambda x, y: graph.call_dps(kernel(2), x), lambda x, y: graph.call_dps(kernel(3), x), "in @kernel"),
    ],
)
def test_the_first_difference(first, second, message):
    assert graph.structural_equal(of(first), of(first))
    comparison = graph.structural_equal(of(first), of(second))
    assert not comparison
    assert message in comparison.difference


def test_symbols_pair_one_to_one():
    same, different = of(lambda x, y: x), of(lambda x, y: x, y=("m",))
    assert "the arguments are" in graph.structural_equal(same, different).difference
    assert "the arguments are" in graph.structural_equal(different, same).difference
