"""The backend API, and ONNX's own node cases: each is right or refused."""

import functools
import os
import warnings

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

import tilewright as tw
from frontends.onnx_models import assert_same, floats, integers, op
from tilewright import onnx_backend

X = np.arange(6, dtype=np.float32)
# Compiling them all takes minutes, so the default is a sample. Set this variable to 1 for every case.
STRIDE = int(os.environ.get("TILEWRIGHT_TEST_NODE_STRIDE", 30))
SHARES = 4
LEFT_OUT = {
    # Training mode arrives as an input here, so only a run can refuse it.
    "test_training_dropout",
    "test_training_dropout_default",
    "test_training_dropout_default_mask",
    "test_training_dropout_mask",
    # This counts ceil_mode's overhang as padding. ONNX Runtime doesn't, and neither do we.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
}
# Some cases allow no absolute error at all, which even their own op's definition can't meet.
LEAST_ATOL = 1e-6


@functools.cache
def accepted_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    cases = sorted((case for case in cases if case.name not in LEFT_OUT), key=lambda case: case.name)
    return [case for case in cases if onnx_backend.is_compatible(case.model)]


def as_arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


def test_few_node_cases_are_refused():
    assert len(accepted_cases()) >= 1150


@pytest.mark.parametrize("share", range(SHARES))
def test_node_cases(share, subtests):
    for case in accepted_cases()[::STRIDE][share::SHARES]:
        with subtests.test(case.name):
            prepared = onnx_backend.prepare(case.model, threads=1)
            for inputs, outputs in case.data_sets:
                results = prepared.run(as_arrays(inputs))
                assert_same(results, as_arrays(outputs), case.rtol, max(case.atol, LEAST_ATOL))


def test_inputs_by_position_or_name_and_outputs_by_name():
    model = op("Neg", floats("n")).model
    prepared = onnx_backend.prepare(model)
    for inputs in [X], {"x0": X}, X:
        np.testing.assert_array_equal(prepared.run(inputs)["y0"], -X)
    assert_same(onnx_backend.run_model(model, [X]), [-X])
    for inputs in [], [X, X], {"x": X}:
        with pytest.raises(tw.Error, match=r"takes 1 inputs \(x0\)"):
            prepared.run(inputs)


def test_a_shape_given_at_run_time_compiles_once_a_value(monkeypatch):
    compiled, compile_module = [], tw.compile

    def counting(module, **options):
        compiled.append(module)
        return compile_module(module, **options)

    monkeypatch.setattr("tilewright.compiler.compile", counting)
    prepared = onnx_backend.prepare(op("Reshape", floats("n"), integers(2)).model)
    for shape in [2, 3], [3, -1], [2, 3]:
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
    assert not onnx_backend.is_compatible(op("Det", floats(2, 2)).model)
    with pytest.raises(tw.Error, match='"CUDA" is not supported'):
        onnx_backend.prepare(model, "CUDA")
