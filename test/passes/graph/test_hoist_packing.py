"""A matrix is packed outside the loops that don't change it."""

import numpy as np
import pytest

import tilewright as tw
from support.graphs import assert_matches, random
from tilewright import graph

SQUARE = graph.Tensor((12, 12))


def repeat(count, step, *state):
    def turn(now):
        return (now[0] + 1, *step(*(now[k + 1] for k in range(len(state)))))

    return graph.while_loop(lambda now: now[0] < count, turn, (0, *state))[1]


def nested_loops(bb, x, w, count):
    return repeat(count, lambda y: [repeat(2, lambda z: [graph.dense(z, w)], y)], x)


def changing_outer_loop(bb, x, w, count):
    return repeat(count, lambda y, v: [repeat(2, lambda z: [z @ v], y), -v], x, w)


def swapping_recursion(bb, x, w, count):
    first, second, y = (graph.Var(name, SQUARE) for name in "aby")
    with bb.function("swapping", [y, first, second, count], SQUARE) as swapping:
        bb.emit_func_output(graph.if_(count > 0, lambda: swapping(y @ first, second, first, count - 1), y))
    return swapping(x, w, -w * 2, count)


def power(x, *factors):
    return np.linalg.multi_dot([x, *factors])


@pytest.mark.parametrize(
    ("code", "oracle", "is_in_main"),
    [
        (nested_loops, lambda x, w: power(x, *[w.T] * 4), True),
        (changing_outer_loop, lambda x, w: power(x, *[w] * 4), False),
        (swapping_recursion, lambda x, w: power(x, w, -w * 2), False),
    ],
)
def test_loops(code, oracle, is_in_main):
    bb, count = graph.Builder(), graph.Var("count", graph.Tensor((), "int64"))
    x, w = (graph.Var(name, SQUARE) for name in "xw")
    result = code(bb, x, w, count)
    with bb.function("main", [x, w, count]):
        bb.emit_func_output(result)
    texts = str(tw.passes.run(bb.get(), "optimize")).split("func.func")
    (packing,) = [text for text in texts if '"graph.pack"' in text]
    assert packing.startswith(" @main(") == is_in_main
    assert ("graph.matmul_packed" in packing) == (code is swapping_recursion)
    compiled, a, b = tw.compile(bb.get()), random(12, 12), random(12, 12, seed=1) / 4
    assert_matches(compiled(a, b, 2), oracle(a, b))
    assert_matches(compiled(a, b, 0), a)
