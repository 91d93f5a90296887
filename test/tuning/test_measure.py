"""The local builder and runner, with candidates that are wrong, crash or hang."""

import time

import numpy as np
import psutil
import pytest

import tilewright as tw
from support.graphs import random
from support.processes import is_running
from support.programs import module_of
from support.schedules import matmul
from tilewright import graph, loop, tuning
from tilewright.backend.llvm import compile_llvm
from tilewright.schedule import TensorIntrin
from tilewright.targets import host_target
from tilewright.tensor_type import TensorType
from tilewright.tuning.measure.arguments import Arguments, expect_close
from tilewright.tuning.measure.running import run_candidate

PROGRAM = matmul("m")
(TASK,) = tuning.extract_tasks(PROGRAM.module, threads=1, dims={"m": [3, 12]})


@pytest.fixture(scope="module")
def builder():
    with tuning.LocalBuilder(timeout=120) as builder:
        yield builder


def build_input(trace=None, kernel=TASK.text, **options):
    return tuning.BuilderInput(kernel, trace, host_target(), **options)


@pytest.fixture(scope="module")
def request_for(builder):
    (default,) = builder.build([build_input()])
    return lambda built=default: tuning.RunnerInput(
        built, default, TASK.args_info, TASK.sizes, host_target(), 1
    )


def written_by_hand(body):
    text = f"define void @planted(ptr %a, ptr %b, ptr %c, i64 %m, ptr %state) {{\n{body}\n}}"
    return tuning.BuilderResult(compile_llvm(text, host_target(), 0).object_code, "planted")


HANGS = "br label %again\nagain:\nstore volatile i32 0, ptr %c\nbr label %again"


def test_each_fault_is_one_failure(request_for):
    faults = ["ret void", "store volatile i32 0, ptr null\nret void", HANGS]
    with tuning.LocalRunner(timeout=4) as runner:
        futures = runner.run([*(request_for(written_by_hand(each)) for each in faults), request_for()])
        silent, crashed, hung, good = (future.result() for future in futures)
    assert silent.error.startswith("wrong result: nan at (0, 0), where the default gives")
    assert "Segmentation fault" in crashed.error
    assert hung.error == "it took over 4 s"
    assert (silent.speed, good.error, len(good.seconds), len(good.speeds)) == (0, None, 2, 2)


def test_the_deadline_is_no_failure_of_the_candidate(request_for, builder):
    with tuning.LocalRunner(timeout=600) as runner:
        futures = runner.run([request_for(written_by_hand(HANGS)), request_for()], time.monotonic() + 1)
        assert [future.result().error for future in futures] == [tuning.OUT_OF_TIME] * 2
    assert builder.build([build_input()], time.monotonic())[0].error == tuning.OUT_OF_TIME


def test_closing_stops_a_worker_that_hangs(request_for):
    before = set(psutil.Process().children())
    runner = tuning.LocalRunner(timeout=600)
    first, hanging = runner.run([request_for(), request_for(written_by_hand(HANGS))])
    assert first.result().error is None
    (worker,) = set(psutil.Process().children()) - before
    runner.close()
    assert hanging.done()
    assert not is_running(worker)


def test_a_build_that_fails_or_is_too_slow_is_one_failure(builder):
    sch = PROGRAM.schedule()
    sch.unroll(sch.get_loops("C")[-1])
    stale = [[["GetBlock", [], ["gone", "main"], ["b0"]]], []]
    results = builder.build(
        [build_input(stale), build_input(kernel="not IR"), build_input(sch.trace.as_json())]
    )
    assert "there is no such block" in results[0].error
    assert [result.error is None for result in results] == [False, False, True]
    with tuning.LocalBuilder(timeout=0.001) as hasty:
        assert hasty.build([build_input(sch.trace.as_json())])[0].error == "it took over 0.001 s"


@pytest.mark.parametrize(("op", "failures"), [("arith.addf", 0), ("arith.subf", 1)])
def test_an_intrinsic_reaches_the_workers_and_is_checked(op, failures, tmp_path, monkeypatch, builder):
    def add(size):
        a, b = loop.placeholder((size,)), loop.placeholder((size,))
        return loop.function([a, b], [loop.compute((size,), lambda i: a[i] + b[i], name="C")])

    def space(sch):
        sch.tensorize(sch.split(*sch.get_loops("C"), [None, 4])[1], "add4")

    monkeypatch.setattr(TensorIntrin, "_registry", {})
    vector = "vector<4xf32>"
    body = f"%c = {op} %a, %b : {vector}\nreturn %c : {vector}"
    TensorIntrin.register(
        "add4", add(4), f"func.func @f(%a: {vector}, %b: {vector}) -> {vector} {{\n{body}\n}}"
    )
    database = tuning.Database(tmp_path / "tuning.db")
    (task,) = tw.tune(add(64), seconds=600, database=database, space=space, builder=builder, show=False).tasks
    assert (task.trials, task.failures) == (2, failures)
    assert sum("wrong result" in (record.error or "") for record in database.records()) == failures


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int64", "bool"])
def test_one_wrong_element_is_found(dtype):
    expected = np.resize([1, 0, 1], 9000).astype(dtype)
    expect_close(found := expected.copy(), expected)
    found[8999] = 0
    with pytest.raises(tw.Error, match=r"at \(8999,\)"):
        expect_close(found, expected)


def test_rounding_and_equal_nans_pass():
    expected = np.array([1, 1e-9, np.nan, np.inf, -1, 1e30], "float32")
    expect_close(expected + np.float32(1e-6), expected)
    with pytest.raises(tw.Error):
        expect_close(expected + np.float32(1e-2), expected)


def test_weights_come_from_another_place_each_call():
    infos = [tuning.ArgInfo(TensorType((256,), "float32"), role) for role in ("input", "weight", "output")]
    rotating = Arguments(infos, {}, weight_bytes=4096).rotating()
    assert [len(set(column)) for column in zip(*(next(rotating) for _ in range(9)), strict=True)] == [1, 4, 1]


@pytest.mark.parametrize(
    ("dtype", "right", "wrong"),
    [
        (
            "float32",
            lambda x, y: graph.sum(graph.log(x) + y, 1),
            lambda x, y: graph.sum(graph.sqrt(x) + y, 1),
        ),
        ("int32", lambda x, y: x * y, graph.minimum),
    ],
    ids=["nan", "integers"],
)
def test_the_inputs_tell_two_kernels_apart(builder, dtype, right, wrong):
    kind = graph.Tensor((8, 64), dtype)
    modules = [module_of(lambda _, x, y, f=f: f(x, y), x=kind, y=kind) for f in (right, wrong)]
    tasks = [tuning.extract_tasks(module)[0] for module in modules]
    default, other = builder.build([build_input(kernel=task.text) for task in tasks])
    with pytest.raises(tw.Error, match="wrong result"):
        run_candidate(tuning.RunnerInput(other, default, tasks[0].args_info, ({},), host_target(), 1))


def test_indices_cover_their_table_and_stay_inside_it():
    module = module_of(lambda _, i: graph.take(random(50, 4), i, 0), i=graph.Tensor((900,), "int64"))
    (task,) = tuning.extract_tasks(module)
    (indices,) = (array for array in Arguments(task.args_info, {}, 0).arrays if array.dtype == "int64")
    assert set(indices) == set(range(50))
