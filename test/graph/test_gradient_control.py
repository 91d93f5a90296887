"""Gradients through tuples, calls, branches, loops, closures and data types, against finite differences."""

import numpy as np
import pytest

import tilewright as tw
from support.differences import assert_close, check_gradient, check_second_order
from support.graphs import random
from support.programs import module_of
from tilewright import graph
from tilewright.graph import prelude

SCALAR, COUNT, ROW = graph.Tensor((), "float64"), graph.Tensor((), "int64"), graph.Tensor(("n",), "float64")
X, W = random(3, dtype="float64"), random(3, dtype="float64", seed=1)


def repeat(count, step, state, state_type=None):
    """`step` takes the number of the turn and the state."""
    whole = state_type and graph.Tuple(COUNT, state_type)
    return graph.while_loop(
        lambda s: s[0] < count, lambda s: (s[0] + 1, step(s[0], s[1])), (0, state), whole
    )[1]


def test_tuples_and_values_used_twice_or_never():
    def code(bb, pair, unused, x):
        nested = bb.emit(((pair[1][0] * x, graph.exp(unused)), (x, x)))
        return graph.sum(nested[0][0] * nested[1][0] + nested[1][1] * pair[0])

    module = module_of(code, pair=graph.Tuple(SCALAR, graph.Tuple(ROW, ROW)), unused=ROW, x=ROW)
    exe = tw.compile(tw.gradient(module))
    value, (of_scalar, (of_row, of_other)), of_unused, of_x = exe((np.array(2.0), (W, X)), W, X)
    assert_close(value, np.array(np.sum(W * X * X + 2 * X)))
    assert_close(of_scalar, np.array(X.sum()))
    for actual, expected in (of_row, X * X), (of_other, 0 * X), (of_unused, 0 * X), (of_x, 2 * W * X + 2):
        assert_close(actual, expected)


def branching(bb, x, w):
    with bb.dataflow():
        y = bb.emit_output(graph.sin(x))
    inner = graph.if_(x[1] > 0, (y * w, x), (graph.concatenate([x, y]), graph.ones(2, "float64")))
    chosen = bb.emit(graph.if_(x[0] > 0, inner, (w, w)))
    return graph.sum(chosen[0] * chosen[0]) * graph.sum(chosen[1])


@pytest.mark.parametrize("passes", ["infer-type", pytest.param("lambda-lift", marks=pytest.mark.models)])
def test_branches_whose_sizes_differ(passes):
    module = tw.passes.run(module_of(branching, x=ROW, w=ROW), passes)
    signs = [1, 1, 1], [1, -1, 1], [-1, 1, 1]
    check_gradient(module, ["x", "w"], *({"x": abs(X) * each, "w": W} for each in signs))


def recurrence(bb, xs, w):
    def step(turn, state):
        hidden = graph.tanh(state[0] * w + xs[turn])
        return hidden, state[1] + graph.sum(hidden)

    return repeat(xs.shape[0], step, (w, graph.const(0, "float64")))[1]


def test_a_loop_over_the_rows_of_an_input():
    def value(xs, w):
        hidden, total = w, 0
        for x in xs:
            total += (hidden := np.tanh(hidden * w + x)).sum()
        return total

    module = module_of(recurrence, xs=graph.Tensor(("steps", "n"), "float64"), w=ROW)
    cases = ({"xs": random(steps, 3, dtype="float64"), "w": W} for steps in (0, 1, 2, 11, 70))
    exe = check_gradient(module, ["xs", "w"], *cases, value=value)
    # Deeper than calls can nest, and too long for a copy of `xs` in each turn.
    long = random(200_000, 3, dtype="float64")
    assert_close(exe(long, W)[1][-10:], exe(long[-300:], W)[1][-10:])


@pytest.mark.models
def test_a_loop_whose_state_grows_with_a_branch_and_a_loop_inside():
    def code(bb, x, count):
        def step(turn, grown):
            inner = repeat(turn, lambda _, y: graph.sin(y) * x[0], x)
            return graph.concatenate([graph.if_(turn % 2 == 0, grown * x[1], graph.cos(grown)), inner])

        return graph.sum(repeat(count, step, x, graph.Tensor((None,), "float64")))

    check_gradient(module_of(code, x=ROW, count=COUNT), ["x"], *({"x": X, "count": k} for k in (0, 1, 4)))


@pytest.mark.models
def test_a_loop_that_slices_by_its_turn_and_names_a_size_that_is_used_again():
    def code(bb, x, count):
        def step(turn, kept):
            start = bb.match_shape(graph.tensor_to_shape(turn), ("at",)).shape[0]
            return graph.concatenate([kept * 0.5, graph.sin(x[start : start + 2]), x[start::3]])

        grown = bb.match_shape(repeat(count, step, x, graph.Tensor(("length",), "float64")), ("length",))
        return graph.sum(graph.cos(bb.match_shape(grown[1:], ("at",))))

    x = random(5, dtype="float64")
    check_gradient(module_of(code, x=ROW, count=COUNT), ["x"], *({"x": x, "count": k} for k in (0, 3, 11)))


def power_by_halves():
    """x ** count, with two recursive calls, and a call that no gradient passes through."""
    bb, x, count = graph.Builder(), graph.Var("x", SCALAR), graph.Var("count", COUNT)
    with bb.function("power", [x, count], SCALAR) as power:
        half = count // 2
        bb.emit_func_output(graph.if_(count == 1, x, power(x, half) * power(x, count - half)))
    with bb.function("main", [x, count]):
        bb.emit_func_output(power(x, count) + power(graph.const(2, "float64"), count))
    return bb.get()


def test_recursion_twice_over():
    first = tw.gradient(power_by_halves(), ["x"])
    found = tw.compile(tw.gradient(first, ["x"], of="x_gradient"))(x=1.5, count=7)
    np.testing.assert_allclose(found, [1.5**7 + 2**7, 7 * 1.5**6, 42 * 1.5**5])


def with_closures(bb, x, w):
    scale = graph.function([SCALAR], lambda item: graph.sin(item) * w)
    shift = graph.function([SCALAR], lambda item: item + w * w)
    chosen = graph.if_(w > 0, scale, shift)
    items = prelude.cons(
        x[0], prelude.cons(graph.const(3, "float64"), prelude.cons(x[1], prelude.nil(SCALAR)))
    )
    mapped = bb.emit(prelude.map(chosen, items))
    product = prelude.fold(lambda total, item: total * item, graph.const(1, "float64"), mapped)
    return product + prelude.fold(lambda total, item: total * 2 + item, w, mapped)


def test_closures_and_a_list_that_is_used_twice():
    module = module_of(with_closures, x=ROW, w=SCALAR)
    check_gradient(module, ["x", "w"], *({"x": X, "w": np.array(w)} for w in (0.7, -0.7)))


@pytest.mark.models
def test_recursion_over_a_tree_that_is_an_input():
    tree = graph.data_type("Tree", lambda own: {"Leaf": [COUNT], "Fork": [own, own]})
    table, root = graph.Var("table", graph.Tensor((4, "n"), "float64")), graph.Var("root", tree)
    bb = graph.Builder()
    with bb.function("encode", [root, table], ROW) as encode:
        fork = lambda a, b: graph.tanh(encode(a, table) - 2 * encode(b, table))  # noqa: E731
        bb.emit_func_output(graph.match(root, Leaf=lambda word: table[word], Fork=fork))
    with bb.function("main", [root, table]):
        bb.emit_func_output(graph.sum(encode(root, table)))
    one, three = graph.Data("Leaf", (1,)), graph.Data("Leaf", (3,))
    given = graph.Data("Fork", (graph.Data("Fork", (one, three)), one))
    check_gradient(bb.get(), ["table"], {"root": given, "table": random(4, 3, dtype="float64")})


def scaled_recurrence(bb, xs, w):
    return recurrence(bb, bb.emit(xs * w), bb.emit(graph.broadcast_to(w, (3,))))


@pytest.mark.models
@pytest.mark.parametrize(
    ("code", "params", "arrays"),
    [
        (
            scaled_recurrence,
            {"xs": graph.Tensor(("steps", 3), "float64")},
            {"xs": random(5, 3, dtype="float64")},
        ),
        (with_closures, {"x": ROW}, {"x": X}),
        (lambda bb, x, w: branching(bb, bb.emit(x * w), x), {"x": ROW}, {"x": abs(X)}),
    ],
    ids=["loop", "closures", "branches"],
)
def test_gradients_of_gradients(code, params, arrays):
    check_second_order(module_of(code, **params, w=SCALAR), "w", **arrays, w=np.array(0.7))
