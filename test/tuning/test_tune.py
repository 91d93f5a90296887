"""What `tune` tries, keeps and resumes. Speeds are made up, so that no test depends on the machine."""

import re
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import tilewright as tw
from support.graphs import random
from support.programs import module_of
from support.schedules import matmul
from support.tuning import FACTORS, Pretend, factor_of, split_rows, tune_pretending
from tilewright import graph, loop, tuning
from tilewright.tuning import model_check, table


@pytest.fixture
def database(tmp_path):
    return tuning.Database(tmp_path / "tuning.db")


def by_factor(speeds):
    return lambda trace, _: speeds.get(factor_of(trace), 0.5)


def kept_factor(database, result):
    return factor_of(database.verdict(result.tasks[0].task.key).trace)


def layers(rows="n"):
    weights = [random(16, 16, seed=k) for k in range(3)]

    def code(bb, x):
        for weight in weights:
            x = graph.relu(x @ weight)
        return graph.softmax(x)

    return module_of(code, x=graph.Tensor((rows, 16), "float32"))


def test_equal_kernels_are_one_task():
    product, softmax = tuning.extract_tasks(layers(), threads=1, dims={"n": [128, 16]})
    assert (product.calls, softmax.calls) == (3, 1)
    assert product.sizes == ({"n": 16}, {"n": 128})
    assert [each.role for each in product.args_info] == ["input", "weight", "output"]
    assert str(product.args_info[0].type) == "float32(n, 16)"


def test_a_key_ignores_the_names_of_symbols_but_not_sizes_threads_or_targets():
    def key(rows="n", target="cpu:haswell", threads=1):
        return tuning.extract_tasks(layers(rows), target, threads)[0].key

    assert key() == key("sequence")
    assert len({key(), key(32), key(threads=2), key(target="cpu:znver3")}) == 4


def test_tasks_are_weighted_by_their_share_of_the_time(database):
    result, _ = tune_pretending(database, None, layers(), space=lambda sch: [])
    assert [task.share for task in result.tasks] == [0.75, 0.25]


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


def test_an_earlier_winner_stays_while_it_holds(database):
    tune_pretending(database, by_factor({4: 1.5}))
    result, _ = tune_pretending(database, by_factor({4: 1.4}))
    assert (kept_factor(database, result), result.tasks[0].gain) == (4, 1.4)
    result, _ = tune_pretending(database, by_factor({4: 0.8}))
    assert (kept_factor(database, result), result.tasks[0].gain) == (None, 1)


def test_the_budget_ends_a_search_that_has_no_end(database):
    class Endless(tuning.ReplayTrace):
        def generate_measure_candidates(self):
            return []

    bench = Pretend(None)
    parts = {"strategy": Endless(), "builder": bench, "runner": bench, "space": split_rows}
    result = tw.tune(matmul().module, seconds=0.5, database=database, show=False, **parts)
    assert result.seconds >= 0.5
    assert not result.tasks[0].finished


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


def progress(share, history=(), trials=1):
    task = tuning.extract_tasks(matmul().module)[0]
    return tuning.TaskProgress(task, 1.0, share, trials=trials, history=[(0, 0, gain) for gain in history])


def test_round_robin_gives_each_a_turn():
    tasks, order = [progress(0.1), progress(0.9)], []
    for _ in range(4):
        (chosen := tuning.RoundRobin().next_task(tasks)).history.append((0, 0, 1))
        order.append(chosen.share)
    assert order == [0.9, 0.1, 0.9, 0.1]


def test_expected_gain_follows_the_time_and_the_progress():
    choose = tuning.ExpectedGain().next_task
    assert choose([progress(0.1), progress(0.9)]).share == 0.9
    assert choose([progress(0.1), progress(0.9, [1] * 30, trials=240)]).share == 0.1
    assert choose([progress(0.3, [1, 1.2], 16), progress(0.7, [1, 1], 16)]).share == 0.3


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


def test_a_scheduled_kernel_is_left_alone(database):
    result = tw.tune(matmul().schedule().mod, database=database, show=False)
    assert result.tasks == []
    assert "nothing to tune" in table.lines(result)[-1]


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


def test_the_runner_up_is_confirmed_when_the_best_was_lucky(database):
    def speed(trace, request):
        return {2: 5.0 if request.rounds <= 5 else 0.9, 3: 2.0}.get(factor_of(trace), 0.5)

    assert kept_factor(database, tune_pretending(database, speed)[0]) == 3


@pytest.mark.parametrize("later", [{}, {2: 1.1}])
def test_a_merge_keeps_the_faster_winner(database, tmp_path, later):
    result, _ = tune_pretending(database, by_factor({4: 3.0}))
    tune_pretending(tmp_path / "later.db", by_factor(later))
    database.merge(tmp_path / "later.db")
    assert kept_factor(database, result) == 4


def test_equal_kernels_at_other_sizes_are_measured_at_all_of_them():
    shapes = {"x": graph.Tensor(("a", 16), "float32"), "y": graph.Tensor(("b", 16), "float32")}
    module = module_of(lambda _, x, y: (x @ random(16, 16), y @ random(16, 16, seed=1)), **shapes)
    (task,) = tuning.extract_tasks(module, dims={"a": 1, "b": [512, 4096]})
    assert task.sizes == ({"a": 1}, {"a": 512}, {"a": 4096})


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
