"""What a compiled model accepts, refuses and returns."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewright as tw
from support import oracles
from support.graphs import assert_matches, random
from support.programs import module_of
from tilewright import graph

MODEL = """
!table = tensor<?x3xf32, ["rows"]>
!ids = tensor<?xi64, ["n"]>
!x = tensor<?x3xf32, ["n"]>
func.func @main(%table: !table {tw.name = "table"}, %ids: !ids {tw.name = "ids"}, %x: !x {tw.name = "x"})
    -> (!x {tw.name = "y"}) {
  %0 = "graph.take"(%table, %ids) {axis = 0} : (!table, !ids) -> !x loc("lookup")
  %1 = "graph.softmax"(%0) {axis = 1} : (!x) -> !x
  %2 = "graph.add"(%1, %x) : (!x, !x) -> !x
  %3 = "graph.softmax"(%2) {axis = 1} : (!x) -> !x
  return %3 : !x
}
"""
TABLE, IDS, X = random(7, 3), np.array([0, 6, -7, -1, 3]), random(5, 3)


@pytest.fixture(scope="module")
def exe():
    return tw.compile(tw.parse(MODEL), threads=2)


def oracle(table, ids, x):
    return oracles.softmax(oracles.softmax(table[ids], 1) + x, 1)


def inputs(n, seed=0):
    return TABLE, random(n, dtype="int64", seed=seed) % 7, random(n, 3, seed=seed)


def test_inputs_go_by_name_or_position(exe):
    for result in exe(TABLE, IDS, X), exe(x=X, table=TABLE, ids=IDS), exe(TABLE, x=X, ids=IDS):
        assert_matches(result, oracle(TABLE, IDS, X))
    assert list(exe.inputs) == ["table", "ids", "x"]
    assert str(exe.outputs["y"]) == "float32(n, 3)"


REFUSALS = [
    ((TABLE, IDS), {"z": X}, 'there is no input "z"; the inputs are table: float32(rows, 3), ids: int64(n)'),
    ((TABLE,), {}, 'missing "ids", "x"'),
    ((TABLE, IDS, X, X), {}, "expected 3 inputs, not 4"),
    ((TABLE, IDS), {"ids": IDS}, 'input "ids" is given twice'),
    ((TABLE, IDS, X.astype("float64")), {}, 'input "x" must be float32, not float64'),
    ((TABLE, IDS.astype("uint64"), X), {}, 'input "ids" must be int64, not uint64'),
    ((TABLE, IDS, X.astype(np.dtypes.StringDType())), {}, 'input "x" must be float32, not StringDType'),
    ((TABLE, IDS, None), {}, 'input "x" must be an array of float32(n, 3)'),
    ((TABLE, [0.5] * 5, X), {}, 'input "ids" must be an array of int64(n)'),
    ((TABLE, [2**70] * 5, X), {}, 'input "ids" must be an array of int64(n)'),
    ((TABLE, [np.array(2**64 - 1, "uint64")] * 5, X), {}, f"{2**64 - 1} is out of bounds for int64"),
    ((TABLE, IDS, [[1, 2, 3], [4]]), {}, 'input "x" must be an array of float32(n, 3)'),
    ((TABLE, IDS, X.ravel()), {}, 'input "x" must have 2 dimensions, (n, 3), not the shape (15)'),
    (
        (TABLE, IDS, random(5, 4)),
        {},
        'input "x" must have the shape (n, 3), which here is (5, 3), not (5, 4)',
    ),
    ((TABLE, IDS, X[:4]), {}, 'n must have one size, but is 5 in axis 0 of "ids" and 4 in axis 0 of "x"'),
    (
        (TABLE, IDS + 1, X),
        {},
        'node "lookup": index 7 is out of range: an axis of size 7 takes an index from',
    ),
    ((TABLE, IDS - 1, X), {}, "index -8 is out of range"),
    ((TABLE, [-(2**63)], X[:1]), {}, f"index {-(2**63)} is out of range"),
    ((TABLE[:0], IDS, X), {}, "an axis of size 0 takes no index at all"),
]


@pytest.mark.parametrize(("positional", "named", "message"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_bad_input_says_what_was_expected_and_spoils_nothing(exe, positional, named, message):
    with pytest.raises(tw.Error, match=re.escape(message)):
        exe(*positional, **named)
    assert_matches(exe(TABLE, IDS, X), oracle(TABLE, IDS, X))


def test_a_size_with_no_name_is_known_by_its_input_and_axis():
    def code(_, x, pair):
        return graph.reshape(x, (-1, 2)), pair[0]

    pair = graph.Tuple(graph.Tensor((None, 2)), graph.Shape((None,)))
    model = tw.compile(module_of(code, x=graph.Tensor((3, None)), pair=pair))
    x, fits = random(3, 2), (random(1, 2), (1,))
    for arguments, message in [
        ((random(3, 5), fits), "needs 3*x.shape[1] == 2*((3*x.shape[1]) // 2), but x.shape[1] = 5"),
        ((random(4, 2), fits), 'input "x" must have the shape (3, ?), which here is (3, 2), not (4, 2)'),
        ((random(3), fits), 'input "x" must have 2 dimensions, (3, ?), not'),
        ((None, fits), 'input "x" must be an array of float32(3, ?)'),
        ((x,), "the inputs are x: float32(3, ?), pair: tuple(float32(?, 2), shape(?))"),
        ((x, fits[:1]), "must hold 2 values for tuple(float32(?, 2), shape(?)), not 1"),
        ((x, (random(1, 3), (1,))), "must hold float32(?, 2) there"),
        ((x, (random(1, 2), (-1,))), "sizes for shape(?), not (-1,)"),
    ]:
        with pytest.raises(tw.Error, match=re.escape(message)):
            model(*arguments)


def test_sizes_may_grow_and_shrink_between_calls(exe):
    for n in 0, 1, 50_021, 2, 0:
        assert_matches(exe(*inputs(n)), oracle(*inputs(n)))


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "dlpack": lambda a: OnlyDLPack(np.asfortranarray(a)),
    "memoryview": memoryview,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_array_works(exe, form):
    assert_matches(exe(*map(FORMS[form], (TABLE, IDS, X))), oracle(TABLE, IDS, X))


def test_a_result_outlives_later_calls_and_its_executable():
    exe = tw.compile(tw.parse(MODEL))
    results = [exe(*inputs(9, seed)) for seed in range(3)]
    del exe
    for seed, result in enumerate(results):
        assert_matches(result, oracle(*inputs(9, seed)))


def test_concurrent_calls_share_no_memory(exe):
    calls = [inputs(30_000 + seed % 3, seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda arrays: exe(*arrays), calls))
    for arrays, result in zip(calls, results, strict=True):
        assert_matches(result, oracle(*arrays))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs_what_its_parent_has_run(exe):
    arrays = inputs(50_000)
    expected = exe(*arrays)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            os._exit(0 if np.array_equal(exe(*arrays), expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_the_runtime_imports_no_compiler():
    script = "import sys, tilewright; tilewright.Executable; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "tilewright.runtime.executable" in loaded
    assert not {"mlir", "onnx", "tilewright.dialects", "tilewright.backend"} & set(loaded)
