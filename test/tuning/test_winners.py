"""Which candidate `tune` keeps. Speeds are made up, so that no test depends on the machine."""

import numpy as np
import pytest

import tilewright as tw
from support.graphs import random
from support.schedules import matmul
from support.tuning import FACTORS, Pretend, by_factor, factor_of, kept_factor, layers, tune_pretending
from tilewright import tuning
from tilewright.tuning import model_check

TIMEOUT = "it took over 10 s"


def test_the_default_is_first_and_the_fastest_is_kept(database):
    result, bench = tune_pretending(database, by_factor({3: 1.2, 4: 1.5}))
    assert bench.events[:2] == [("build", None), ("run", None)]
    assert [factor_of(trace) for kind, trace in bench.events if kind == "run"].count(4) == 2
    assert (kept_factor(database, result), result.tasks[0].gain, result.trials) == (4, 1.5, 1 + len(FACTORS))
    program = matmul()
    tuned = tw.compile(program.module, threads=1, database=database.path)
    assert (len(tuned.tuning.hits), tuned.tuning.misses) == (1, ())
    assert tuned.source("llvm")[0] != tw.compile(program.module, threads=1).source("llvm")[0]
    np.testing.assert_allclose(tuned(*program.arrays), program.oracle(*program.arrays), atol=1e-5)


def test_a_lucky_measurement_is_not_kept(database):
    result, _ = tune_pretending(database, lambda trace, request: 2.0 if request.rounds <= 5 else 0.9)
    assert (kept_factor(database, result), result.gain) == (None, 1)


def test_the_runner_up_is_confirmed_when_the_best_was_lucky(database):
    def speed(trace, request):
        return {2: 5.0 if request.rounds <= 5 else 0.9, 3: 2.0}.get(factor_of(trace), 0.5)

    assert kept_factor(database, tune_pretending(database, speed)[0]) == 3


def test_a_gain_within_the_noise_is_not_kept(database):
    result, _ = tune_pretending(database, by_factor({2: 1.01}))
    assert kept_factor(database, result) is None


def test_a_winner_may_be_slower_at_no_sample_size(database):
    speeds = by_factor({2: (3.0, 0.9), 3: (1.1, 1.1)})
    result, _ = tune_pretending(database, speeds, matmul("m").module, dims={"m": [16, 128]})
    assert kept_factor(database, result) == 3
    tuned = tw.compile(matmul("m").module, threads=1, database=database)
    a, b = random(7, 8), random(8, 16)
    np.testing.assert_allclose(tuned(a, b), a @ b, atol=1e-5)


def test_an_earlier_winner_stays_while_it_holds(database):
    tune_pretending(database, by_factor({4: 1.5}))
    result, _ = tune_pretending(database, by_factor({4: 1.4}))
    assert (kept_factor(database, result), result.tasks[0].gain) == (4, 1.4)
    result, _ = tune_pretending(database, by_factor({4: 0.8}))
    assert (kept_factor(database, result), result.tasks[0].gain) == (None, 1)


@pytest.mark.parametrize("step", ["build", "run"])
@pytest.mark.parametrize(
    ("errors", "kept"),
    [([TIMEOUT] * 2, 4), ([TIMEOUT] * 3, None), ([TIMEOUT, tuning.OUT_OF_TIME], 4), (["wrong result"], None)],
)
def test_an_earlier_winner_outlasts_a_busy_moment(database, monkeypatch, step, errors, kept):
    tune_pretending(database, by_factor({4: 1.5}))
    left, build = list(errors), Pretend.build

    def failing_build(self, inputs, deadline):
        if step == "build" and inputs[0].trace and left:
            return [tuning.BuilderResult(error=left.pop(0))]
        return build(self, inputs, deadline)

    monkeypatch.setattr(Pretend, "build", failing_build)
    result, _ = tune_pretending(database, lambda *_: left.pop(0) if left else 1.5)
    assert (kept_factor(database, result), left) == (kept, [])


def test_a_later_run_at_other_sizes_keeps_the_earlier_ones_as_fast(database):
    def speeds(trace, request):
        table = {2: {1: 1.1, 128: 1.5}, 3: {1: 2.0, 128: 0.3}}.get(factor_of(trace), {})
        return tuple(table.get(sizes["m"], 0.5) for sizes in request.sizes)

    tune_pretending(database, speeds, matmul("m").module, dims={"m": [1, 128]})
    result, _ = tune_pretending(database, speeds, matmul("m").module)
    assert kept_factor(database, result) == 2
    assert "only m = 1 was measured" in result.notes[0]


def test_a_winner_whose_confirmation_was_cut_short_gets_it_later(database):
    def cut_short(trace, request):
        return tuning.OUT_OF_TIME if request.rounds > 5 else by_factor({4: 3.0})(trace, request)

    assert kept_factor(database, tune_pretending(database, cut_short)[0]) is None
    result, _ = tune_pretending(database, by_factor({4: 3.0}), strategy=tuning.EvolutionarySearch())
    assert kept_factor(database, result) == 4


@pytest.mark.parametrize("later", [{}, {2: 1.1}])
def test_a_merge_keeps_the_faster_winner(database, tmp_path, later):
    result, _ = tune_pretending(database, by_factor({4: 3.0}))
    tune_pretending(tmp_path / "later.db", by_factor(later))
    database.merge(tmp_path / "later.db")
    assert kept_factor(database, result) == 4


@pytest.mark.parametrize(
    ("in_model", "neighbor", "kept"), [(0.8, 1, False), (1.25, 1, True), (1.25, 2, False)]
)
def test_the_whole_model_has_the_last_word(database, monkeypatch, in_model, neighbor, kept):
    """The model is really built and run, with and without the winners. Only the times are replaced."""
    take_turns = model_check.ModelCheck._take_turns

    def with_set_times(self, *arguments):
        times = take_turns(self, *arguments)
        assert times.shape[1:] == (2, 4)
        return np.ones_like(times) * np.array([[1000] * 4, [1000 / in_model] * 3 + [1000 * neighbor]])

    def copy_sums(sch):
        sch.cache_write(sch.get_block("matmul"), 0, "local")

    monkeypatch.setattr(model_check.ModelCheck, "_take_turns", with_set_times)
    monkeypatch.setattr(tuning.LocalRunner, "run", Pretend(lambda *_: 2.0).run)
    monkeypatch.setattr(tuning.LocalBuilder, "build", Pretend(None).build)
    result = tw.tune(layers(), threads=1, database=database, space=copy_sums, show=False)
    assert (database.verdict(result.tasks[0].task.key).trace is not None) == kept
    assert result.model_gain == pytest.approx(4 / 3.4 if kept else 1)
    assert "there is no such block" in result.tasks[1].problem
