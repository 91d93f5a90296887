"""The driver layer, against a mock of libcuda that runs work late and enforces the API's rules."""

import dataclasses
import gc
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from support import gpu_programs as programs
from support.deployed import check_every_kind, halve, rows
from support.gpu_programs import assert_all_close
from support.mock_driver import ILLEGAL_ADDRESS, MockDriver, has_real_driver
from support.programs import module_of
from tilewright import loop, tuning
from tilewright.backend.gpu_build import GpuBuild
from tilewright.backend.isolation import WorkerSpoiled
from tilewright.cli.main import main
from tilewright.graph import Tensor
from tilewright.runtime.gpu import arrays, cublas, libraries
from tilewright.runtime.gpu.driver import cuda_device
from tilewright.runtime.gpu.timing import watching
from tilewright.runtime.processor import this_architecture
from tilewright.targets import cuda_driver, parse_target
from tilewright.tuning.measure.building import build_candidate
from tilewright.tuning.measure.on_gpu import GpuArguments
from tilewright.tuning.measure.running import run_candidate

pytest.importorskip("cuda.bindings")
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc") or has_real_driver(), reason="it stands in for libcuda"
)
FIXTURES = Path(__file__).parents[1] / "runtime/fixtures"
IDS = np.array([2, -1, 0])
EXPECTED = programs.lookup_results(rows(3), IDS)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return MockDriver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(autouse=True)
def driver(installed, monkeypatch):
    finish = GpuBuild.finish

    def finish_and_tell(*arguments):
        code, units, launchers = finish(*arguments)
        installed.sources |= {unit.object_code.decode(): unit.llvm_ir for unit in units}
        return code, units, launchers

    monkeypatch.setattr(GpuBuild, "finish", finish_and_tell)
    monkeypatch.setattr(cublas, "library", installed.cublas)
    installed.reset()
    forget_the_machine()
    gc.disable()  # Or a finalizer could call the mock from inside itself.
    yield installed
    gc.enable()
    gc.collect()
    installed.chip = None
    arrays._default_pool.cache_clear()
    forget_the_machine()
    assert installed.broken == []


def forget_the_machine():
    cuda_driver.driver.cache_clear()
    cuda_driver.describe_gpu.cache_clear()


@pytest.fixture
def lookup():
    return tw.compile(programs.lookup(), "cuda:sm_80")


class Streams(libraries.Library):
    """A library such as PyTorch, with a current stream."""

    current = 0

    def stream(self, ordinal):
        return self.current


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    __dlpack_device__ = None


@pytest.fixture
def streams(monkeypatch):
    library, others = Streams(), libraries._library_for
    monkeypatch.setattr(libraries, "_library_for", lambda kind: library if kind is Foreign else others(kind))
    return library


def new_stream():
    with cuda_device().current():
        return int(cuda_driver.call("cuStreamCreate", 1))


def wait_for_all():
    with cuda_device().current():
        cuda_driver.call("cuCtxSynchronize")


def test_cuda_is_this_machines_gpu(driver):
    assert dataclasses.astuple(parse_target("cuda").gpu) == ("sm_90", 227 << 10, 114)
    for chip, problem in (
        ((12, 1), None),
        ((7, 5), "is sm_75, and Tilewright needs sm_80"),
        (None, "finds no GPU"),
    ):
        driver.chip = chip
        forget_the_machine()
        if problem is None:
            assert parse_target("cuda").gpu.chip == "sm_120"
        else:
            with pytest.raises(tw.Error, match=problem):
                parse_target("cuda")


def test_no_driver_is_one_line():
    code = "from tilewright.targets import parse_target; parse_target('cuda')"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert errors.splitlines()[-1].startswith("tilewright.errors.Error: this machine has no NVIDIA driver")
    assert errors.count("Traceback") == 1


def test_a_function_that_an_old_driver_lacks_is_a_clear_error():
    with pytest.raises(tw.Error, match="driver has no cuProfilerStart; install one for CUDA 13"):
        cuda_driver.call("cuProfilerStart")


def test_repeated_calls_are_one_graph_and_allocate_nothing(driver, lookup):
    for _ in range(2):
        assert_all_close(lookup(rows(3), IDS), EXPECTED)
    driver.calls.clear()
    assert_all_close(lookup(rows(3) * 2, IDS), [each * 2 for each in EXPECTED])
    assert (driver.calls["cuGraphLaunch"], driver.calls["cuMemcpyHtoDAsync"]) == (1, 2)
    assert driver.calls["cuLaunchKernel"] == driver.calls["cuMemAlloc"] == 0
    for count in 9, 3, 9, 3, 3, 9:
        assert_all_close(lookup(rows(count), IDS), programs.lookup_results(rows(count), IDS))


def test_device_inputs_are_not_copied_and_only_their_checks_are_waited_for(driver, lookup):
    inputs, ids = [lookup.to_device(rows(3) * k) for k in range(4)], lookup.to_device(IDS)
    lookup(inputs[0], ids)
    for _ in range(4):
        for k, x in enumerate(inputs):
            driver.calls.clear()
            results = lookup(x, ids)
            assert driver.queues[0] and not any(
                "Memcpy" in name or "StreamSync" in name for name in driver.calls
            )
            assert_all_close(results, [each * k for each in EXPECTED])
    assert driver.calls["cuLaunchKernel"] == 0


def test_one_graph_follows_inputs_and_results_to_new_addresses(driver, lookup):
    inputs = [(lookup.to_device(rows(3) * k), lookup.to_device(np.roll(IDS, k))) for k in range(6)]
    results = [lookup(*each) for each in inputs]
    assert (driver.calls["cuStreamBeginCapture"], driver.calls["cuGraphLaunch"]) == (1, 5)
    for k, found in enumerate(results):
        assert_all_close(found, programs.lookup_results(rows(3) * k, np.roll(IDS, k)))


def test_inputs_that_were_one_tensor_can_part():
    exe = tw.compile(module_of(lambda bb, a, b: a - b * 2, a=Tensor((3, 8)), b=Tensor((3, 8))), "cuda:sm_80")
    x, y = exe.to_device(rows(3)), exe.to_device(rows(3) * 5)
    for a, b, factor in [(x, x, -1)] * 4 + [(x, y, -9), (y, x, 3), (y, y, -5)] * 3:
        assert_all_close([exe(a, b)], [rows(3) * factor])


def test_scratch_memory_grows_under_graphs_that_used_it(driver):
    x = loop.placeholder(("n", 8), "float32", name="x")
    k, count = loop.reduce_axis(8), x.shape[0]
    sums = loop.compute((count,), lambda i: loop.sum(x[i, k], k), name="sums")
    y = loop.compute((count,), lambda i: sums[i] - sums[count - 1 - i], name="y")
    exe = tw.compile(loop.function([x], [y]), "cuda:sm_80")
    assert exe._code.kernels[0].plan.scratch_bytes != 0
    for n in 3, 3, 3, 200, 200, 3, 3, 3:
        assert_all_close([exe(rows(n))], [rows(n).sum(1) - rows(n).sum(1)[::-1]])
    assert driver.calls["cuGraphLaunch"] == 5


def test_a_bad_index_is_found_in_a_replay(driver, lookup):
    x, ids = lookup.to_device(rows(3)), lookup.to_device(IDS)
    for _ in range(3):
        lookup(x, np.array([0, 1, 2]))
    driver.calls.clear()
    with pytest.raises(tw.Error, match="index 7 is out of range"):
        lookup(x, np.array([0, 7, 2]))
    assert driver.calls["cuLaunchKernel"] == 0
    assert_all_close(lookup(x, ids), EXPECTED)


def test_a_model_without_checks_never_waits(driver):
    exe = tw.compile(programs.scale(), "cuda:sm_80")
    x = exe(exe.to_device(rows(2)))
    driver.calls.clear()
    for _ in range(5):
        x = exe(x)
    assert driver.calls["kernels run"] == 0
    assert_all_close([x], [rows(2) * 64 + 63])


def test_work_goes_on_the_callers_stream(driver, streams):
    exe = tw.compile(programs.scale(), "cuda:sm_80")
    x, used = Foreign(exe.to_device(rows(2))), [new_stream(), new_stream()]
    results = []
    for streams.current in used * 3:
        results.append(exe(x))
        assert driver.queues[streams.current]
    wait_for_all()
    assert_all_close(results, [rows(2) * 2 + 1] * 6)


def test_the_caller_can_capture_a_call(lookup, streams):
    x, ids = (Foreign(lookup.to_device(each)) for each in (rows(3), IDS))
    results, device = [], cuda_device()
    kept = lookup(x, ids)
    reserved = [lookup.to_device(np.zeros_like(each)) for each in EXPECTED]
    streams.empty = lambda *_: (array := reserved.pop(0), array.address)
    streams.capsule = lambda value, stream: value.__dlpack__(stream=-1)

    def work(stream):
        streams.current = stream
        results.extend(lookup(x, ids))

    with device.current():
        device.capture(work).launch(0)
        with pytest.raises(tw.Error, match="make one with the same sizes outside it"):
            device.capture(work)
    assert_all_close([*results, *kept], EXPECTED * 2)


def test_any_dlpack_tensor_is_taken_as_it_lies(lookup):
    assert_all_close(lookup(Foreign(lookup.to_device(rows(3))), IDS), EXPECTED)
    with pytest.raises(tw.Error, match='input "x" must be float32, not float64'):
        lookup(Foreign(lookup.to_device(rows(3).astype("float64"))), IDS)
    shifted = lookup.to_device(rows(3))
    shifted.address += 4
    with pytest.raises(tw.Error, match="start at a multiple of 16 bytes"):
        lookup(Foreign(shifted), IDS)


def test_threads_share_an_executable(lookup):
    def calls(k):
        for _ in range(4):
            assert_all_close(lookup(rows(3) * k, IDS), [each * k for each in EXPECTED])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(calls, range(8)))


def test_programs_free_all_that_they_take(driver):
    x = np.array([1, 3, 2], "float32")
    before = len(driver.allocations)
    exe = tw.compile(programs.doubling(), "cuda:sm_80")
    assert_all_close(exe(x), programs.doubling_results(x))
    driver.calls.clear()
    assert_all_close(exe(x / 1000), programs.doubling_results(x / 1000))
    assert driver.calls["cuMemAlloc"] == 0
    del exe
    gc.collect()
    assert len(driver.allocations) == before and driver.calls["cuModuleUnload"] > 0


def test_a_step_updates_its_weights_on_the_device():
    exe = tw.compile(programs.step(), "cuda:sm_80")
    w, log, x, ids = map(exe.to_device, programs.step_inputs())
    for _ in range(3):
        exe(w, log, x, ids)
    with pytest.raises(tw.Error, match="index 5"):
        exe(w, log, x, np.array([0, 5], "int32"))
    _, once, written = programs.step_results()
    assert_all_close([w, log], [1 + 3 * (once - 1), written])


@pytest.mark.skipif(this_architecture() != "x86_64", reason="the files' host code is for x86-64")
def test_version_2_opens_for_ever(driver):
    real, emulated = (
        tw.load(FIXTURES / f"v2-{name}.tw", externs={"halve": halve}) for name in ("sm_80", "emulated")
    )
    driver.sources |= {
        a.text: b.text for a, b in zip(real._code.kernels, emulated._code.kernels, strict=True)
    }
    for exe in real, emulated:
        check_every_kind(exe, counts=(3,))
        with pytest.raises(tw.Error, match=r"every_kind.mlir:\d+:\d+: index 3 is out of range"):
            exe(rows(3), [3], [], halve, np.zeros(1, "int64"))


def test_a_saved_file_needs_only_numpy_llvmlite_and_cuda_bindings(driver, lookup, tmp_path):
    lookup.save(tmp_path / "m.tw")
    (tmp_path / "sources.json").write_text(json.dumps(driver.sources))
    script = f"""
import sys, types
allowed = {{*sys.stdlib_module_names, "tilewright", "numpy", "llvmlite", "cuda", "support"}}
def find_spec(name, *_):
    if name.partition(".")[0] not in allowed and not name.startswith("_sysconfigdata"):
        raise ModuleNotFoundError(name)
sys.meta_path.insert(0, types.SimpleNamespace(find_spec=find_spec))
sys.path.append({str(Path(__file__).parents[1])!r})
import json, numpy, tilewright
from support.mock_driver import MockDriver
driver = MockDriver(".")
driver.sources = json.load(open("sources.json"))
exe = tilewright.load("m.tw")
x, ids = numpy.array({rows(3).tolist()}, "float32"), {IDS.tolist()}
print([exe(x, ids)[1].tolist() for _ in range(3)][-1], driver.calls["cuGraphLaunch"], driver.broken)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output == f"{EXPECTED[1].tolist()} 2 []\n"


def test_every_status_is_checked(driver, tmp_path):
    tw.compile(programs.lookup(), "cuda:sm_80").save(tmp_path / "m.tw")

    def session():
        exe = tw.load(tmp_path / "m.tw")
        x = exe.to_device(rows(3))
        for _ in range(3):
            exe(rows(3), IDS), exe(x, IDS)
        return exe, x

    session()
    driver.calls.clear()
    kept = session()
    for name in [name for name in driver.calls if name.startswith("cu") and "Pop" not in name]:
        driver.failing[name] = ILLEGAL_ADDRESS
        with pytest.raises(tw.Error, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
            session()
    del kept


def test_a_full_device_and_refused_code_are_clear_errors(driver, lookup):
    with pytest.raises(tw.Error, match=r"out of memory: the Mock H100 has no room for 3,200,000 bytes"):
        driver.memory_left = 1 << 20
        lookup(rows(100_000), IDS)
    exe = tw.compile(programs.scale(), "cuda:sm_80")
    driver.sources.clear()
    with pytest.raises(tw.Error, match=r"kernel \w+: .*INVALID_PTX.*ptxas fatal: unknown text$"):
        exe(rows(1))


def with_launches(exe, **changes):
    def changed(kernel):
        launches = tuple(dataclasses.replace(each, **changes) for each in kernel.plan.launches)
        return dataclasses.replace(kernel, plan=dataclasses.replace(kernel.plan, launches=launches))

    return dataclasses.replace(exe._code, kernels=tuple(map(changed, exe._code.kernels)))


def test_the_devices_limits(driver, tmp_path):
    exe = tw.compile(programs.scale(), "cuda:sm_80")
    with cuda_device().current():
        loaded = cuda_device().load(with_launches(exe, shared_bytes=100_000))
        assert driver.objects[loaded.handles[0]]["shared"] == 100_000
        with pytest.raises(tw.Error, match="has 232,448 bytes of shared memory a block, not 300,000"):
            cuda_device().load(with_launches(exe, shared_bytes=300_000))
    tw.compile(programs.scale(), "cuda:sm_100").save(tmp_path / "m.tw")
    with pytest.raises(tw.Error, match=r"m.tw: code for sm_100 can't run on the Mock H100, which is sm_90"):
        tw.load(tmp_path / "m.tw")


def test_a_grid_past_the_limit_is_not_launched(driver, monkeypatch):
    monkeypatch.setattr("tilewright.backend.launchers.MAX_GRID", (1, 1, 1))
    with pytest.raises(tw.Error, match=r"kernel \w+ needs \d+ blocks along one axis of its grid"):
        tw.compile(programs.scale(), "cuda:sm_80")(rows(5000))
    assert driver.calls["cuLaunchKernel"] == 0


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_cublas_in_every_layout_from_a_file_and_in_a_graph(driver, dtype, tmp_path):
    tw.compile(programs.products(dtype), "cuda -libs=cublas").save(tmp_path / "m.tw")
    exe = tw.load(tmp_path / "m.tw")
    for m in 3, 3, 3, 1, 0:
        inputs, expected = programs.product_case(dtype, m)
        assert_all_close(exe(*inputs), expected)
    assert (driver.calls["cublasGemmStridedBatchedEx"], driver.calls["cuGraphLaunch"]) == (18, 2)
    assert driver.calls["cuLaunchKernel"] == 0
    driver.failing["cublasGemmStridedBatchedEx"] = 13
    with pytest.raises(tw.Error, match="cuBLAS failed in cublasGemmStridedBatchedEx: status 13"):
        exe(*programs.product_case(dtype, 2)[0])


def test_launches_are_timed_by_events(lookup):
    with watching() as watch:
        lookup(rows(3), IDS)
    assert [launch.seconds for launch in watch.launches] == pytest.approx([1e-4] * len(watch.launches))
    assert ("check_indices", (1, 1, 1), (256, 1, 1)) in [(x.name, x.grid, x.block) for x in watch.launches]


def test_the_tuner_times_by_events_and_leaves_a_process_that_has_faulted(driver):
    target = parse_target("cuda:sm_90")
    (task,) = tuning.extract_tasks(programs.scale(), target)
    real, emulated = (
        build_candidate(tuning.BuilderInput(task.text, None, dataclasses.replace(target, name=name)))
        for name in (target.name, "cuda-emulated")
    )
    driver.sources[real.object_code.decode()] = emulated.object_code.decode()
    request = tuning.RunnerInput(real, real, task.args_info, task.sizes, target, 1)
    result = run_candidate(request)
    assert (result.seconds, result.speeds) == (pytest.approx((1e-4,)), pytest.approx((1,)))
    assert driver.calls["cuGraphLaunch"] > 0

    def refuse(_):
        driver.failing["cuStreamSynchronize"] = ILLEGAL_ADDRESS
        raise tw.Error("an illegal address")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(WorkerSpoiled, match="an illegal address"):
        patch.setattr(GpuArguments, "results", refuse)
        run_candidate(request)


def test_profile(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("tilewright.cli.commands._WARM_UP_SECONDS", 0)
    monkeypatch.setattr("tilewright.cli.commands._PROFILE_SECONDS", 0)
    monkeypatch.setattr("tilewright.cli.gpu._COPIED_BYTES", 1024)
    (source := tmp_path / "scale.mlir").write_text(str(programs.scale()))
    assert main(["profile", str(source), "--target", "cuda:sm_80"]) == 0
    output = capsys.readouterr().out
    assert "on the Mock H100" in output and "100.0%   100 us      1" in output
