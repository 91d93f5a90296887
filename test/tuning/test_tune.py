"""What `tune` tries, resumes and reports. Speeds are made up, so that no test depends on the machine."""

import re
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import tilewright as tw
from support.graphs import random
from support.programs import module_of
from support.schedules import matmul
from support.tuning import (
    FACTORS,
    Pretend,
    by_factor,
    factor_of,
    kept_factor,
    layers,
    split_rows,
    tune_pretending,
)
from tilewright import graph, loop, tuning


def test_failures_are_recorded_and_passed_over(database):
    result, _ = tune_pretending(database, by_factor({2: "it crashed", 6: 1.3}))
    assert [(factor_of(r.trace), r.error) for r in database.records() if r.error] == [(2, "it crashed")]
    assert (result.tasks[0].failures, kept_factor(database, result)) == (1, 6)


def test_a_second_run_measures_only_what_is_new(database):
    _, first = tune_pretending(database, by_factor({}), strategy=tuning.ReplayTrace(2, 4))
    result, second = tune_pretending(database, by_factor({}), seed=1)
    built = [factor_of(trace) for kind, trace in first.events + second.events if kind == "build" and trace]
    assert sorted(built) == FACTORS
    assert result.tasks[0].earlier_trials == 4


def test_the_budget_ends_a_search_that_has_no_end(database):
    class Endless(tuning.ReplayTrace):
        def generate_measure_candidates(self):
            return []

    bench = Pretend(None)
    parts = {"strategy": Endless(), "builder": bench, "runner": bench, "space": split_rows}
    result = tw.tune(matmul().module, seconds=0.5, database=database, show=False, **parts)
    assert result.seconds >= 0.5
    assert not result.tasks[0].finished


def test_no_build_starts_while_a_measurement_is_under_way(database, monkeypatch):
    under_way, at_builds, build, run = set(), [], Pretend.build, Pretend.run

    class Awaited:
        def __init__(self, future):
            self._future = future
            under_way.add(self)

        def result(self):
            under_way.discard(self)
            return self._future.result()

    monkeypatch.setattr(Pretend, "run", lambda *given: list(map(Awaited, run(*given))))
    monkeypatch.setattr(Pretend, "build", lambda *given: at_builds.append(len(under_way)) or build(*given))
    tune_pretending(database, by_factor({4: 1.5}), strategy=tuning.ReplayTrace(2))
    assert at_builds == [0] * 4


def test_a_strategy_is_called_in_order(database):
    calls = []

    class Logged:
        def initialize_with_tune_context(self, context):
            calls.append("initialize")
            self.context = context

        def pre_tuning(self, design_spaces):
            calls.append("pre")
            self.left = [tuning.MeasureCandidate(sch, self.context.task.args_info) for sch in design_spaces]

        def generate_measure_candidates(self):
            calls.append("generate")
            return [self.left.pop()] if self.left else None

        def notify_runner_results(self, results):
            calls.append([result.speed for result in results])

        def post_tuning(self):
            calls.append("post")

    tune_pretending(database, by_factor({}), strategy=Logged())
    assert calls == ["initialize", "pre", "generate", [0.5], "generate", "post"]


def test_real_trials_leave_the_results_as_they_were(database, capsys):
    strategy = tuning.EvolutionarySearch(2, 3, population_size=8)
    result = tw.tune(
        layers(), threads=2, seconds=600, database=database, dims={"n": [3, 40]}, strategy=strategy
    )
    assert [(task.trials, task.failures) for task in result.tasks] == [(4, 0), (4, 0)]
    assert re.search(r"fused_softmax +float32\(n, 16\) +1 +[\d.]+% +4 +0 ", capsys.readouterr().out)
    tuned, x = tw.compile(layers(), threads=2, database=database), random(21, 16)
    assert (len(tuned.tuning.hits), tuned.tuning.misses) == (2, ())
    np.testing.assert_allclose(tuned(x), tw.compile(layers())(x), atol=1e-5)


def test_names_in_the_report_stay_text(database, tmp_path):
    name = "<script>alert(1)</script>&amp;"
    a = loop.placeholder((12,), name="A")
    module = loop.function([a], [loop.compute((12,), lambda i: a[i] + 1, name=name)])

    def space(sch):
        sch.split(*sch.get_loops(name), [None, 4])

    tune_pretending(database, lambda *_: 2.0, module, space=space, report=tmp_path / "report.html")
    tags, texts = [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            assert all(value.startswith("#") for key, value in attributes if key in ("href", "src"))

        def handle_data(self, data):
            texts.append(data)

    Reader().feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert ("script" in tags, tags.count("svg")) == (False, 2)
    assert f'sch.get_block(name="{name}"' in "".join(texts)


def test_ctrl_c_keeps_the_finished_trials_and_writes_the_report(database, tmp_path):
    def speed(trace, _):
        if len(database.records()) == 3:
            raise KeyboardInterrupt
        return 0.5

    with pytest.raises(KeyboardInterrupt):
        tune_pretending(database, speed, strategy=tuning.ReplayTrace(1), report=tmp_path / "report.html")
    assert len(database.records()) == 3
    assert "3 trials" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_without_the_extras(database, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.warns(UserWarning, match="from the tune extra"):
        result, _ = tune_pretending(database, by_factor({4: 2}), strategy=None)
    assert kept_factor(database, result) == 4
    with pytest.raises(tw.Error, match="from the ray extra"):
        tw.tune(matmul().module, database=database, ray="auto")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seconds": 0}, "seconds must be a positive number"),
        ({"seconds": float("nan")}, "seconds must be a positive number"),
        ({"threads": 0}, "threads must be"),
        ({"dims": {"seq": 4}}, 'there is no dimension "seq"; the model\'s symbols are m'),
        ({"dims": {"m": [0]}}, "must be positive whole numbers"),
        ({"dims": {"m": "16"}}, "must be positive whole numbers"),
        ({"dims": {"m": range(1, 100)}}, "more than 16 combinations"),
        ({"strategy": tuning.ReplayTrace}, "strategy must be an object with the method"),
        ({"space": tuning.PostOrderApply}, "space must be an object with the method"),
        ({"report": "no/such/folder.html"}, "can't write the report"),
        ({"report": "tuning.db"}, "that is the database"),
        ({"database": None}, "a tuning database is a path"),
        ({"ray": "nowhere"}, 'a Ray address is "HOST:PORT"'),
    ],
)
def test_refusals(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tw.Error, match=re.escape(message)):
        tw.tune(matmul("m").module, **options)


@pytest.mark.parametrize("function", [graph.argsort, graph.sort, graph.nonzero, graph.cumsum])
def test_kernels_with_explicit_loops(database, function):
    arguments = (0,) if function is graph.cumsum else ()
    module = module_of(lambda _, x: function(x, *arguments), x=graph.Tensor((100,), "float32"))
    result, _ = tune_pretending(
        database, lambda *_: 0.5, module, space=None, strategy=tuning.ReplayTrace(2, 2)
    )
    assert {(task.problem, task.trials > 1) for task in result.tasks} == {(None, True)}


class _ReturnsNoList:
    def apply(self, sch, *_):
        return sch

    def generate_design_space(self, context):
        return context.new_schedule()


@pytest.mark.parametrize(
    ("speed", "options", "message"),
    [
        (1.0, {"space": _ReturnsNoList()}, "generate_design_space must return a list of Schedules"),
        (
            1.0,
            {"space": tuning.PostOrderApply([_ReturnsNoList()])},
            "_ReturnsNoList.apply must return a list",
        ),
        ((), {}, "positive seconds and speeds for each of 1 sample sizes"),
        (-1.0, {}, "positive seconds and speeds"),
    ],
)
def test_a_mistake_in_a_part_is_named(database, speed, options, message):
    with pytest.raises(tw.Error, match=message):
        tune_pretending(database, lambda *_: speed, **options)
