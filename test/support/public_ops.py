"""Compiles Python functions over the public ops through `graph.Builder`."""

import numpy as np

import tilewright as tw
from support.graphs import assert_matches, type_of
from tilewright import graph


def build(function, *arrays, symbolic=()):
    bb = graph.Builder()
    types = [type_of(array, symbolic) for array in arrays]
    params = [graph.Var(f"x{k}", graph.Tensor(each.shape, each.dtype)) for k, each in enumerate(types)]
    with bb.function("main", params):
        bb.emit_func_output(function(*params))
    return bb.get()


def assert_all_match(actual, expected):
    actual, expected = (r if isinstance(r, tuple | list) else [r] for r in (actual, expected))
    for got, wanted in zip(actual, expected, strict=True):
        assert_matches(got, wanted)


def check(function, oracle, *arrays, symbolic=(), **options):
    exe = tw.compile(build(function, *arrays, symbolic=symbolic), **options)
    with np.errstate(all="ignore"):
        expected = oracle(*arrays)
    assert_all_match(exe(*arrays), expected)
    return exe
