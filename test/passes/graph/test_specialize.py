"""Passes that put other sizes in the place of symbols, and types left open: compiled and run."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw
from support.programs import module_of
from tilewright import graph

N, M, INT = graph.Tensor(("n",)), graph.Tensor(("m",)), graph.Tensor((), "int64")
X = np.arange(6, dtype="float32")


def calling(callee, callee_params, caller, **params):
    bb, inner = graph.Builder(), [graph.Var(f"p{k}", each) for k, each in enumerate(callee_params)]
    with bb.function("callee", inner) as function:
        bb.emit_func_output(callee(*inner))
    outer = [graph.Var(name, each) for name, each in params.items()]
    with bb.function("main", outer):
        bb.emit_func_output(caller(function, *outer))
    return bb.get()


def calls(module):
    return str(tw.passes.run(module, "inline")).count('"graph.call"')


def test_each_inlined_copy_has_sizes_of_its_own():
    module = calling(lambda x: (graph.unique(x), x), [M], lambda f, x, y: (f(x)[0], f(y)[0]), x=N, y=M)
    assert calls(module) == 0
    first, second = tw.compile(module)(X // 2, X[:4] * 0)
    assert (first.tolist(), second.tolist()) == ([0, 1, 2], [0])


def test_a_size_that_becomes_one_does_not_start_to_broadcast():
    module = calling(graph.add, [N, M], lambda f, x, y: f(x, y), x=graph.Tensor((1,)), y=M)
    assert calls(module) == 0
    exe = tw.compile(module)
    assert_array_equal(exe(X[1:2], X[2:3]), [3])
    with pytest.raises(tw.Error, match="needs 1 == m"):
        exe(X[:1], X)


def test_inlining_keeps_the_checks_of_arguments():
    exe = tw.compile(calling(lambda x, _: -x, [N, N], lambda f, x, y: f(x, y), x=N, y=M))
    assert_array_equal(exe(X, X), -X)
    with pytest.raises(tw.Error, match="has 2 in place of n = 6"):
        exe(X, X[:2])


def test_a_call_that_can_only_fail_stays_since_it_may_never_run():
    def caller(f, x, y, k):
        return graph.if_(k > 0, graph.sum(f(x, y)), graph.sum(x))

    module = calling(graph.add, [N, M], caller, x=graph.Tensor((6,)), y=graph.Tensor((2,)), k=INT)
    assert calls(module) == 1
    assert tw.compile(module)(X, X[:2], 0) == 15


def test_nested_calls_do_not_multiply_without_end():
    bb, x, inner = graph.Builder(), graph.Var("x", N), graph.exp
    for name in [*(f"level{k}" for k in range(24)), "main"]:
        with bb.function(name, [x]) as function:
            bb.emit_func_output(inner(inner(x)))
        inner = function
    assert len(str(tw.passes.run(bb.get(), "inline")).splitlines()) < 5000


def test_bound_inputs_fix_sizes_and_are_copied():
    def code(_, x, w, k):
        return graph.if_(k > 0, graph.reshape(x @ w, (-1,)), graph.zeros(("n*m",)))

    module = module_of(code, x=graph.Tensor(("n", "d")), w=graph.Tensor(("d", "m")), k=INT)
    w = np.arange(30, dtype="float32").reshape(6, 5)
    bound, expected = graph.bind_params(module, {"w": w, "k": 1}), X @ w
    w[:] = 0
    assert '"m"' not in str(bound) and '"d"' not in str(bound)
    assert_allclose(tw.compile(bound)(x=X[None]), expected)


def test_binding_keeps_the_checks_against_other_inputs():
    exe = tw.compile(graph.bind_params(module_of(lambda _, x, y: x + y, x=N, y=M), {"x": X}))
    assert_array_equal(exe(X), 2 * X)
    with pytest.raises(tw.Error, match=r"6 == m|m = 2"):
        exe(X[:2])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"z": X}, 'there is no input "z"'),
        ({"x": X.astype("int32")}, "must be float32, not int32"),
        ({"x": X[None]}, r"must be float32\(n\), not of the shape"),
        ({"x": X, "y": X[:2]}, r'"y" must be float32\(6\)'),
        ({"t": X}, "only a tensor can be bound"),
        ([X], "takes a dict"),
    ],
)
def test_what_can_not_be_bound(values, message):
    with pytest.raises(tw.Error, match=message):
        graph.bind_params(module_of(lambda _, x, y, t: x + y, x=N, y=N, t=graph.Tuple()), values)


def test_open_types_compile_and_go_through_any_pass():
    module = tw.parse("""func.func @main(%x: tensor<?xf32, ["n"]>) -> tensor<*xf32> {
      %0 = "graph.multiply"(%x, %x) : (tensor<?xf32, ["n"]>, tensor<?xf32, ["n"]>) -> tensor<*xf32>
      %1 = "graph.add"(%0, %x) : (tensor<*xf32>, tensor<?xf32, ["n"]>) -> tensor<*xf32>
      return %1 : tensor<*xf32>
    }""")
    assert "*x" in str(module)
    assert_array_equal(
        [tw.compile(m)(X) for m in (module, tw.passes.run(module, "rewrite-fma"))], [X * X + X] * 2
    )
