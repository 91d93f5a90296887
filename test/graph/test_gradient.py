"""`tw.gradient` as an interface: its arguments, its results, weights by name, and rules of the user's."""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import tilewright as tw
from frontends.onnx_models import floats, make_model, weights
from support.differences import assert_close, check_gradient, check_second_order
from support.graphs import random
from support.programs import module_of
from tilewright import graph, loop, passes

ROW, X = graph.Tensor(("n",), "float64"), random(3, dtype="float64")
graph.register_extern("test.cube", lambda x: (x**3, x + 1))


def gradient_at(module, *arrays):
    return tw.compile(tw.gradient(module))(*arrays)[1:]


def test_the_source_is_untouched_and_outlives_its_gradient():
    module = module_of(lambda bb, x: graph.sum(x * x), x=ROW)
    before, derived = module.text(locations=True), tw.gradient(module, ["x"])
    assert graph.structural_equal(derived, passes.run(module, "gradient{wrt=x}"))
    del derived
    assert module.text(locations=True) == before
    assert_close(tw.compile(module)(X), np.array(X @ X))


def test_other_results_and_writes_pass_through():
    def code(bb, x, cache):
        written = bb.emit(graph.write(cache, x * cache[:3], (1,)))
        return graph.argmax(x), graph.sum(written * written)

    module = module_of(code, x=graph.Tensor((3,), "float64"), cache=graph.Tensor((5,), "float64"))
    exe, cache = tw.compile(tw.gradient(module, of=1)), np.arange(1.0, 6)
    assert list(exe.outputs) == ["output0", "output1", "x_gradient", "cache_gradient"]
    top, _, of_x, of_cache = exe(X, cache)
    assert top == X.argmax()
    assert_close(cache, np.array([1, *(X * [1, 2, 3]), 5]))
    assert_close(of_x, 2 * X * [1, 4, 9])
    assert_close(of_cache, np.array([*(2 * X * X * [1, 2, 3]), 0, 10]) + np.eye(5)[0] * 2)


@pytest.mark.parametrize("order", [1, pytest.param(2, marks=pytest.mark.models)])
def test_a_spelled_out_norm_whose_mean_has_another_use(order):
    def code(bb, x, scale):
        waves = graph.sin(x * scale)
        centred = waves - (mean := graph.mean(waves, 0, keepdims=True))
        normal = centred * (scale / graph.sqrt(graph.mean(centred * centred, 0, keepdims=True) + 0.1))
        return graph.sum(graph.sin(normal + mean))

    module = module_of(code, x=graph.Tensor(("n", 2), "float64"), scale=graph.Tensor((), "float64"))
    arrays = {"x": random(5, 2, dtype="float64"), "scale": np.array(0.7)}
    if order == 1:
        check_gradient(module, ["x", "scale"], arrays)
    else:
        check_second_order(module, "scale", **arrays)


def test_half_precision_sums_in_float32():
    module = module_of(lambda bb, x: graph.mean(x) * 1024, x=graph.Tensor((2**17,), "float16"))
    (found,) = gradient_at(module, np.ones(2**17, "float16"))
    assert found.dtype == "float16" and set(found) == {2**-7}


def test_equal_initializers_of_an_onnx_model_stay_apart():
    nodes = [
        helper.make_node("Mul", ["x", "a"], ["scaled"]),
        helper.make_node("Add", ["scaled", "b"], ["shifted"]),
        helper.make_node("ReduceSum", ["shifted"], ["y"]),
    ]
    x, shared = random(2, 20), weights(20)
    module = tw.from_onnx(make_model(nodes, {"x": floats(2, 20), "a": shared, "b": shared}))
    _, of_b, of_a = tw.compile(tw.gradient(tw.parse(str(module)), ["b", "a"]))(x)
    np.testing.assert_allclose([of_a, of_b], [x.sum(0), np.full(20, 2)], rtol=1e-6)


def test_an_onnx_norm_of_zeros_has_no_nan():
    nodes = [helper.make_node("LpNormalization", ["x"], ["z"]), helper.make_node("ReduceL2", ["z"], ["y"])]
    module = tw.from_onnx(make_model(nodes, {"x": floats(2, 3)}))
    assert gradient_at(module, np.zeros((2, 3), "float32"))[0].tolist() == [[0] * 3] * 2


def test_a_rule_replaces_an_ops_own_while_it_is_registered():
    module = module_of(lambda bb, x: graph.sum(graph.rint(x) * x), x=ROW)
    with graph.register_gradient("rint", lambda bb, call, g: [g]):
        assert_close(*gradient_at(module, X), np.rint(X) + X)
    assert_close(*gradient_at(module, X), np.rint(X))


def test_a_rule_for_an_external_function_of_two_results():
    def code(bb, x):
        return graph.sum(graph.call_extern("test.cube", x, result=graph.Tuple(ROW, ROW), pure=True)[0])

    module = module_of(code, x=ROW)
    with pytest.raises(
        tw.Error, match=r'test_gradient\.py:\d+: the external function "test.cube" has no gradient'
    ):
        tw.gradient(module)
    with graph.register_gradient("test.cube", lambda bb, call, g: [g[0] * 3 * call.args[0] ** 2 + g[1]]):
        check_gradient(module, ["x"], {"x": X})


def test_a_rule_for_a_loop_function():
    def kernel(power):
        a = loop.placeholder(("m",), "float64", "A")
        return loop.function([a], [loop.compute(("m",), lambda i: loop.exp(a[i] * power), name="B")])

    with graph.register_gradient(kernel(2), lambda bb, call, g: [g * 2 * call.result]):
        check_gradient(
            module_of(lambda bb, x: graph.sum(graph.call_dps(kernel(2), x)), x=ROW), ["x"], {"x": X}
        )
        with pytest.raises(tw.Error, match="the loop function @kernel has no gradient"):
            tw.gradient(module_of(lambda bb, x: graph.sum(graph.call_dps(kernel(3), x)), x=ROW))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda bb, call, g: g, "must return a list of 1"),
        (lambda bb, call, g: [graph.astype(g, "float32")], "gives a float32(3) for argument 0"),
        (lambda bb, call, g: [graph.sum(g)], "gives a float64() for argument 0"),
        (lambda bb, call, g: [g[:2]], "gives a float64(2) for argument 0"),
        (lambda bb, call, g: [g[:1]], "gives a float64(1) for argument 0"),
    ],
)
def test_a_bad_rule_is_refused_at_its_op(rule, message):
    module = module_of(lambda bb, x: graph.sum(graph.exp(x)), x=graph.Tensor((3,), "float64"))
    with graph.register_gradient("exp", rule), pytest.raises(tw.Error, match=re.escape(message)) as raised:
        tw.gradient(module)
    assert Path(__file__).name in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"wrt": "x"}, "wrt is a list of names"),
        ({"wrt": [0]}, "wrt is a list of names"),
        ({"wrt": []}, "there is nothing to differentiate by"),
        ({"wrt": ["x", "x"]}, 'wrt names "x" twice'),
        ({"of": 1}, "there is no result 1, only output0"),
        ({"of": "loss"}, "there is no result 'loss'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(tw.Error, match=message):
        tw.gradient(module_of(lambda bb, x: graph.sum(x), x=ROW), **arguments)


def test_what_is_not_a_graph_is_refused():
    lowered = passes.run(module_of(lambda bb, x: graph.sum(x), x=ROW), "fuse,legalize")
    with pytest.raises(tw.Error, match="differentiate the module before it is optimized and lowered"):
        tw.gradient(lowered)
    a = loop.placeholder((), "float32", "A")
    with pytest.raises(tw.Error, match="only a function of graph ops"):
        tw.gradient(loop.function([a], [loop.compute((), lambda: a[()] * 2, name="B")]))
    with pytest.raises(tw.Error, match='has no op "nothing"'):
        graph.register_gradient("nothing", lambda bb, call, g: [g])
