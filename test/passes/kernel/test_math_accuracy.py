"""The compiled exp, tanh, erf and log against float64."""

import functools
import math
import platform

import numpy as np
import pytest

import tilewright as tw

FLOAT = np.finfo(np.float32)
REFERENCES = {"exp": np.exp, "tanh": np.tanh, "erf": np.vectorize(math.erf), "log": np.log}
MOST_ULPS = {"exp": 2, "tanh": 3, "erf": 7, "log": 1.5}

# The baseline x86-64 has no fused multiply-add, so it rounds twice as often.
TARGETS = ["cpu", "cpu:x86-64"] if platform.machine() == "x86_64" else ["cpu"]
every_target = pytest.mark.parametrize("target", TARGETS)
every_function = pytest.mark.parametrize("name", REFERENCES)


@functools.cache
def compiled(name, target, element="f32"):
    tensor = f'tensor<?x{element}, ["n"]>'
    text = f"""
        func.func @main(%x: {tensor}) -> {tensor} {{
          %y = "graph.{name}"(%x) : ({tensor}) -> {tensor}
          return %y : {tensor}
        }}"""
    return tw.compile(tw.parse(text), target, threads=1)


def neighbours(value, count=200):
    return (np.float32(value).view(np.int32) + np.arange(-count, count, dtype=np.int32)).view(np.float32)


@functools.cache
def sweep():
    """Every binade of both signs, the range that models use, and the places where a formula changes."""
    patterns = np.arange(0, 2**32, 20011).astype(np.uint32).view(np.float32)
    edges = [math.log(FLOAT.max), math.log(FLOAT.smallest_normal), FLOAT.smallest_normal, 0.5**0.5, 1, 4, 10]
    ranges = [np.linspace(-limit, limit, 100_001, dtype=np.float32) for limit in (1, 10, 90)]
    return np.concatenate([patterns[~np.isnan(patterns)], *ranges, *map(neighbours, edges)])


@every_target
@every_function
def test_relative_error(name, target):
    x = sweep()
    found = compiled(name, target)(x)
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](x.astype(np.float64))
        nearest = exact.astype(np.float32)
    finite, tiny = np.isfinite(nearest), np.abs(exact) < FLOAT.smallest_normal
    np.testing.assert_array_equal(found[~finite], nearest[~finite])
    assert np.all(np.abs(found[tiny]) <= FLOAT.smallest_normal)
    normal = finite & ~tiny
    ulps = np.abs(found[normal] - exact[normal]) / np.spacing(np.abs(nearest[normal]))
    assert ulps.max() <= MOST_ULPS[name], f"at {x[normal][ulps.argmax()]!r}"


@every_target
def test_absolute_error_of_erf(target):
    x = np.linspace(-5, 5, 400_001, dtype=np.float32)
    assert np.abs(compiled("erf", target)(x) - REFERENCES["erf"](x.astype(np.float64))).max() < 2e-7


@every_target
@pytest.mark.parametrize(("name", "flat_from"), [("erf", 4), ("tanh", 10)])
def test_saturates_at_exactly_one(name, flat_from, target):
    x = sweep()
    found = compiled(name, target)(x)
    assert np.abs(found).max() == 1
    flat = np.abs(x) >= flat_from
    np.testing.assert_array_equal(found[flat], np.sign(x[flat]))


@every_target
def test_exp_underflows_straight_to_zero(target):
    x = sweep()
    assert not compiled("exp", target)(x[x < -87.34]).any()


ODD = [(0.0, 0.0), (-0.0, -0.0), (math.inf, 1), (-math.inf, -1), (FLOAT.max, 1), (FLOAT.min, -1)]
SPECIAL_VALUES = {
    "exp": [(0.0, 1), (-0.0, 1), (math.inf, math.inf), (-math.inf, 0), (88.73, math.inf), (FLOAT.min, 0)],
    "tanh": ODD,
    "erf": ODD,
    "log": [(1, 0), (0.0, -math.inf), (-0.0, -math.inf), (math.inf, math.inf)],
}


@every_target
@every_function
def test_special_values(name, target):
    x, expected = np.array(SPECIAL_VALUES[name], np.float32).T
    found = compiled(name, target)(x)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))


@every_target
@every_function
def test_nan_propagates_whatever_its_payload(name, target):
    nans = np.array([0x7FC00000, 0xFFC00000, 0x7F800001, 0x7FFFFFFF, 0xFFC00100], np.uint32).view(np.float32)
    assert np.isnan(compiled(name, target)(nans)).all()


@every_target
def test_log_of_negatives_and_subnormals(target):
    log = compiled("log", target)
    assert np.isnan(log(np.array([-1, -FLOAT.smallest_subnormal, FLOAT.min, -math.inf], np.float32))).all()
    subnormals = np.arange(1, 2**23, 1009, dtype=np.int32).view(np.float32)
    np.testing.assert_allclose(log(subnormals), np.log(subnormals.astype(np.float64)), rtol=1e-7)


@every_function
def test_float64_keeps_its_precision(name):
    x = np.linspace(0.01, 5, 101)
    np.testing.assert_allclose(compiled(name, "cpu", "f64")(x), REFERENCES[name](x), rtol=1e-14)
