"""The functions of a model's library, called through ctypes."""

import ctypes
import sys
import threading
from ctypes import c_char_p, c_int64, c_size_t, c_void_p

import numpy as np
import pytest

import tilewright as tw
from support.deployed import WEIGHT, of_tensors, rows, tensor_results
from support.graphs import assert_matches
from support.programs import module_of
from tilewright import graph
from tilewright.graph import Tensor
from tilewright.targets import host_target

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the libraries are for Linux")

# Programs are compiled with these numbers, so they can never change.
OK, BAD_ARGUMENT, RUN_FAILED, OUT_OF_MEMORY, _, BUSY = range(6)
DTYPES = {"float16": 1, "float32": 3, "float64": 4, "int64": 8}


class CTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("dtype", c_int64),
        ("rank", c_int64),
        ("shape", c_int64 * 16),
    )

    def copy(self):
        dtype, shape = {v: k for k, v in DTYPES.items()}[self.dtype], self.shape[: self.rank]
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return np.frombuffer(ctypes.string_at(self.data, size), dtype).reshape(shape)


def tensor(array, **changes):
    made = CTensor(array.ctypes.data, array.nbytes, DTYPES[array.dtype.name], array.ndim, array.shape)
    for field, value in changes.items():
        setattr(made, field, value)
    return made


class Library:
    def __init__(self, exe, folder):
        exe.save(folder / "model.so")
        code, self.output_count = ctypes.CDLL(folder / "model.so"), len(exe.outputs)
        self.create, self.run, self.error = code.tw_model_create, code.tw_model_run, code.tw_model_error
        self.create.restype, self.error.restype, self.error.argtypes = c_void_p, c_char_p, [c_void_p]
        self.run.argtypes = [c_void_p, c_void_p, c_size_t, c_void_p, c_size_t]
        self.destroy, self.context = code.tw_model_destroy, self.create(0)

    def attempt(self, inputs, outputs=()):
        """The status, the message and the outputs."""
        given, results = (CTensor * len(inputs))(*inputs), (CTensor * self.output_count)(*outputs)
        status = self.run(self.context, given, len(inputs), results, len(results))
        return status, self.error(self.context).decode(), results

    def __call__(self, *arrays):
        status, message, outputs = self.attempt(list(map(tensor, arrays)))
        assert (status, message) == (OK, "")
        results = [output.copy() for output in outputs]
        for output in outputs:
            ctypes.CDLL(None).free(c_void_p(output.data))
        return results


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tw.compile(of_tensors()), tmp_path_factory.mktemp("library"))


X, IDS, SPARE = rows(4), np.array([3, 0, -1]), np.zeros(64)


def assert_works(library, x=X, ids=IDS):
    for result, expected in zip(library(x, ids), tensor_results(x, ids), strict=True):
        assert_matches(result, expected)


def test_sizes_may_grow_and_shrink(library):
    for count in 4, 0, 30_011, 1:
        assert_works(library, rows(count), np.arange(min(count, 9)) // 2)


def test_outputs_go_to_the_callers_memory_wherever_it_is(library):
    x, memory = rows(101), [np.full(600, 7, dtype) for dtype in ("float32", "float64", "int64")]
    status, _, outputs = library.attempt([tensor(x), tensor(IDS)], [tensor(each[1:]) for each in memory])
    assert status == OK
    for room, output, expected in zip(memory, outputs, tensor_results(x, IDS), strict=True):
        assert (output.data, output.bytes) == (room[1:].ctypes.data, room[1:].nbytes)
        assert_matches(output.copy(), expected)
        assert set(room[[0, *range(1 + expected.size, 600)]]) == {7}


GOOD, NEW, BAD_IDS = [tensor(X), tensor(IDS)], CTensor(), np.array([4])
REFUSALS = [
    (GOOD[:1], [], BAD_ARGUMENT, "expected 2 inputs, not 1"),
    (GOOD[::-1], [], BAD_ARGUMENT, 'input "x" must be float32 (TW_FLOAT32, which is 3), but its dtype is 8'),
    ([tensor(X, rank=99), GOOD[1]], [], BAD_ARGUMENT, 'input "x" must have 2 dimensions, (n, 8), not 99'),
    ([tensor(X, shape=(8, 4)), GOOD[1]], [], BAD_ARGUMENT, "the shape (n, 8), so axis 1 must be 8, not 4"),
    ([tensor(X, shape=(-4, 8)), GOOD[1]], [], BAD_ARGUMENT, '-4 in axis 0 of input "x" can\'t be a size'),
    ([tensor(X, shape=(2**47, 8)), GOOD[1]], [], BAD_ARGUMENT, "more than the limit of 2**48 bytes"),
    ([tensor(X, shape=(5, 8)), GOOD[1]], [], BAD_ARGUMENT, "takes 160 bytes, but its `bytes` is 128"),
    ([tensor(X, data=None), GOOD[1]], [], BAD_ARGUMENT, 'the data of input "x" is NULL'),
    ([tensor(X, data=X.ctypes.data + 2), GOOD[1]], [], BAD_ARGUMENT, "must be aligned to 4 bytes"),
    (GOOD, [NEW, tensor(SPARE, bytes=119)], BAD_ARGUMENT, "takes 120 bytes, but its `bytes` is 119"),
    (GOOD, [NEW, NEW, tensor(SPARE, bytes=8)], BAD_ARGUMENT, "takes 24 bytes, but its `bytes` is 8"),
    (GOOD, [tensor(X)], BAD_ARGUMENT, 'is written, so it can\'t share memory with input "x"'),
    (GOOD, [NEW, tensor(SPARE), tensor(SPARE[14:])], BAD_ARGUMENT, "can't share memory with output"),
    ([GOOD[0], tensor(BAD_IDS)], [], RUN_FAILED, "index 4 is out of range for an axis of size 4"),
    (
        [tensor(X, shape=(2**43, 8), bytes=2**48), GOOD[1]],
        [],
        OUT_OF_MEMORY,
        "can't allocate 175921860444160",
    ),
]


@pytest.mark.parametrize(
    ("inputs", "outputs", "status", "message"), REFUSALS, ids=[row[3] for row in REFUSALS]
)
def test_a_failure_is_explained_and_leaves_nothing_to_free(library, inputs, outputs, status, message):
    found, explanation, results = library.attempt(inputs, outputs)
    assert (found, message in explanation) == (status, True), explanation
    assert [each.data for each in results] == [each.data for each in [*outputs, NEW, NEW, NEW][:3]]
    assert_works(library)


def test_null_and_bad_threads(library):
    inputs, outputs = (CTensor * 2)(*GOOD), (CTensor * 3)()
    for context, given, message in (
        (None, inputs, b"the context is NULL"),
        (library.create(1), None, b"`inputs` is NULL"),
        (library.create(-1), inputs, b"threads must be from 0 to 256, not -1"),
        (library.create(257), inputs, b"threads must be from 0 to 256, not 257"),
    ):
        assert library.run(context, given, 2, outputs, 3) == BAD_ARGUMENT
        assert library.error(context) == message
        library.destroy(c_void_p(context))


def test_a_context_serves_one_run_at_a_time(tmp_path):
    def wait_for_zero(_, flag):
        return graph.while_loop(lambda seen: seen != 0, lambda _: graph.sum(flag), 1)

    library = Library(tw.compile(module_of(wait_for_zero, flag=Tensor((1,), "int64"))), tmp_path)
    flag = np.ones(1, "int64")

    def run_until_released():
        while library.attempt([tensor(flag)])[0] == BUSY:
            pass

    (first := threading.Thread(target=run_until_released)).start()
    try:
        assert any(library.attempt([])[0] == BUSY for _ in range(10**7))
    finally:
        flag[0] = 0
        first.join()
    assert library(flag) == [0]


def test_sizes_are_worked_out_and_checked_as_in_python(tmp_path):
    def code(_, cache, x, y):
        cache = graph.write(cache, x, ("(n - 7) % 3",))
        return cache[:"min(room, (n - 5) // 2 + 3)"] + graph.sum(y) + cache[8]

    params = {"cache": Tensor(("room",)), "%s\x1b": Tensor(("n",)), "y": Tensor(("n", "2*n + 1"))}
    library = Library(exe := tw.compile(module_of(code, **params)), tmp_path)
    assert '"cache": float32(room), written in place' in (tmp_path / "model.h").read_text()
    for n in range(9):
        x, y = np.arange(n, dtype="float32"), np.ones((n, 2 * n + 1), "float32")
        ours, theirs = np.zeros((2, 10), "float32")
        assert_matches(library(ours, x, y)[0], exe(theirs, x, y))
        assert_matches(ours[(n - 7) % 3 :][:n], x)
    for arrays, message in (
        ((ours, x[:7], y), 'n must have one size, but is 7 in axis 0 of input "%s\\x1b" and 8 in axis 0 of'),
        ((ours, x, y[:, :3]), "so axis 1 must be 17, not 3"),
        ((ours[:8], x, y), "needs 9 <= room, but those are 9 and 8"),
        ((ours, ours[1:9], y), 'input "cache" is written, so it can\'t share memory with input "%s\\x1b"'),
    ):
        assert message in library.attempt(list(map(tensor, arrays)))[1]


@pytest.mark.skipif("x86_64" not in host_target().triple, reason="every arm64 converts float16 itself")
def test_float16_on_a_cpu_that_lacks_it(tmp_path):
    def code(_, halves, singles):
        return graph.astype(halves, "float32"), graph.astype(singles, "float16")

    module = module_of(code, halves=Tensor(("n",), "float16"), singles=Tensor(("m",)))
    halves = np.arange(2**16, dtype="uint16").view("float16")
    # Every tie between two of them, what is on either side of it, and numbers that are out of range.
    ties = np.arange(2**20, dtype="uint32") << 12
    singles = np.concatenate([ties - 1, ties, ties + 1]).view("float32")
    with np.errstate(all="ignore"):
        expected = halves.astype("float32"), singles.astype("float16")
    for result, wanted in zip(
        Library(tw.compile(module, "cpu:x86-64"), tmp_path)(halves, singles), expected, strict=True
    ):
        numbers = ~np.isnan(wanted)
        assert np.isnan(result[~numbers]).all()
        assert result[numbers].tobytes() == wanted[numbers].tobytes()


@pytest.mark.parametrize(
    ("code", "kind", "target", "message"),
    [
        (lambda _, x: x, graph.Shape(("n",)), "cpu", r'only passes tensors .*"x" is shape\(n\)'),
        (lambda _, x: x @ WEIGHT, Tensor(("n", 8)), "cpu -libs=cblas", 'external function "cblas.sgemm.nn"'),
        (lambda _, x: -x, Tensor((1,) * 17), "cpu", "up to 16 dimensions"),
    ],
)
def test_what_c_cannot_call_is_refused(tmp_path, code, kind, target, message):
    with pytest.raises(tw.Error, match=f"model.so: .*{message}.*; save it as a .tw file"):
        tw.compile(module_of(code, x=kind), target).save(tmp_path / "model.so")
    assert not list(tmp_path.iterdir())
