"""`graph.write`, against numpy's slice assignment."""

import numpy as np
import pytest

import tilewright as tw
from support.programs import compiled, module_of
from tilewright import graph
from tilewright.graph import Shape, Tensor


def numbers(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).integers(1, 99, shape).astype(dtype)


@pytest.fixture(scope="module")
def append():
    """Adds rows to a cache of any capacity, and sums those so far."""

    def code(bb, cache, rows, start):
        bb.match_shape(graph.tensor_to_shape(start), ("start",))
        return graph.sum(graph.write(cache, rows * 2, (0, "start", 0))[:, :"start + n"], axis=1)

    return compiled(code, cache=Tensor((2, "room", 3)), rows=Tensor((2, "n", 3)), start=Tensor((), "int64"))


def test_a_cache_grows_in_place_with_one_executable(append):
    for room in 7, 12:
        cache, expected, start = np.zeros((2, room, 3), "float32"), np.zeros((2, room, 3), "float32"), 0
        for count in 3, 1, 0, 1, 2:
            rows = numbers(2, count, 3)
            expected[:, start : start + count] = rows * 2
            np.testing.assert_array_equal(append(cache, rows, start), expected.sum(1))
            np.testing.assert_array_equal(cache, expected)
            start += count


@pytest.mark.parametrize(
    ("start", "count", "message"),
    [
        (4, 1, "ends at 5 along axis 1, but the buffer's size there is 4"),
        (0, 5, "ends at 5 along axis 1"),
        (5, 0, "ends at 5 along axis 1"),
        (-1, 1, "-1 can't be a size"),
        (2**63 - 1, 2, "can't be a size"),
    ],
)
def test_a_write_out_of_bounds_fails_and_changes_nothing(append, start, count, message):
    memory = np.zeros((3, 2, 4, 3), "float32")
    with pytest.raises(tw.Error, match=f"test_write.py:.*{message}"):
        append(memory[1], numbers(2, count, 3), start)
    assert not memory.any()


def test_all_writes_before_a_failure_stay_even_if_they_ran_in_another_order():
    def code(bb, slow, quick, x, index):
        bb.emit(graph.write(slow, x * 2, (0,)))
        bb.emit(graph.write(quick, x, (0,)))
        return graph.take(x, index, axis=0)

    exe = compiled(code, slow=Tensor((4,)), quick=Tensor((4,)), x=Tensor((4,)), index=Tensor((1,), "int64"))
    slow, quick, x = np.zeros(4, "float32"), np.zeros(4, "float32"), numbers(4)
    with pytest.raises(tw.Error, match="index 9 is out of range"):
        exe(slow, quick, x, np.array([9]))
    np.testing.assert_array_equal([slow, quick], [x * 2, x])


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("cache", "message"),
    [
        (numbers(2, 4, 3).tolist(), "an array, not a list"),
        (numbers(2, 8, 3)[:, ::2], "contiguous"),
        (numbers(2, 4, 3).astype(">f4"), "native byte order"),
        (read_only(numbers(2, 4, 3)), "read-only"),
        (numbers(2, 4, 3, dtype="float64"), "float32, not float64"),
    ],
)
def test_memory_that_a_write_would_not_reach_is_refused(append, cache, message):
    with pytest.raises(tw.Error, match=f'input "cache" .*must be .*{message}'):
        append(cache, numbers(2, 1, 3), 0)


def test_a_torch_tensor_is_written(append):
    cache = pytest.importorskip("torch").zeros(2, 4, 3)
    append(cache, rows := numbers(2, 1, 3), 3)
    np.testing.assert_array_equal(cache[:, 3:].numpy(), rows * 2)


def test_inputs_that_overlap_a_written_one_are_refused():
    exe = compiled(
        lambda bb, a, b, c, pair: graph.write(a, b + c + pair[0], (0,)),
        a=Tensor((4,)),
        b=Tensor((4,)),
        c=Tensor((4,)),
        pair=graph.Tuple(Tensor((4,))),
    )
    memory = np.ones(12, "float32")
    a, apart = memory[4:8], memory[8:]
    for b, pair in (a, apart), (memory[1:5], apart), (memory[7:11], apart), (apart, a):
        with pytest.raises(tw.Error, match=r'input "a".* share memory'):
            exe(a, b, memory[:4], (pair,))
    assert exe(a, apart, apart, (memory[:4],)).tolist() == a.tolist() == [3] * 4


def test_blocks_of_any_place_rank_and_type():
    def code(bb, cube, flags, count, patch, corner):
        cube = graph.write(graph.write(cube, patch, corner), 7, (3, 0, 5))
        graph_flags = graph.write(flags, graph.const([True, True]), (1, 1))
        bb.emit(graph.write(count, count + 1, ()))
        return cube, graph_flags

    exe = compiled(
        code,
        cube=Tensor((4, 5, 6), "float16"),
        flags=Tensor((2, 3), "bool"),
        count=Tensor((), "int64"),
        patch=Tensor((2, 3, "n"), "float16"),
        corner=Shape(("i", "j", "k")),
    )
    cube, flags, count = numbers(4, 5, 6, dtype="float16"), np.zeros((2, 3), bool), np.array(5)
    expected, patch = cube.copy(), -numbers(2, 3, 4, dtype="float16")
    expected[1:3, 2:5, 1:5], expected[3, 0, 5] = patch, 7
    results = exe(cube, flags, count, patch, (1, 2, 1))
    for found in results, (cube, flags):
        np.testing.assert_array_equal(found[0], expected)
        assert found[1].tolist() == [[False, False, False], [False, True, True]]
    assert count == 6
    assert not np.shares_memory(results[0], cube)


def test_old_contents_stay_readable():
    def code(bb, x):
        doubled = bb.emit(x * 2)  # Fusion moves this past both writes.
        first = bb.emit(graph.write(x, x[::-1], (0,)))
        second = bb.emit(graph.write(first, 0.0, (1,)))
        later = graph.if_(second[0] > 0, lambda: first, lambda: second)
        return doubled + second, graph.reshape(x, (2, 2)), (first, later)

    x = np.array([1, 2, 3, 4], "float32")
    mixed, old, (first, later) = compiled(code, x=Tensor((4,)))(x)
    assert (mixed.tolist(), old.tolist()) == ([6, 4, 8, 9], [[1, 2], [3, 4]])
    assert first.tolist() == later.tolist() == [4, 3, 2, 1]
    assert x.tolist() == [4, 0, 2, 1]


def test_two_inputs_can_be_swapped():
    def code(bb, a, b):
        backwards = bb.emit(b[::-1])
        return graph.write(a, backwards, (0,)) + graph.write(b, a, (0,))

    a, b = np.array([1, 2], "float32"), np.array([30, 40], "float32")
    assert compiled(code, a=Tensor((2,)), b=Tensor((2,)))(a, b).tolist() == [41, 32]
    assert (a.tolist(), b.tolist()) == ([40, 30], [1, 2])


def test_a_closure_keeps_what_its_call_wrote():
    def code(bb, x):
        written = bb.emit(graph.write(x, x + 1, (0,)))
        return graph.function([], lambda: written)

    exe, x = compiled(code, x=Tensor((2,))), np.zeros(2, "float32")
    first, second = exe(x), exe(x)
    assert (first().tolist(), second().tolist(), x.tolist()) == ([1, 1], [2, 2], [2, 2])


def write_in_dataflow(bb, x):
    with bb.dataflow():
        return bb.emit_output(graph.write(x, 1.0, (0,)))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (lambda bb, x: graph.write(x + 1, 1.0, (0,)), "only an input of main can be written"),
        (lambda bb, x: graph.write(numbers(40), 1.0, (0,)), "only an input of main can be written"),
        (lambda bb, x: graph.write(x, 1.0, (0,)) + graph.write(x, 1.0, (1,)), "already written"),
        (lambda bb, x: graph.if_(x[0] > 0, lambda: graph.write(x, 1.0, (0,)), x), "directly in main"),
        (write_in_dataflow, "directly in main"),
        (lambda bb, x: graph.write(x, numbers(2), (3,)), "doesn't fit along axis 0"),
        (lambda bb, x: graph.write(x, numbers(2), (-1,)), "doesn't fit along axis 0"),
        (lambda bb, x: graph.write(x, numbers(2), (0, 0)), "takes 1 starts"),
        (lambda bb, x: graph.write(x, numbers(1, 2), (0,)), "must have 1 axes"),
        (lambda bb, x: graph.write(x, numbers(2, dtype="int32"), (0,)), "astype"),
        (lambda bb, x: graph.write(x, numbers(2), ("nowhere",)), "nowhere is not known"),
    ],
)
def test_refusals(code, message):
    with pytest.raises(tw.Error, match=f"test_write.py:.*{message}"):
        module_of(code, x=Tensor((4,)))


def test_a_written_input_can_not_become_a_constant():
    module = module_of(lambda bb, x: graph.write(x, 1.0, (0,)), x=Tensor((40,)))
    with pytest.raises(tw.Error, match="only an input of main can be written"):
        tw.compile(graph.bind_params(module, {"x": numbers(40)}))


def test_a_main_that_writes_can_not_be_called():
    bb, x = graph.Builder(), graph.Var("x", Tensor((4,)))
    with bb.function("main", [x], Tensor((4,))) as main:
        bb.emit_func_output(main(graph.write(x, 1.0, (0,))))
    with pytest.raises(tw.Error, match="no function can call it"):
        bb.get()
