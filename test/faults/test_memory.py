"""An allocation that the system refuses in a call: an error, no leak, and the next call works."""

import resource
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

import tilewright as tw
from support.programs import module_of
from tilewright import graph, loop

ROOM = 450 << 20
HUGE = 1 << 16  # A square of this side takes 16 GiB.
VECTOR = graph.Tensor(("n",))


def square(x):
    return graph.reshape(x, (-1, 1)) * graph.reshape(x, (1, -1))


def ones(count):
    return np.ones(count, "float32")


def a_result():
    return module_of(lambda _, x: square(x), x=VECTOR), ones(HUGE), ones(3), np.ones((3, 3))


def the_arena():
    def code(_, x):
        return graph.cumsum(square(x), 0)[-1]

    return module_of(code, x=VECTOR), ones(HUGE), ones(3), [3, 3, 3]


def the_working_space_of_a_kernel():
    """Its result is then used as indices, which must not get the blame."""
    x = loop.placeholder(("n",), name="x")
    (n,), k = x.shape, loop.reduce_axis(x.shape[0])
    pairs = loop.compute((n, n), lambda i, j: x[i] * x[j], name="pairs")
    sums = loop.compute((n,), lambda i: loop.sum(pairs[i, k], k), name="sums")
    sch = tw.Schedule(loop.function([x], [sums]))
    sch.parallel(sch.get_loops("pairs")[0])

    def code(_, x):
        return graph.take(ones(1), graph.astype(graph.call_dps(sch.mod, x), "int64") - 3, 0)

    return module_of(code, x=VECTOR), ones(HUGE), ones(3), [1, 1, 1]


def a_tensor_that_grows_in_a_loop():
    def code(bb, steps):
        def double(state):
            return state[0] - 1, graph.concatenate([state[1], state[1]], 0)

        kind = graph.Tuple(count, graph.Tensor((None,)))
        return bb.emit(graph.while_loop(lambda state: state[0] > 0, double, (steps, ones(1)), kind))[1]

    count = graph.Tensor((), "int64")
    return module_of(code, steps=count), 40, 2, [1, 1, 1, 1]


def the_copy_of_an_input():
    strided = np.broadcast_to(np.float32(1), HUGE**2)
    return module_of(lambda _, x: graph.sum(x), x=VECTOR), strided, ones(3), 3


CASES = [
    a_result,
    the_arena,
    the_working_space_of_a_kernel,
    a_tensor_that_grows_in_a_loop,
    the_copy_of_an_input,
]


@contextmanager
def little_memory():
    _, most = limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + ROOM, most))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("case", CASES)
def test_a_refused_allocation(case):
    module, large, small, expected = case()
    executable = tw.compile(module, threads=2)
    executable(small)
    resident = psutil.Process().memory_info().rss
    with little_memory():
        with pytest.raises(tw.Error, match="out of memory"):
            executable(large)
        np.testing.assert_array_equal(executable(small), expected)
    assert psutil.Process().memory_info().rss - resident < 100 << 20  # The loop held 128 MiB when it failed.
