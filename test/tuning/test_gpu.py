"""Tuning for GPUs: on the emulator, which checks each candidate, and with made-up speeds."""

from dataclasses import replace
from random import Random

import pytest

import tilewright as tw
from support.graphs import assert_matches, random
from support.public_ops import build
from support.tuning import Pretend
from tilewright import graph, tuning
from tilewright.database.records import target_key
from tilewright.targets import parse_target
from tilewright.tuning.measure.building import build_candidate
from tilewright.tuning.measure.running import run_candidate
from tilewright.tuning.search.strategy import program_identity

EMULATED = parse_target("cuda-emulated")
X = random(37, 100)
KERNELS = {
    "elementwise": (lambda x: graph.relu(x) * 2, X),
    "softmax": (graph.softmax, X),
    "column sums": (lambda x: graph.sum(x, 0), X),
    "product": (lambda a, b: graph.relu(a @ b), X, random(100, 40)),
    "tensor cores": (graph.matmul, X.astype("float16"), random(100, 40, dtype="float16")),
    "convolution": (lambda x, w: graph.conv(x, w, padding=1), random(1, 8, 9, 9), random(16, 8, 3, 3)),
}


def context_of(name):
    tasks = tuning.extract_tasks(
        build(*KERNELS[name], symbolic=[37]), EMULATED, dims={} if "conv" in name else {"n37": 37}
    )
    return tuning.TuneContext(max(tasks, key=lambda task: task.flops), EMULATED, random=Random(0))


def measured(task, trace, **changes):
    candidate, default = (build_candidate(tuning.BuilderInput(task.text, t, EMULATED)) for t in (trace, None))
    request = tuning.RunnerInput(candidate, default, task.args_info, task.sizes, EMULATED, 1, rounds=1)
    return run_candidate(replace(request, **{key: change(candidate) for key, change in changes.items()}))


def candidates_of(context):
    traces = [sch.trace.simplified(True) for sch in tuning.GpuSpace().generate_design_space(context)]
    drawn = [context.candidate(tw.schedule.Trace(trace.insts, {})) for trace in traces * -(-8 // len(traces))]
    return list({program_identity(each.sch): each for each in drawn}.values())


@pytest.mark.models
@pytest.mark.parametrize("name", KERNELS)
def test_every_sketch_builds_and_is_right(name):
    candidates = candidates_of(context := context_of(name))
    assert len(candidates) >= 4
    for candidate in candidates:
        assert measured(context.task, candidate.sch.trace.as_json()).speed > 0
    scores = tuning.XGBModel().predict(context, candidates)
    assert len(set(scores)) > 1


def test_no_space_is_made_after_the_deadline():
    (context := context_of("product")).deadline = 0
    assert tuning.GpuSpace().generate_design_space(context) == []


def test_a_wrong_or_faulty_candidate_is_a_failure():
    task = context_of("elementwise").task

    def edited(old, new):
        return lambda built: replace(built, object_code=built.object_code.replace(old, new))

    with pytest.raises(tw.Error, match="wrong result"):
        measured(task, None, candidate=edited(b"2.000000e+00", b"3.000000e+00"))
    with pytest.raises(tw.Error, match=r'kernel "candidate".*misaligned'):
        measured(task, None, candidate=edited(b"align 16", b"align 64"))


def test_tuning_on_the_emulator_says_that_times_mean_nothing(tmp_path, capsys):
    module, strategy = build(*KERNELS["elementwise"]), tuning.EvolutionarySearch(2, 3, population_size=4)
    result = tw.tune(module, EMULATED, seconds=600, database=tmp_path / "t.db", strategy=strategy, seed=0)
    assert (result.trials, result.tasks[0].failures) == (4, 0)
    assert "mean nothing for a GPU" in " ".join(capsys.readouterr().out.split())
    with pytest.warns(UserWarning, match="none of this model's kernels for cuda/sm_80/108$"):
        tw.compile(module, "cuda:sm_80", database=tmp_path / "t.db")


def test_the_emulator_runs_what_was_tuned_for_a_gpu(tmp_path):
    module, bench, database = build(*KERNELS["elementwise"]), Pretend(lambda *_: 2.0), tmp_path / "t.db"
    parts = {"builder": bench, "runner": bench, "strategy": tuning.ReplayTrace(2, 2), "show": False}
    assert tw.tune(module, "cuda:sm_90", 2, 600, database, **parts).tasks[0].trace is not None
    exe = tw.compile(module, "cuda-emulated:sm_90", threads=1, database=database)
    assert len(exe.tuning.hits) == 1
    assert_matches(exe(X), X.clip(0) * 2)


def test_keys_tell_gpus_apart():
    h100 = parse_target("cuda:sm_90")
    smaller = replace(h100, gpu=replace(h100.gpu, multiprocessors=114))
    targets = [h100, smaller, *map(parse_target, ["cuda:sm_80", "cuda-emulated:sm_90", "cpu:x86-64"])]
    assert len(set(map(target_key, targets))) == len(targets)
    assert target_key(replace(h100, name="cuda")) == target_key(h100)


def test_refusals(tmp_path):
    module = build(*KERNELS["elementwise"])
    with pytest.raises(tw.Error, match="a Ray cluster only measures CPUs"):
        tw.tune(module, "cuda:sm_80", database=tmp_path / "t.db", ray="auto")
    bench = Pretend(lambda *_: 1.0)
    with pytest.raises(tw.Error, match="GpuSpace is for a GPU"):
        tw.tune(module, database=tmp_path / "t.db", space=tuning.GpuSpace(), builder=bench, runner=bench)
