"""The runtime on a real GPU, with PyTorch and CuPy. Skipped without one."""

import functools
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewright as tw
from support import gpu_programs as programs
from support.deployed import check_every_kind, of_every_kind, rows
from support.gpu_programs import assert_all_close
from tilewright.runtime.gpu.timing import watching
from tilewright.targets import parse_target

DTYPES = ("float32", "float16", "bfloat16", "float64")
# By name: what makes the module, and the options of its target.
MODELS = {
    **{name: (getattr(programs, name), "") for name in ("lookup", "scale", "step", "doubling")},
    **{dtype: (functools.partial(programs.products, dtype), " -libs=cublas") for dtype in DTYPES},
    "every_kind": (of_every_kind, ""),
}
IDS = np.array([2, -1, 0])
EXPECTED = programs.lookup_results(rows(3), IDS)
BUSY_CYCLES = 400_000_000


@pytest.fixture(scope="module")
def model():
    try:
        parse_target("cuda")
    except tw.Error as error:
        pytest.skip(str(error))
    return lambda name: tw.compile(MODELS[name][0](), "cuda" + MODELS[name][1])


@pytest.fixture
def torch(model):
    if not (module := pytest.importorskip("torch")).cuda.is_available():
        pytest.skip("PyTorch has no CUDA")
    return module


@pytest.fixture
def cupy(model):
    return pytest.importorskip("cupy")


def on_gpu(torch, *arrays):
    return [torch.from_numpy(each).cuda() for each in arrays]


def on_host(tensors):
    return [each.cpu().numpy() for each in tensors]


def test_numpy_at_changing_sizes(model):
    exe = model("lookup")
    for k, count in enumerate([3, 3, 3, 3, 5000, 3, 5000, 5000, 3]):
        assert_all_close(exe(rows(count) * k, IDS), programs.lookup_results(rows(count) * k, IDS))
    assert_all_close(exe(rows(3), IDS[:0]), programs.lookup_results(rows(3), IDS[:0]))


def test_bad_indices_in_launches_and_in_replays(model):
    exe = model("lookup")
    for x in rows(3), exe.to_device(rows(3)):
        for index in range(3, 9):
            with pytest.raises(tw.Error, match=f"index {index} is out of range"):
                exe(x, np.array([0, index, 1]))
            assert_all_close(exe(x, IDS), EXPECTED)


def test_writes_in_place(model):
    exe = model("step")
    for place in np.copy, exe.to_device:
        w, log, x, ids = map(place, programs.step_inputs())
        for _ in range(4):
            exe(w, log, x, ids)
            with pytest.raises(tw.Error, match="index 5"):
                exe(w, log, x, np.array([0, 5], "int32"))
        _, once, written = programs.step_results()
        assert_all_close([w, log], [1 + 4 * (once - 1), written])


def test_whole_programs(model):
    exe, x = model("doubling"), np.array([1, 3, 2], "float32")
    for given in x, exe.to_device(x):
        assert_all_close(exe(given), programs.doubling_results(x))
    check_every_kind(model("every_kind"))


def test_cublas(model):
    for dtype in DTYPES:
        exe = model(dtype)
        for m in 3, 3, 3, 3, 1, 0, 300:
            inputs, expected = programs.product_case(dtype, m)
            assert_all_close(exe(*inputs), expected)


def test_threads(model):
    exe = model("lookup")

    def calls(k):
        for turn in range(30):
            x = rows(3 + turn % 5 * k) * k
            assert_all_close(exe(x, IDS), programs.lookup_results(x, IDS))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(calls, range(12)))


def test_times_of_launches(model):
    exe = model("scale")
    x = exe.to_device(rows(1 << 22))
    with watching() as watch:
        exe(x)
    (launch,) = watch.launches
    assert 1e10 < 2 * x.nbytes / launch.seconds < 1e14


def test_a_full_device_is_an_error(model):
    device = model("scale").device()
    with device.current(), pytest.raises(tw.Error, match="out of memory"):
        device.allocate(1 << 44)


def test_torch_tensors_at_ever_new_addresses(model, torch):
    exe, kept = model("lookup"), []
    for k in range(12):
        kept.append((inputs := on_gpu(torch, rows(3) * k, IDS), exe(*inputs)))
    for k, (_, results) in enumerate(kept):
        assert all(each.is_cuda for each in results)
        assert_all_close(on_host(results), [each * k for each in EXPECTED])
    with pytest.raises(tw.Error, match="index 9 is out of range"):
        exe(*on_gpu(torch, rows(3), np.array([0, 9, 1])))


def test_torch_tensors_of_any_layout(model, torch):
    exe, (x,) = model("scale"), on_gpu(torch, rows(6))
    for view in x[::2], x.T.contiguous().T, x.flatten()[1:17].view(2, 8), x.clone().requires_grad_(), x[:0]:
        assert torch.equal(exe(view), view.detach() * 2 + 1)
    with pytest.raises(tw.Error, match="must be float32, not float16"):
        exe(x.half())
    assert type(exe(x.cpu())) is np.ndarray


def test_torch_weights_programs_and_halves(model, torch):
    w, log, x, ids = on_gpu(torch, *programs.step_inputs())
    assert_all_close(on_host([model("step")(w, log, x, ids), w, log]), programs.step_results())
    x = np.array([1, 3, 2], "float32")
    assert_all_close(on_host(model("doubling")(*on_gpu(torch, x))), programs.doubling_results(x))
    inputs, expected = programs.product_case("float32")
    results = model("bfloat16")(*(each.bfloat16() for each in on_gpu(torch, *inputs)))
    assert_all_close(on_host(each.float() for each in results), expected)


def test_work_follows_torchs_stream_and_does_not_wait(model, torch):
    exe, (x,) = model("scale"), on_gpu(torch, rows(4))
    for stream in torch.cuda.current_stream(), torch.cuda.Stream():
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for turn in range(4):
                torch.cuda._sleep(BUSY_CYCLES)
                y = exe(x + turn)
                assert turn == 0 or not stream.query()
                assert torch.equal(y, (x + turn) * 2 + 1)


def test_torch_can_capture_a_call(model, torch):
    exe, (x, ids) = model("lookup"), on_gpu(torch, rows(3), IDS)
    exe(x, ids)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = exe(x, ids)
    x *= 3
    graph.replay()
    assert_all_close(on_host(results), [each * 3 for each in EXPECTED])


def test_our_arrays_cross_without_a_copy(model, torch, cupy):
    exe = model("scale")
    y = exe(exe.to_device(rows(4)))
    with torch.cuda.stream(torch.cuda.Stream()):
        elsewhere = torch.from_dlpack(y).cpu()
    shared, also, address = torch.from_dlpack(y), cupy.from_dlpack(y), y.address
    del y
    gc.collect()
    assert shared.data_ptr() == also.data.ptr == address
    assert_all_close([elsewhere.numpy(), shared.cpu().numpy(), also.get()], [rows(4) * 2 + 1] * 3)


def test_cupy_arrays(model, cupy):
    exe = model("lookup")
    for stream in cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream.ptds:
        with stream:
            for k in range(4):
                results = exe(cupy.asarray(rows(6))[::2] * k, cupy.asarray(IDS))
                assert_all_close(
                    [each.get() for each in results], programs.lookup_results(rows(6)[::2] * k, IDS)
                )
            assert_all_close([exe(cupy.asarray(rows(3), order="F"), IDS)[0].get()], EXPECTED[:1])


def test_two_libraries_in_one_call(model, torch, cupy):
    exe = model("lookup")
    assert_all_close(on_host(exe(*on_gpu(torch, rows(3)), cupy.asarray(IDS))), EXPECTED)
    with cupy.cuda.Stream(non_blocking=True):
        assert_all_close([each.get() for each in exe(cupy.asarray(rows(3)), *on_gpu(torch, IDS))], EXPECTED)
