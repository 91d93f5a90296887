"""ONNX's node cases, and its own rule for whether a backend passes one."""

import functools
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def as_values(values):
    def as_value(x):
        if isinstance(x, onnx.TensorProto):
            return numpy_helper.to_array(x)
        return x if x is None else as_values(x) if isinstance(x, list) else np.asarray(x)

    return list(map(as_value, values))


def compare(results, expected, rtol, atol):
    """ONNX's own comparison lets a sequence be too short."""
    assert len(results) == len(expected)
    for result, wanted in zip(results, expected, strict=True):
        if isinstance(wanted, list):
            compare(result, wanted, rtol, atol)
        elif wanted is None:
            assert result is None
        else:
            Runner.assert_similar_outputs([wanted], [result], rtol, atol)
