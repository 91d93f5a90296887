"""Compiles and runs a case. This is for a worker process, since it patches the compiler and may crash."""

import functools
import gc
import sys
from dataclasses import dataclass
from unittest import mock

import numpy as np

import tilewright as tw
from fuzz import guards
from tilewright.backend import units
from tilewright.passes import PassContext


@dataclass(frozen=True)
class Build:
    target: str = "cpu"
    opt_level: int = 2

    def __str__(self):
        return f"{self.target} at opt level {self.opt_level}"

    def run(self, case):
        """For each feed, the outputs under each setting."""
        _prepare()
        print("while compiling", file=sys.stderr, flush=True)
        with PassContext(self.opt_level):
            compiled = tw.compile(tw.from_onnx(case.model()), self.target, threads=2)
        if self.target.startswith("cuda"):  # The emulator checks each access itself.
            return [{"emulated": _arrays(compiled(**feed))} for feed in case.feeds]
        return [{each: _guarded(compiled, feed, each) for each in guards.SETTINGS} for feed in case.feeds]


def _guarded(compiled, feed, setting):
    print(f"while running with {setting}", file=sys.stderr, flush=True)  # The report of a crash ends with it.
    return _arrays(guards.call(compiled, feed, setting))


def _arrays(results):
    return [np.array(x) for x in (results if isinstance(results, tuple) else [results])]


@functools.cache
def _prepare():
    guards.install()
    mock.patch.object(units, "run_jobs", _in_this_process).start()
    gc.freeze()


def _in_this_process(function, jobs, on_done):
    for index, job in enumerate(jobs):
        on_done(index, function(job))
