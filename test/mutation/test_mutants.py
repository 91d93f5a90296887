"""A short run of what `run.py` does at length."""

import os
import signal

import pytest

import tilewright as tw
from mutation.formats import FORMATS
from mutation.run import ACCEPTED, REFUSED, mutants, one_in, outcome
from support.capped import MEMORY_BYTES

# Of the samples one in so many is taken, and each gets so many mutants.
SHARES = {"ir": (5, 1), "onnx": (4, 1), "symbol": (2, 1), "trace": (1, 3), "script": (1, 2), "array": (1, 20)}


@pytest.mark.parametrize("format", FORMATS)
def test_a_mutant_gives_a_result_or_an_error(capped, format):
    share, count = SHARES.get(format, (1, 60))
    samples = [name for name in FORMATS[format].samples() if one_in(share, name)]
    outcomes = {each: outcome(capped, each) for each in mutants(format, samples, range(count), 40)}
    assert {each: found for each, found in outcomes.items() if found not in (ACCEPTED, REFUSED)} == {}
    assert {ACCEPTED, REFUSED} <= set(outcomes.values())


@pytest.mark.models
@pytest.mark.parametrize(
    ("function", "job", "message"),
    [
        (signal.raise_signal, signal.SIGSEGV, "Segmentation fault"),
        (os.urandom, MEMORY_BYTES, "MemoryError"),
        (sum, range(2**62), "Profiling timer expired"),
    ],
)
def test_the_worker_reports_a_crash_and_goes_on(capped, function, job, message):
    with pytest.raises(tw.Error, match=message):
        capped.call(function, job, seconds=0.5)
    assert capped.call(abs, -1) == 1
