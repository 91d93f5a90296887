"""Builds graph functions from Python callables, and checks them against an oracle."""

import ml_dtypes
import numpy as np
from mlir import ir

import tilewright as tw
from tilewright.dialects.context import mlir_context
from tilewright.dialects.functions import begin_function, end_function
from tilewright.dialects.graph import constants
from tilewright.dialects.walk import body
from tilewright.symbolic import symbol
from tilewright.tensor_type import HALVES, TensorType


def build(function, *operands):
    """An operand is a TensorType, which becomes an input, or an array, which becomes a constant."""
    module = tw.Module()
    with mlir_context():
        with ir.InsertionPoint(module.mlir.body):
            main = begin_function("main", [x for x in operands if isinstance(x, TensorType)])
        arguments = iter(body(main).arguments)
        with ir.InsertionPoint(body(main)):
            values = [
                next(arguments) if isinstance(x, TensorType) else constants.constant(x, module.weights)
                for x in operands
            ]
            results = function(*values)
        end_function(main, results if isinstance(results, tuple | list) else [results])
    return module


def random(*shape, dtype="float32", seed=0):
    generator = np.random.default_rng([seed, *shape])
    if dtype == "bool":
        return generator.integers(0, 2, shape).astype(bool)
    if np.dtype(dtype).kind in "iu":
        return generator.integers(-9 if np.dtype(dtype).kind == "i" else 0, 10, shape).astype(dtype)
    return np.asarray(generator.standard_normal(shape), dtype)


def type_of(array, symbolic=()):
    """Each size that is in `symbolic` becomes a symbol, the same one wherever it occurs."""
    shape = tuple(symbol(f"n{size}") if size in symbolic else size for size in array.shape)
    return TensorType(shape, array.dtype.name)


def assert_matches(actual, expected):
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.name in HALVES:
        step = float(ml_dtypes.finfo(expected.dtype).eps)
        np.testing.assert_allclose(actual.astype("float32"), expected.astype("float32"), rtol=step, atol=1e-4)
    elif expected.dtype.kind == "f":
        tolerance = 1e-4 if expected.dtype == np.float32 else 1e-11
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_all_match(actual, expected):
    actual, expected = (r if isinstance(r, tuple | list) else [r] for r in (actual, expected))
    for got, wanted in zip(actual, expected, strict=True):
        assert_matches(got, wanted)


def check(function, oracle, *arrays, symbolic=(), **options):
    exe = tw.compile(build(function, *(type_of(array, symbolic) for array in arrays)), **options)
    with np.errstate(all="ignore"):
        expected = oracle(*arrays)
    assert_all_match(exe(*arrays), expected)
    return exe
