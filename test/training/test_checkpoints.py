"""Checkpoints resume to the same numbers, and a bad one changes nothing."""

import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import tilewright as tw
from support.training import LABELS, WEIGHTS, X, snapshot, trainer
from tilewright.training import SGD, checkpoints

# Saved after fit(X, LABELS, batch_size=8) with seed=7.
VERSION_1 = Path(__file__).parent / "fixtures" / "version1.safetensors"


def test_a_run_resumes_to_the_same_numbers(tmp_path):
    first, second, path = trainer(seed=7), trainer(), tmp_path / "run.safetensors"
    first.learning_rate = 0.02
    first.fit(X, LABELS, epochs=2, batch_size=8, checkpoint=path)
    assert safetensors.numpy.load_file(path)["w"].tolist() == first.weights["w"].tolist()
    second.load(path)
    assert (second.steps, second.learning_rate) == (6, 0.02)
    assert first.fit(X, LABELS, epochs=2, batch_size=8) == second.fit(X, LABELS, epochs=2, batch_size=8)
    assert snapshot(first) == snapshot(second)


def test_version_1_resumes():
    resumed, fresh = trainer(), trainer(seed=7)
    resumed.load(VERSION_1)
    for each, epochs in (resumed, 1), (fresh, 2):
        each.fit(X, LABELS, epochs=epochs, batch_size=8)
    for name in WEIGHTS:
        np.testing.assert_allclose(resumed.weights[name], fresh.weights[name], atol=1e-4)


def test_half_precision_is_kept(tmp_path):
    arrays = {dtype: np.arange(3).astype(dtype) for dtype in ("bfloat16", "float16")}
    checkpoints.save(tmp_path / "halves", arrays, "SGD")
    found = checkpoints.load(tmp_path / "halves", arrays, "SGD")
    assert [each.tolist() for each in found.values()] == [[0, 1, 2]] * 2


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "run.safetensors").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(tw.Error, match="can't write it: No space"):
        trainer().save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_refusals(tmp_path):
    good, path, own = VERSION_1.read_bytes(), tmp_path / "bad", trainer()
    before, narrow = snapshot(own), WEIGHTS["w"].astype(ml_dtypes.float8_e4m3fn)
    with safetensors.safe_open(VERSION_1, "numpy") as file:
        arrays, metadata = safetensors.numpy.load(good), file.metadata()
    for contents, problem in [
        (b"", "not a safetensors file"),
        (good[:-9], "cut short"),
        (good[:-1] + bytes([good[-1] ^ 1]), "damaged"),
        (good.replace(b'checkpoint":"1"', b'checkpoint":"2"'), "version 2; upgrade"),
        (good.replace(b"[4,3]", b"[3,4]"), r"as float32\(3, 4\), and this model needs float32\(4, 3\)"),
        (good.replace(b'"bias"', b'"tilt"'), 'lacks "bias"'),
        (safetensors.numpy.save(arrays | {"w": narrow}, metadata), r'has "w" as (F8_E4M3|float8_e4m3fn)'),
        (safetensors.numpy.save(WEIGHTS), "pass them as weights="),
    ]:
        path.write_bytes(contents)
        with pytest.raises(tw.Error, match=f"bad: .*{problem}"):
            own.load(path)
    with pytest.raises(tw.Error, match="No such file"):
        own.load(tmp_path / "missing")
    assert snapshot(own) == before
    with pytest.raises(tw.Error, match="trained with Adam, and this trainer has SGD"):
        trainer(SGD()).load(VERSION_1)
