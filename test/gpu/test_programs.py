"""Whole programs on the emulated GPU."""

import subprocess
import sys

import numpy as np
import pytest

import tilewright as tw
from support import gpu_programs as programs
from support.deployed import check_every_kind, of_every_kind, rows
from support.gpu_programs import assert_all_close
from support.programs import module_of
from tilewright import graph, loop
from tilewright.cli.main import main
from tilewright.graph import Tensor, prelude
from tilewright.runtime.gpu.timing import watching

IDS = np.array([2, -1, 0])


def emulated(module):
    return tw.compile(module, "cuda-emulated")


@pytest.fixture(scope="module")
def lookup():
    return emulated(programs.lookup())


@pytest.mark.parametrize("count, ids", [(3, IDS), (70, np.arange(-70, 70)), (3, IDS[:0])])
def test_symbolic_sizes(lookup, count, ids):
    results = lookup(rows(count), ids)
    assert all(type(each) is np.ndarray for each in results)
    assert_all_close(results, programs.lookup_results(rows(count), ids))


@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_a_bad_index_is_an_error_and_the_next_call_works(lookup, index):
    for x in rows(3), lookup.to_device(rows(3)):
        with pytest.raises(tw.Error, match=f"lookup.mlir.*index {index} is out of range: an axis of size 3"):
            lookup(x, np.array([0, index]))
        assert_all_close(lookup(x, IDS), programs.lookup_results(rows(3), IDS))


def test_a_loop_function_checks_its_own_indices():
    x, ids = loop.placeholder((4,), "float32", name="x"), loop.placeholder((2,), "int64", name="ids")
    exe = emulated(loop.function([x, ids], [loop.compute((2,), lambda i: x[ids[i]], name="y")]))
    with pytest.raises(tw.Error, match="index 4 is out of range: a loop function"):
        exe(np.ones(4, "float32"), np.array([0, 4]))
    assert exe(np.arange(4, dtype="float32"), np.array([3, 1])).tolist() == [3, 1]


def test_results_on_the_device_cross_by_dlpack(lookup):
    doubled, _ = lookup(lookup.to_device(rows(3)), IDS)
    shared, address = np.from_dlpack(doubled), doubled.address
    del doubled
    lookup(lookup.to_device(rows(3) + 1), IDS)
    assert shared.ctypes.data == address
    assert_all_close([shared], programs.lookup_results(rows(3), IDS)[:1])


def test_to_device_takes_any_layout_of_a_numpy_array(lookup):
    for x in rows(3).astype(">f4"), np.asfortranarray(rows(3)):
        assert_all_close(lookup(lookup.to_device(x), IDS), programs.lookup_results(rows(3), IDS))
    for x, problem in (np.array([None]), "object is not supported"), ([1.0], "a numpy array, not a list"):
        with pytest.raises(tw.Error, match=problem):
            lookup.to_device(x)


def test_writes_in_place_and_not_after_a_bad_index():
    exe = emulated(programs.step())
    for place in np.copy, exe.to_device:
        w, log, x, ids = map(place, programs.step_inputs())
        with pytest.raises(tw.Error, match="index 5 is out of range"):
            exe(w, log, x, np.array([0, 5], "int32"))
        assert_all_close([w, log], programs.step_inputs()[:2])
        assert_all_close([exe(w, log, x, ids), w, log], programs.step_results())
    with pytest.raises(tw.Error, match="this write ends at 5 along axis 0"):
        exe(w, log, x, np.zeros(4, "int32"))


def test_a_written_input_must_be_apart_from_those_in_a_tuple():
    def code(bb, log, pair):
        bb.emit(graph.write(log, pair[0], (0,)))
        return pair[1]

    exe = emulated(module_of(code, log=Tensor((4,)), pair=graph.Tuple(Tensor((4,)), Tensor((4,)))))
    for log in np.zeros(4, "float32"), exe.to_device(np.zeros(4, "float32")):
        with pytest.raises(tw.Error, match="share memory"):
            exe(log, (np.ones(4, "float32"), log))


def test_loops_and_sizes_that_depend_on_data():
    exe, x = emulated(programs.doubling()), np.array([1, 3, 2], "float32")
    assert_all_close(exe(x), programs.doubling_results(x))
    results = exe(exe.to_device(x))
    assert not any(isinstance(each, np.ndarray) for each in results)
    assert_all_close(results, programs.doubling_results(x))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_on_the_way_into_a_callback_ends_the_call(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    exe, x = emulated(programs.doubling()), np.array([1, 3, 2], "float32")
    with monkeypatch.context() as patch, pytest.raises(tw.Error, match="the call was interrupted"):
        patch.setattr("tilewright.runtime.gpu.services.remember_exception", interrupt)
        exe(x)
    assert_all_close(exe(x), programs.doubling_results(x))


def test_data_types_closures_and_external_functions():
    check_every_kind(emulated(of_every_kind()), counts=(3,))


def test_a_closure_outlives_its_call():
    def code(bb, x, numbers):
        doubled = bb.emit(x * 2)
        return graph.function([Tensor((3,))], lambda y: y + doubled + x), prelude.map(
            lambda n: n + 1, numbers
        )

    exe = emulated(module_of(code, x=Tensor((3,)), numbers=prelude.List(Tensor((), "int64"))))
    x = np.ones(3, "float32")
    (first, numbers), (second, _) = exe(x, [1, 2]), exe(x * 10, [])
    assert (first(x).tolist(), second(x).tolist(), numbers) == ([4] * 3, [31] * 3, [2, 3])


def test_torch_compile_takes_the_target():
    torch = pytest.importorskip("torch")
    from tilewright.torch_backend import backend

    x = torch.from_numpy(rows(3))
    compiled = torch.compile(lambda x: x * 2 + 1, backend=backend, options={"target": "cuda-emulated"})
    assert torch.equal(compiled(x), x * 2 + 1)


def test_sources(lookup):
    assert all(".entry" in text and ".target sm_80" in text for text in lookup.source("ptx"))
    assert ["ptx_kernel" in text for text in lookup.source("llvm")] == [True] * len(lookup.source("ptx"))
    with pytest.raises(tw.Error, match='has "ptx" and "llvm" sources'):
        lookup.source("asm")


def test_launches_are_timed(lookup):
    with watching() as watch:
        lookup(rows(3), IDS)
    assert {"check_indices", "report"} < {launch.name for launch in watch.launches}
    assert watch.seconds == pytest.approx(sum(launch.seconds for launch in watch.launches)) and watch.seconds


def test_what_a_gpu_model_cannot_do(lookup, tmp_path):
    with pytest.raises(tw.Error, match="a shared library must be for a CPU"):
        lookup.save(tmp_path / "model.so")
    with pytest.raises(tw.Error, match="the emulator can't run cuBLAS"):
        tw.compile(programs.products("float32"), "cuda-emulated -libs=cublas")(
            *programs.product_case("float32")[0]
        )
    for target in "cpu -libs=cublas", "cuda:sm_80 -libs=cblas":
        with pytest.raises(tw.Error, match="no op is implemented with it"):
            tw.compile(programs.scale(), target)


def test_the_commands(tmp_path, capsys):
    (source := tmp_path / "scale.mlir").write_text(str(programs.scale()))
    assert main(["compile", str(source), "--target", "cuda:sm_90", "-o", str(tmp_path / "real.tw")]) == 0
    assert b".target sm_90" in (tmp_path / "real.tw").read_bytes()
    assert main(["compile", str(source), "--target", "cuda-emulated", "-o", str(tmp_path / "m.tw")]) == 0
    assert main(["run", str(tmp_path / "m.tw")]) == 0
    assert "on the emulated GPU" in capsys.readouterr().out


def test_without_cuda_bindings_one_line_names_the_extra():
    code = "import sys, tilewright.targets as t; sys.modules['cuda'] = None; t.parse_target('cuda')"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert errors.endswith("running on a GPU needs cuda-bindings: pip install 'tilewright[cuda]'\n")
