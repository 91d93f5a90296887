"""Constant folding runs brief kernels with no schedule, and must still give what a run gives."""

import numpy as np
import pytest

import tilewright as tw
from support.graphs import assert_matches, build, random, type_of
from tilewright.backend import build as building
from tilewright.backend.kernels import plain_job
from tilewright.dialects.graph.elementwise import exp, tanh
from tilewright.dialects.graph.movement import transpose
from tilewright.dialects.graph.reduction import reduce_sum


def function(x):
    return tanh(exp(transpose(x, axes=(1, 0)))), reduce_sum(x, axes=[1])


@pytest.mark.parametrize(("limit", "plain_kernels"), [(10_000, 1), (1_000, 0)])
def test_a_folded_value_has_the_bits_of_a_computed_one(limit, plain_kernels, monkeypatch):
    x, plain = random(19, 131), []
    monkeypatch.setattr("tilewright.backend.evaluate._BRIEF_POINTS", limit)
    monkeypatch.setattr(building, "plain_job", lambda *job: plain.append(job) or plain_job(*job))
    folded, computed = tw.compile(build(function, x))(), tw.compile(build(function, type_of(x)))(x)
    assert len(plain) == plain_kernels
    for ours, run, expected in zip(
        folded, computed, (np.tanh(np.exp(x.T)), x.sum(1, keepdims=True)), strict=True
    ):
        np.testing.assert_array_equal(ours, run)
        assert_matches(ours, expected)
