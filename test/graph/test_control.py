"""Tuples, branches, loops, recursion, closures and data types, compiled and run."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw
from support.programs import compiled
from tilewright import graph
from tilewright.graph import prelude
from tilewright.runtime.abi import MAX_DEPTH

INT, FLOAT, BOOL = (graph.Tensor((), dtype) for dtype in ("int64", "float32", "bool"))
VECTOR, ANY_VECTOR = graph.Tensor(("n",)), graph.Tensor((None,))
X = np.arange(5, dtype="float32")


def test_tuples_cross_both_ways():
    exe = compiled(
        lambda _, t: ((t[1][0] + t[0], ()), t[1], t[0]), t=graph.Tuple(VECTOR, graph.Tuple(VECTOR, INT))
    )
    (total, nothing), (second, count), first = exe((X, (2 * X, 7)))
    assert (nothing, count) == ((), 7)
    assert_array_equal([total, second, first], [3 * X, 2 * X, X])
    with pytest.raises(tw.Error, match="has 4 in place of n = 5"):
        exe((X, (X[:4], 7)))
    with pytest.raises(tw.Error, match='input "t" must hold 2 values'):
        exe((X,))


def test_only_the_branch_taken_runs():
    exe = compiled(lambda _, x, i: graph.if_(i < 5, graph.take(x, i, axis=0), -1), x=VECTOR, i=INT)
    assert (exe(X, 3), exe(X, 99)) == (3, -1)
    with pytest.raises(tw.Error, match=r"test_control.py:\d+: index -9 is out of range"):
        exe(X, -9)


def test_branches_of_different_sizes():
    exe = compiled(lambda _, x, c: graph.if_(c, x, lambda: graph.concatenate([x, x])) * 2, x=VECTOR, c=BOOL)
    assert_array_equal(exe(X, True), 2 * X)
    assert_array_equal(exe(X, False), 2 * np.tile(X, 2))


def test_while_counts_collatz_steps():
    def collatz(_, n):
        def step(state):
            n, count = state
            return graph.if_(n % 2 == 0, n // 2, 3 * n + 1), count + 1

        return graph.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]

    exe = compiled(collatz, n=INT)
    assert (exe(1), exe(27)) == (0, 111)


def test_while_with_a_state_that_grows():
    def grow(bb, x):
        def step(state):
            return graph.concatenate([state, x + graph.sum(state)])

        return graph.while_loop(lambda state: graph.shape_of(state)[0] < 12, step, x, ANY_VECTOR)

    assert_array_equal(compiled(grow, x=VECTOR)(X), np.concatenate([X, X + 10, X + 70]))


def test_functions_call_each_other():
    bb, n, m = graph.Builder(), graph.Var("n", INT), graph.Var("m", INT)
    is_odd = bb.declare("is_odd", [INT], BOOL)
    with bb.function("main", [n], BOOL) as is_even:
        bb.emit_func_output(graph.if_(n == 0, True, is_odd(n - 1)))
    with bb.function("is_odd", [m]):
        bb.emit_func_output(graph.if_(m == 0, False, is_even(m - 1)))
    exe = tw.compile(bb.get())
    assert (exe(1_000_000), exe(7)) == (True, False)


def test_a_declared_function_can_call_itself():
    bb, n = graph.Builder(), graph.Var("n", INT)
    bb.declare("main", [INT], INT)
    with bb.function("main", [n]) as total:
        bb.emit_func_output(graph.if_(n == 0, n, n + total(n - 1)))
    assert tw.compile(bb.get())(4) == 10


def test_recursion_past_the_limit_is_an_error():
    def total(_, n):
        down = graph.function(
            [INT], lambda again, k: graph.if_(k == 0, k, k + again(k - 1)), INT, recursive=True
        )
        return down(n)

    exe, deepest = compiled(total, n=INT), MAX_DEPTH - 1
    assert exe(deepest) == deepest * (deepest + 1) // 2
    with pytest.raises(tw.Error, match="nested 10000 deep, and the limit is 10,000 calls"):
        exe(10**7)
    assert exe(4) == 10


def test_a_closure_captures_values_sizes_and_weights():
    w = np.arange(200, dtype="float32").reshape(5, 40)

    def code(bb, x, y):
        scaled = bb.emit(x * 2)
        add = bb.emit(
            graph.function([graph.Tensor((5,))], lambda v: graph.sum(v @ w) + scaled + graph.ones(("n",)))
        )
        return add(y) - add(y * 0)

    assert_allclose(compiled(code, x=VECTOR, y=graph.Tensor((5,)))(X[:3], X), [(X @ w).sum()] * 3)


def test_closures_cross_to_and_from_python():
    unary = graph.Function([FLOAT], FLOAT)
    compose = compiled(lambda _, f, k: graph.function([FLOAT], lambda v: f(f(v)) + k), f=unary, k=FLOAT)
    k = np.array(10, "float32")
    twice = compose(lambda v: v * 3, k)
    k[...] = 0
    again = compose(twice, 0.5)
    del compose
    gc.collect()
    assert (twice(1), again(1)) == (19, 181.5)


def test_an_exception_in_a_python_function_reaches_the_caller():
    exe = compiled(lambda _, f: f(1.0) + 1, f=graph.Function([FLOAT], FLOAT))
    with pytest.raises(ZeroDivisionError):
        exe(lambda _: 1 // 0)
    assert exe(lambda v: v) == 2


def test_a_data_type_of_the_users():
    term = graph.data_type("Term", lambda own: {"Number": [FLOAT], "Sum": [own, own], "Zero": []})

    def evaluate(again, t):
        return graph.match(t, Number=lambda v: v, Sum=lambda a, b: again(a) + again(b), _=0.0)

    def code(_, t):
        return graph.function([term], evaluate, FLOAT, recursive=True)(t), graph.construct(term, "Sum", t, t)

    one, zero = graph.Data("Number", (1.5,)), graph.Data("Zero")
    given = graph.Data("Sum", (graph.Data("Sum", (one, zero)), one))
    exe = compiled(code, t=term)
    assert exe(given) == (3, graph.Data("Sum", (given, given)))
    with pytest.raises(tw.Error, match="one of the constructors Number, Sum, Zero"):
        exe(graph.Data("Product", (one, one)))


def test_the_prelude():
    def code(_, items):
        first = graph.match(items, Nil=prelude.none(ANY_VECTOR), Cons=lambda head, _: prelude.some(head))
        sums = prelude.map(graph.sum, items)
        return sums, prelude.length(items), prelude.fold(lambda a, b: a * 10 + b, 0.0, sums), first

    exe = compiled(code, items=prelude.List(ANY_VECTOR))
    *numbers, first = exe([X[:2], X[:3], X[:0], X[:4]])
    assert numbers == [[1, 3, 0, 6], 4, 1306]
    assert_array_equal(first, X[:2])
    assert exe([]) == ([], 0, 0, None)


def test_a_list_of_a_million_items():
    def code(_, n):
        count_down = graph.while_loop(
            lambda s: s[0] > 0, lambda s: (s[0] - 1, prelude.cons(s[0], s[1])), (n, prelude.nil(INT))
        )
        doubled = prelude.map(lambda item: item * 2, count_down[1])
        return prelude.fold(lambda a, b: a + b, 0, doubled)

    assert compiled(code, n=INT)(10**6) == 10**6 * (10**6 + 1)


def test_long_and_deep_values_cross():
    items = compiled(lambda _, items: prelude.reverse(items), items=prelude.List(INT))(list(range(50_000)))
    assert_array_equal(items, np.arange(50_000)[::-1])
    tree = graph.Data("Node", (0, []))
    for depth in range(1, 5000):
        tree = graph.Data("Node", (depth, [tree]))
    copy, depths = compiled(lambda _, t: t, t=prelude.Tree(INT))(tree), []
    while copy:
        depths.append(copy.fields[0])
        copy = next(iter(copy.fields[1]), None)
    assert depths == list(range(5000))[::-1]


def allocated_bytes():
    class Info(ctypes.Structure):
        _fields_ = [(f"field{k}", ctypes.c_size_t) for k in range(10)]

    if (report := getattr(ctypes.CDLL(None), "mallinfo2", None)) is None:
        pytest.skip("this needs glibc's mallinfo2")
    report.restype = Info
    return (info := report()).field7 + info.field4


def test_memory_is_flat_over_many_calls_and_failures():
    def code(_, x, i):
        return prelude.cons(graph.if_(i < 99, graph.take(x * 2, i, axis=0), 0), prelude.nil(FLOAT))

    exe, before = compiled(code, x=VECTOR, i=INT), 0
    for call in range(101_000):
        before = allocated_bytes() if call == 1000 else before
        try:
            assert exe(X, 7 if call % 10 == 0 else 2) == [4]
        except tw.Error:
            assert call % 10 == 0
    gc.collect()
    assert allocated_bytes() - before < 200_000


def test_memory_is_flat_inside_a_loop():
    samples = []
    graph.register_extern("test.sample", lambda: samples.append(allocated_bytes()), override=True)

    def code(bb, x):
        def step(state):
            bb.emit(graph.if_(state[0] % 10_000 == 0, graph.call_extern("test.sample"), ()))
            items = prelude.map(lambda v: v + x, prelude.cons(state[1], prelude.nil(VECTOR)))
            return state[0] + 1, prelude.fold(lambda a, b: bb.match_shape(b, ("n",)), x, items)

        return graph.while_loop(lambda state: state[0] < 100_000, step, (0, x))[1]

    assert_array_equal(compiled(code, x=VECTOR)(X), X * 100_001)
    assert len(samples) == 10
    assert max(samples[1:]) - min(samples[1:]) < 50_000


def test_calls_from_several_threads():
    exe = compiled(lambda _, items: prelude.fold(lambda a, b: a + b, 0, items), items=prelude.List(INT))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: exe(list(range(n))), range(200))) == [
            n * (n - 1) // 2 for n in range(200)
        ]


@pytest.mark.parametrize("size", [1, 6])
def test_sizes_are_checked_in_what_only_passes_through(size):
    four, wrong = graph.Tensor((4,)), np.zeros(size, "float32")
    for kind, value in (prelude.List(four), [wrong]), (prelude.Option(four), wrong):
        with pytest.raises(tw.Error, match=rf"must hold float32\(4\) there, not an array of shape \({size},"):
            compiled(lambda _, x: x, x=kind)(value)
    with pytest.raises(tw.Error, match=r"must hold float32\(4\)"):
        compiled(lambda _, f: f(), f=graph.Function([], prelude.List(four)))(lambda: [wrong])


@pytest.mark.parametrize(
    "code",
    [
        lambda _, x: graph.while_loop(lambda: True, lambda state: state, x),
        lambda _, x: graph.while_loop(lambda _: True, 3, x),
        lambda _, x: graph.let(x, lambda a, b: a + b),
        lambda _, x: prelude.map(3, prelude.nil(x.type)),
        lambda _, x: prelude.fold(lambda total: total, x, prelude.nil(x.type)),
    ],
)
def test_code_that_cannot_take_its_arguments(code):
    with pytest.raises(tw.Error, match=r"must be a function of [12] argument"):
        compiled(code, x=graph.Tensor((2,)))
