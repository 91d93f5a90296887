"""Runs a model both here and in TensorFlow."""

import numpy as np
import pytest

import tilewright as tw

tf = pytest.importorskip("tensorflow")
keras = tf.keras


def noise(*shape, seed=0, dtype="float32"):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def assert_matches(model, inputs, expected, tolerance=1e-5):
    """`expected` is what TensorFlow gave: a tensor, a list or a dict."""
    found = model(*inputs)
    found = dict(zip(model.outputs, found if isinstance(found, tuple) else [found], strict=True))
    for name, wanted in zip(found, tf.nest.flatten(expected), strict=True):
        wanted = np.asarray(wanted)
        exact = not np.issubdtype(wanted.dtype, np.floating)
        limit = 0 if exact else 2e-3 if wanted.dtype == "float16" else tolerance
        np.testing.assert_allclose(found[name], wanted, limit, limit, err_msg=name, strict=True)


def check(code, *runs, shapes=None, **options):
    """Compile a Python function once. Each run is a list of inputs; `shapes` default to the first's."""
    shapes = shapes or [np.shape(x) for x in runs[0]]
    specs = [tf.TensorSpec(shape, np.asarray(x).dtype) for shape, x in zip(shapes, runs[0], strict=True)]
    function = tf.function(code, input_signature=specs)
    model = tw.compile(tw.from_tensorflow(function, **options))
    for inputs in runs:
        assert_matches(model, inputs, function(*inputs))
    return model


def randomized(model, seed=0):
    """Keras starts biases and statistics at 0 and 1, which would hide a mix-up."""
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if len(weight.shape) == 1:
            centre = 1 if weight.name in ("gamma", "moving_variance") else 0
            weight.assign(centre + random.uniform(-0.2, 0.2, weight.shape).astype("float32"))
    return model
