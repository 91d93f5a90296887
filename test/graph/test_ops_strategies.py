"""Implementations and legalize hooks that users register. Most give a wrong answer, to show which ran."""

import numpy as np
import pytest

import tilewright as tw
from support.graphs import assert_matches, random
from support.public_ops import build, check
from tilewright import graph, loop

X = random(5, 11)


def adding(amount):
    return lambda bb, call: call.args[0] + amount


def check_exp_is(expected, x=X, **options):
    check(graph.exp, lambda _: expected, x, **options)


def test_the_highest_priority_whose_condition_holds():
    def is_vector(call):
        return len(call.args[0].shape) == 1

    with (
        graph.register_implementation("exp", "vectors", adding(1), priority=20, condition=is_vector),
        graph.register_implementation("exp", "older", adding(2), priority=15),
        graph.register_implementation("exp", "newer", adding(3), priority=15),
        graph.register_implementation("exp", "lower", adding(4), priority=11),
    ):
        check_exp_is(X[0] + 1, X[0])
        check_exp_is(X + 3)
    check_exp_is(np.exp(X))


def test_the_definition_has_priority_10():
    with graph.register_implementation("exp", "worse", adding(1), priority=9):
        check_exp_is(np.exp(X))


@pytest.mark.parametrize("registered", ["cpu:haswell", "cpu -libs=mine"])
def test_only_for_its_target(registered):
    module = build(graph.exp, X)
    with graph.register_implementation("exp", "mine", adding(1), target=registered):
        assert "graph.exp" in str(tw.passes.run(module, "optimize", target="cpu:znver4"))
        assert "graph.exp" not in str(tw.passes.run(module, "optimize", target=registered))


def test_a_loop_function_with_the_ops_attributes():
    def one_pass_mean(bb, call):
        assert (call.op, call.attrs, call.type.shape[1]) == ("reduce_mean", {"axes": (1,)}, 1)
        a, k = loop.placeholder(("rows", 11)), loop.reduce_axis(11)
        mean = loop.compute(("rows", 1), lambda i, _: loop.sum(a[i, k] / 11, k))
        return graph.call_dps(loop.function([a], [mean]), *call.args)

    def function(x):
        return graph.mean(x, 1) + graph.mean(-x * x, 1)

    with graph.register_implementation("reduce_mean", "one pass", one_pass_mean):
        assert "reduce_mean" not in str(tw.passes.run(build(function, X), "optimize"))
        check(function, lambda x: (x - x * x).mean(1), X, symbolic=[5])


def test_control_flow_in_an_implementation():
    def by_sign(bb, call):
        (x,) = call.args
        return graph.if_(graph.sum(x) > 0, x + 1, x - 1)

    with graph.register_implementation("exp", "by sign", by_sign):
        exe = tw.compile(build(graph.exp, X))
    assert_matches(exe(abs(X)), abs(X) + 1)
    assert_matches(exe(-abs(X)), -abs(X) - 1)


def test_legalize_comes_first_and_may_use_its_own_op():
    def through_float32(bb, call):
        if call.type.dtype != "float16":
            return None
        return graph.astype(graph.matmul(*(graph.astype(x, "float32") for x in call.args)), "float16")

    a, b, target = X.astype("float16"), X.T.astype("float16"), "cpu -libs=cblas"
    with graph.register_legalize("matmul", through_float32):
        assert "cblas.sgemm" in str(tw.passes.run(build(graph.matmul, a, b), "optimize", target=target))
        check(graph.matmul, np.matmul, a, b, target=target)
        check(graph.matmul, np.matmul, X, X.T)


def test_a_result_of_another_type_is_refused():
    message = r'strategies\.py:\d+.*"short" gives a float32\(11,?\) for this exp, not a float32\(5, 11\)'
    with (
        graph.register_implementation("exp", "short", lambda bb, call: call.args[0][0]),
        pytest.raises(tw.Error, match=message),
    ):
        tw.compile(build(lambda x: graph.exp(x) + 1, X))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"op": "sum"}, 'no op "sum"; the nearest are .*reduce_sum'),
        ({"op": graph.exp}, "name the op as the IR does"),
        ({"build": None}, "expected a function"),
        ({"priority": "high"}, "a priority is an integer"),
        ({"target": "tpu"}, "unknown target"),
    ],
)
def test_bad_registrations(changes, message):
    with pytest.raises(tw.Error, match=message):
        graph.register_implementation(**({"op": "exp", "name": "mine", "build": adding(1)} | changes))


def test_dense_is_a_matmul_unless_it_has_an_implementation_of_its_own():
    square = X[:, :5]
    with graph.register_implementation("matmul", "mine", adding(1), priority=20):
        check(lambda x: graph.dense(x, x), lambda x: x + 1, square)
        with graph.register_implementation("dense", "mine", adding(2), priority=20):
            check(lambda x: graph.dense(x, x), lambda x: x + 2, square)
