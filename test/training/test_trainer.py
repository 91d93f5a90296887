"""`Trainer` on built models."""

from functools import partial
from random import Random

import numpy as np
import pytest

import tilewright as tw
from support.graphs import assert_matches
from support.training import LABELS, WEIGHTS, X, model, snapshot, trainer, wave
from tilewright import graph, tuning
from tilewright.database.records import Record
from tilewright.database.sqlite import open_database
from tilewright.targets import host_target
from tilewright.training import SGD


def evaluated(x, w, scale, bias, mean, variance):
    return (x @ w - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias


def test_steps_change_the_weights_in_place_and_predictions_follow():
    own = trainer()
    arrays, before = dict(own.weights), own.evaluate(X, LABELS)
    assert_matches(own.predict(X), evaluated(X, **WEIGHTS))
    losses = own.fit(X, LABELS, epochs=10, batch_size=8)
    assert len(losses) == own.steps == 30 and own.evaluate(x=X, target=LABELS) < before
    assert all(
        own.weights[name] is arrays[name] and (arrays[name] != WEIGHTS[name]).all() for name in WEIGHTS
    )
    assert_matches(own.predict(x=X), evaluated(X, **arrays))
    assert_matches(tw.compile(own.trained_model())(X), evaluated(X, **arrays))


def test_dropout_follows_the_seed_and_the_step():
    def losses(seed):
        (own := trainer(seed=seed)).learning_rate = 0
        return [own.step(X, LABELS) for _ in range(2)]

    assert losses(1) == losses(1) and len({*losses(1), *losses(2)}) == 4


def test_dropout_keeps_the_mean():
    bb, x, w = graph.Builder(), graph.Var("x", graph.Tensor((10000,))), graph.Var("w", graph.Tensor((10000,)))
    with bb.function("main", [x, w]):
        bb.emit_func_output(graph.sum(graph.dropout(graph.dropout(x * w, 0.5), 0.5)))
    own = tw.Trainer(bb.get(), None, SGD(1), weights={"w": np.zeros(10000, "float32")})
    own.step(np.ones(10000, "float32"))
    assert set(own.weights["w"]) == {0, -4} and own.weights["w"].mean() == pytest.approx(-1, abs=0.05)


def test_evaluation_mode_and_frozen_weights():
    own = trainer(SGD(0.1), "mse", mode="evaluation", frozen=["[ws]*"])
    error = evaluated(X, **WEIGHTS) - (target := wave(20, 3))
    assert own.step(X, target) == pytest.approx((error**2).mean(), rel=1e-5)
    assert list(own.weights) == ["bias", "mean", "variance"]
    assert_matches(own.weights["bias"], WEIGHTS["bias"] - 0.1 * 2 / 3 * error.mean(0))
    assert (own.weights["mean"] == WEIGHTS["mean"]).all()


def test_a_bad_batch_changes_nothing():
    before = snapshot(own := trainer())
    for batch, problem in [
        ((X, LABELS + 1), "index 3 is out of range"),
        ((X, LABELS[1:]), '"target"'),
        ((X[:0], LABELS[:0]), "needs 1 <= n"),
        ((X,), 'missing "target"'),
        ((X.astype("float64"), LABELS), "must be float32"),
    ]:
        with pytest.raises(tw.Error, match=problem):
            own.step(*batch)
        assert snapshot(own) == before


def test_one_value_leaves_the_running_statistics():
    (own := trainer()).step(X[:1], LABELS[:1])
    assert [name for name in WEIGHTS if (own.weights[name] != WEIGHTS[name]).any()] == ["bias"]


def test_the_step_is_a_module_like_any_other():
    own, twin = trainer(), trainer()
    step = tw.compile(tw.parse(str(own.module)))
    assert step(x=X, target=LABELS, **own.weights, **own.state) == twin.step(X, LABELS)
    assert snapshot(own) == snapshot(twin)


def test_updates_take_no_memory_and_no_copy():
    size, bb = (512, 512), graph.Builder()
    x, *weights = [graph.Var(name, graph.Tensor((4, 512) if name == "x" else size)) for name in "xabc"]
    with bb.function("main", [x, *weights]):
        bb.emit_func_output(x @ weights[0] @ weights[1] @ weights[2])
    own = tw.Trainer(bb.get(), "mse", tw.training.Adam(), weights=dict.fromkeys("abc", wave(*size)))
    arena = str(tw.passes.run(own.module, "optimize,lower-graph")).split('graph.arena = "')[1].split('"')[0]
    assert int(arena) < 1.5 * own.weights["a"].nbytes


def test_the_progress_bar(capsys):
    losses = trainer().fit(X, LABELS, epochs=2, batch_size=8, progress=True)
    shown = capsys.readouterr().err
    assert f"epoch 2/2, loss {losses[-1]:.4f}" in shown and "6/6" in shown


@pytest.mark.models
@pytest.mark.parametrize("seed", range(3))
def test_any_tuned_schedules_give_the_same_step(tmp_path, seed):
    """Those of the kernels that overwrite a weight too, which the tuner only runs on separate arrays."""
    bb, x = graph.Builder(), graph.Var("x", graph.Tensor((24, 40)))
    w, v = (graph.Var(name, graph.Tensor((40, 40))) for name in "wv")
    with bb.function("main", [x, w, v]):
        bb.emit_func_output(graph.dense(graph.tanh(x @ w), v))
    make = partial(
        tw.Trainer, bb.get(), "mse", SGD(0.5), weights=dict.fromkeys("wv", wave(40, 40) / 4), threads=2
    )
    plain, space, database = (
        make(),
        tuning.PostOrderApply(),
        open_database(tmp_path / "tuning.db", create=True),
    )
    for task in tuning.extract_tasks(plain.module, threads=2):
        context = tuning.TuneContext(task, host_target(), list(space.postprocs), None, random := Random(seed))
        sketches = space.generate_design_space(context)
        samples = (context.candidate(tw.Trace(random.choice(sketches).trace.insts)) for _ in range(100))
        trace = next(filter(None, samples)).sch.trace.as_json()
        database.add(Record(task.key, trace, [{}], [1.0], [2.0], verdict=True), task.text)
    tuned, data = make(database=database), (wave(50, 40), wave(50, 40)[::-1])
    assert tuned.fit(*data) == pytest.approx(plain.fit(*data), rel=1e-5) and tuned.steps == 2
    assert_matches(tuned.weights["w"], plain.weights["w"])
    assert any("matmul" in name and "subtract" in name for name in tuned.executable.tuning.hits)


@pytest.mark.models
def test_on_a_gpu_the_arrays_stay_there(tmp_path):
    own, twin = trainer(target="cuda-emulated"), trainer()
    for rate in 0.05, 0.01:
        own.learning_rate = twin.learning_rate = rate
        assert own.fit(X, LABELS, checkpoint=tmp_path / "run") == pytest.approx(twin.fit(X, LABELS), abs=1e-5)
    before = snapshot(own)
    with pytest.raises(tw.Error, match="out of range"):
        own.step(X, LABELS + 1)
    assert snapshot(own) == before and not own.weights["w"].flags.writeable
    own.step(X, LABELS)
    own.load(tmp_path / "run")
    assert_matches(own.predict(X), twin.predict(X))


def in_a_loop():
    bb, x = graph.Builder(), graph.Var("x", graph.Tensor(()))
    with bb.function("main", [x]):
        bb.emit_func_output(graph.while_loop(lambda y: y < 9, lambda y: graph.dropout(y) + 1, x))
    return tw.Trainer(bb.get(), None, SGD(), weights={"x": 1.0})


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: trainer(loss="hinge"), 'no loss "hinge"'),
        (lambda: trainer(loss=None), "scalar"),
        (lambda: trainer(optimizer="adam"), "expected an optimizer"),
        (lambda: trainer(mode="test"), 'the mode is "training" or "evaluation"'),
        (lambda: trainer(output="y"), 'no result "y"'),
        (lambda: trainer(frozen=["*"]), "no weights to train"),
        (lambda: trainer(weights={"v": 1}), 'no input or weight "v"'),
        (lambda: trainer(weights=WEIGHTS | {"w": wave(3)}), r'weight "w" must be float32\(4, 3\)'),
        (lambda: trainer(weights=WEIGHTS | {"x": X}), "fixed shape"),
        (lambda: trainer(weights={"w": WEIGHTS["w"]}), 'updates the input "mean"'),
        (lambda: trainer(frozen=["z*"]), r'no weight matches "z\*"'),
        (lambda: trainer().fit(X, LABELS[1:]), "equally many rows"),
        (lambda: trainer(frozen="w"), "a list of patterns"),
        (lambda: trainer().fit(X), "an array for each of x, target"),
        (lambda: trainer(batch=8).fit(X, LABELS, batch_size=4), "fixed at 8"),
        (lambda: tw.Trainer(str(model()), "mse", SGD()), "expected a Module"),
        (in_a_loop, r"test_trainer.py:\d+.*inside a branch, a loop"),
    ],
)
def test_refusals(make, problem):
    with pytest.raises(tw.Error, match=problem):
        make()
