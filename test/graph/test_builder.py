"""The builder: dataflow blocks, symbolic shapes, calls out of the graph, and errors."""

import ctypes
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw
from support.programs import compiled, module_of
from tilewright import graph, loop
from tilewright.graph import prelude

INT, VECTOR = graph.Tensor((), "int64"), graph.Tensor(("n",))
X = np.arange(9, dtype="float32")


def test_dataflow_outputs_can_be_used_after_it():
    def code(bb, x):
        with bb.dataflow():
            doubled = bb.emit(x + x)
            first, second = bb.emit_output(doubled * x), bb.emit_output(doubled)
        return first - second

    assert '"graph.dataflow"' in str(module_of(code, x=VECTOR))
    assert_array_equal(compiled(code, x=VECTOR)(X), 2 * X * X - 2 * X)


def test_shapes_are_inferred_as_values_are_emitted():
    def code(bb, x, y):
        flat = bb.emit(graph.concatenate([graph.reshape(x, (-1,)), y]))
        assert (str(flat.shape), flat.dtype) == ("(m*n + 4*n + 1,)", "float32")
        assert bb.can_prove_shape_equal(flat, ["(m + 4)*n + 1"])
        assert not bb.can_prove_shape_equal(flat, y)
        return flat[::2]

    exe = compiled(code, x=graph.Tensor(("n", "m")), y=graph.Tensor(("n*4 + 1",)))
    assert_array_equal(exe(X[:6].reshape(2, 3), X), np.concatenate([X[:6], X])[::2])


def test_normalize_leaves_only_variables_as_operands():
    def code(bb, x):
        normal = bb.normalize(graph.exp(x * 2) + (x - 1))
        assert normal.op == "add"
        assert [type(arg) for arg in normal.args] == [graph.Var, graph.Var]
        return normal

    assert_allclose(compiled(code, x=VECTOR)(X), np.exp(2 * X) + X - 1, rtol=1e-6)


def test_match_shape_binds_new_symbols_and_checks_known_ones():
    def code(bb, x, y):
        bb.match_shape(x, ("n", "m"))
        return graph.reshape(bb.match_shape(y, ("n*m",)), ("m", "n"))

    exe = compiled(code, x=graph.Tensor((None, None)), y=graph.Tensor((None,)))
    assert_array_equal(exe(X[:6].reshape(2, 3), X[:6]), X[:6].reshape(3, 2))
    with pytest.raises(tw.Error, match=r"test_builder.py:\d+: .* has 9 in place of m\*n = 6"):
        exe(X[:6].reshape(2, 3), X)


def test_shapes_are_values_that_cross_calls():
    bb = graph.Builder()
    size, tail = graph.Var("size", graph.Shape(("a", "b"))), graph.Var("tail", graph.Tensor(("a + b",)))
    with bb.function("fill", [size, tail]) as fill:
        bb.emit_func_output((graph.ones(size) * graph.sum(tail), graph.shape("a*b", "b // 2")))
    given, x = graph.Var("given", graph.Shape(("n", 4))), graph.Var("x", graph.Tensor(("n + 4",)))
    with bb.function("main", [given, x]):
        filled, other = bb.emit(fill(given, x))
        assert str(bb.emit(other).type) == "shape(4*n, 2)"
        bb.emit_func_output((filled, other))
    exe = tw.compile(bb.get())
    filled, other = exe((5, 4), X)
    assert_array_equal(filled, np.full((5, 4), 36))
    assert other == (20, 2)
    with pytest.raises(tw.Error, match=r"has 9 in place of n \+ 4 = 7"):
        exe((3, 4), X)


def test_sizes_that_come_from_data():
    def code(bb, x):
        distinct = bb.match_shape(graph.unique(x), ("k",))
        return graph.zeros(("k", 2)) + graph.expand_dims(distinct, 1), graph.ones(
            graph.tensor_to_shape(graph.astype(x[0], "int64"))
        )

    exe = compiled(code, x=VECTOR)
    pairs, ones = exe(np.array([2, 7, 2, 1], "float32"))
    assert (pairs.tolist(), ones.tolist()) == ([[1, 1], [2, 2], [7, 7]], [1, 1])
    with pytest.raises(tw.Error, match="-3 can't be a size"):
        exe(np.array([-3], "float32"))
    with pytest.raises(tw.Error, match=r"larger than the limit|out of memory"):
        exe(np.array([2**47], "float32"))


@pytest.mark.parametrize("scheduled", [False, True])
def test_a_loop_function_is_called_with_the_callers_sizes(scheduled):
    a, b = loop.placeholder(("k",), name="A"), loop.placeholder(("k + 1",), name="B")
    kernel = loop.function([a, b], [loop.compute(("k", 2), lambda i, j: a[i] * b[i + j], name="C")])
    if scheduled:
        sch = tw.Schedule(kernel)
        sch.vectorize(sch.get_loops(sch.get_block("C"))[0])
        kernel = sch.mod

    def code(_, x, y):
        return graph.call_dps(kernel, graph.concatenate([x, x]), y) + 1

    exe, twice = compiled(code, x=VECTOR, y=graph.Tensor(("m",))), np.tile(X[:4], 2)
    assert_array_equal(exe(X[:4], X), np.stack([twice * X[:-1], twice * X[1:]], 1) + 1)
    with pytest.raises(tw.Error, match=r"needs m == 2\*n \+ 1"):
        exe(X[:4], X[:8])


def test_external_functions_in_python_run_in_order():
    seen = []
    graph.register_extern("test.log", lambda x: seen.append(x.tolist()), override=True)
    graph.register_extern("test.split", lambda x: (np.floor(x), x % 1), override=True)

    def code(bb, x):
        for value in x, x, x * 2:
            bb.emit(graph.call_extern("test.log", value))
        whole, part = bb.emit(
            graph.call_extern("test.split", x / 2, result=graph.Tuple(VECTOR, VECTOR), pure=True)
        )
        return whole - part

    assert_array_equal(compiled(code, x=VECTOR)(X[:2]), [0, -0.5])
    assert seen == [[0, 1], [0, 1], [0, 2]]


def test_an_external_function_in_c():
    @ctypes.CFUNCTYPE(
        ctypes.c_int32, ctypes.POINTER(ctypes.POINTER(ctypes.c_float)), ctypes.POINTER(ctypes.c_int64)
    )
    def reverse(data, dimensions):
        for k in range(dimensions[0]):
            data[1][k] = data[0][dimensions[1] - 1 - k]
        return 0 if dimensions[0] else 42

    graph.register_extern("test.reverse", ctypes.cast(reverse, ctypes.c_void_p).value, override=True)
    exe = compiled(lambda _, x: graph.call_extern("test.reverse", x + 1, result=VECTOR), x=VECTOR)
    assert_array_equal(exe(X), X[::-1] + 1)
    with pytest.raises(tw.Error, match=r'"test\.reverse" failed with status 42'):
        exe(X[:0])


def test_faults_of_external_functions():
    def code(_, x):
        return graph.call_extern("test.faulty", x, result=VECTOR)

    with pytest.raises(tw.Error, match=r'no external function "test\.faulty"'):
        compiled(code, x=VECTOR)
    graph.register_extern("test.faulty", lambda x: x[1:] if x.size > 1 else x[5])
    with pytest.raises(tw.Error, match=r"must have the shape \(9,\), not \(8,\)"):
        compiled(code, x=VECTOR)(X)
    with pytest.raises(IndexError):
        compiled(code, x=VECTOR)(X[:1])


def escapes(bb, x):
    with bb.dataflow():
        inner = bb.emit(x + 1)
    return inner * 2


def impure_in_dataflow(bb, x):
    with bb.dataflow():
        return bb.emit_output(graph.call_extern("anything", x, result=VECTOR))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (escapes, "Pass a dataflow block's value to emit_output"),
        (impure_in_dataflow, 'must be pure, but this may call the impure "anything"'),
        (lambda bb, x: bb.emit_output(x), "emit_output belongs in"),
        (lambda _, x: x + graph.Var("stray", VECTOR), "stray can't be used here"),
        (lambda _, x: graph.zeros(("q",)), "the size q is not known here"),
        (lambda bb, x: bb.match_shape(x, ("n + 1",)), r"can never match \(n \+ 1\)"),
        (lambda _, x: graph.if_(x > 0, x, x), r"a condition must be bool\(\), not bool\(n\)"),
        (lambda _, x: graph.if_(True, x, (x, x)), "the branches must give one type"),
        (lambda _, x: x if x else -x, "not known until it runs"),
        (lambda _, x: x(1), "can't be called"),
        (lambda _, x: graph.function([INT], lambda k: k)(x), "argument 0 of the function must be int64"),
        (lambda _, x: graph.match(prelude.nil(INT), Nil=x), "no case for Cons"),
        (lambda _, x: graph.match(prelude.nil(INT), Nil=x, Cons=lambda head: x), "must take its 2 fields"),
        (lambda _, x: prelude.cons(x, prelude.nil(INT)), "argument 0 of Cons must be int64"),
        (
            lambda _, x: graph.while_loop(lambda _: True, lambda s: graph.concatenate([s, X]), x),
            "give a state_type",
        ),
    ],
)
def test_errors(code, message):
    with pytest.raises(tw.Error, match=message):
        module_of(code, x=VECTOR)


def test_an_error_names_the_line_that_wrote_the_expression_and_the_builder_goes_on():
    def code(bb, x):
        wrong, line = graph.exp(x) @ np.ones((4, 2), "float32"), sys._getframe().f_lineno
        with pytest.raises(tw.Error, match=f"test_builder.py:{line}: can't multiply"):
            bb.emit(wrong + 1)
        return graph.exp(x)

    assert_allclose(
        compiled(code, x=graph.Tensor((2, 3)))(X[:6].reshape(2, 3)).ravel(), np.exp(X[:6]), rtol=1e-6
    )


def test_lines_survive_every_pass():
    def code(_, x, c):
        return graph.if_(c, graph.softmax(x), x)

    line, module = code.__code__.co_firstlineno + 1, module_of(code, x=VECTOR, c=graph.Tensor((), "bool"))
    lowered = tw.passes.run(module, "optimize,lower-graph").text(locations=True)
    assert f'test_builder.py":{line}:' in lowered
    assert "loc(unknown)" not in lowered.replace("#loc = loc(unknown)", "")


def test_a_long_chain_needs_no_recursion():
    def code(_, x):
        for step in range(3000):
            x = x + 1 if step % 2 else -x
        return x

    assert_array_equal(compiled(code, x=VECTOR)(X), X)


def test_errors_spell_an_open_size_as_its_parameters_axis():
    rows, square = graph.Tensor((None, 3)), graph.Tensor((4, 4))
    with pytest.raises(tw.Error, match=r"can't multiply \(x\.shape\[0\], 3\) by \(4, 4\): 3 != 4$"):
        module_of(lambda bb, x, w: x @ w, x=rows, w=square)
    with pytest.raises(tw.Error, match=r"can't multiply \(pair\[1\]\.shape\[0\], 3\) by \(4, 4\)"):
        module_of(lambda bb, pair: pair[1] @ pair[0], pair=graph.Tuple(square, rows))


def test_errors_give_the_line_that_decides_a_size():
    def code(bb, x, w):
        return bb.match_shape(x, (None, 3)) @ w

    origin = rf"test_builder\.py:{code.__code__.co_firstlineno + 1} decides at run time"
    with pytest.raises(tw.Error, match=rf"can't multiply \(\?, 3\) by .*; \? is a size that .*{origin}"):
        module_of(code, x=graph.Tensor(("n", 3)), w=graph.Tensor((4, 4)))
