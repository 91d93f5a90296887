"""The backend API."""

import numpy as np
import pytest
from onnx import helper

import tilewright as tw
from frontends.onnx_models import assert_same, floats, integers, op
from tilewright import onnx_backend

X = np.arange(6, dtype=np.float32)


def test_inputs_by_position_or_name_and_outputs_by_name():
    model = op("Neg", floats("n")).model
    prepared = onnx_backend.prepare(model)
    for inputs in [X], {"x0": X}, X:
        np.testing.assert_array_equal(prepared.run(inputs)["y0"], -X)
    assert_same(onnx_backend.run_model(model, [X]), [-X])
    for inputs in [], [X, X], {"x": X}:
        with pytest.raises(tw.Error, match=r"takes 1 inputs \(x0\)"):
            prepared.run(inputs)


def test_a_rank_given_at_run_time_compiles_once_a_value(monkeypatch):
    compiled, compile_module = [], tw.compile

    def counting(module, **options):
        compiled.append(module)
        return compile_module(module, **options)

    monkeypatch.setattr("tilewright.compiler.compile", counting)
    prepared = onnx_backend.prepare(op("Reshape", floats("n"), integers("k")).model)
    for shape in [2, 3], [3, 1, -1], [2, 3]:
        assert_same(prepared.run([X, np.array(shape)]), [X.reshape(shape)])
    assert len(compiled) == 2
    with pytest.raises(tw.Error):
        prepared.run([X, np.array([4, 4])])


def test_run_node():
    assert_same(onnx_backend.run_node(helper.make_node("Mul", ["a", "a"], ["y"]), [X, X]), [X * X])
    old = helper.make_node("Unsqueeze", ["a"], ["y"], axes=[0])
    assert_same(onnx_backend.run_node(old, [X], opset_version=11), [X[None]])


def test_what_is_supported():
    model = op("Neg", floats(2)).model
    assert onnx_backend.supports_device("CPU")
    assert onnx_backend.is_compatible(model)
    assert not onnx_backend.is_compatible(model, "CUDA")
    assert not onnx_backend.is_compatible(op("Bernoulli", floats(2, 2)).model)
    with pytest.raises(tw.Error, match='"CUDA" is not supported'):
        onnx_backend.prepare(model, "CUDA")
