"""Compiles Python functions over the public ops through `graph.Builder`."""

import numpy as np

import tilewright as tw
from support.graphs import assert_all_match, type_of
from support.programs import module_of
from tilewright import graph


def build(function, *arrays, symbolic=()):
    types = [type_of(array, symbolic) for array in arrays]
    params = {f"x{k}": graph.Tensor(each.shape, each.dtype) for k, each in enumerate(types)}
    return module_of(lambda _, *values: function(*values), **params)


def check(function, oracle, *arrays, symbolic=(), **options):
    exe = tw.compile(build(function, *arrays, symbolic=symbolic), **options)
    with np.errstate(all="ignore"):
        expected = oracle(*arrays)
    assert_all_match(exe(*arrays), expected)
    return exe
