"""Compares a case's builds with the oracle and with each other, and outlives their crashes."""

import math
import re
from dataclasses import dataclass

import numpy as np

import tilewright as tw
from fuzz.builds import Build
from fuzz.generator import generate
from fuzz.oracle import differences, expectations
from tilewright.backend.isolation import Isolated
from tilewright.targets import host_target

_SECONDS = 300
_GPU_EVERY = _NARROW_EVERY = 10


@dataclass(frozen=True)
class Failure:
    """`kind` is what shrinking has to preserve."""

    builds: tuple
    kind: str
    details: str

    def __str__(self):
        return f"{self.kind}: {' against '.join(map(str, self.builds))}: {self.details}"


def builds_for(seed):
    """Narrower vectors have other tiles, and other instructions for their tails."""
    is_narrow = seed % _NARROW_EVERY == 5 and host_target().vector_bytes > 32
    target = "cpu:x86-64-v3" if is_narrow else "cpu"
    return [Build(target), Build(target, 0), *[Build("cuda-emulated")] * (seed % _GPU_EVERY == 0)]


class Checker:
    """Its one worker process does all the work, and is started again after a crash."""

    def __init__(self):
        self._worker = Isolated()

    def call(self, function, argument):
        return self._worker.call(function, argument, _SECONDS, math.inf)

    def close(self):
        self._worker.close()

    def generate(self, seed):
        return self.call(generate, seed)

    def failure(self, case, builds):
        """The first, or None."""
        expected, first = self.call(_expected, case), None
        for build in builds:
            try:
                results = self.call(build.run, case)
            except tw.Error as error:
                return Failure((build,), _kind_of(str(error)), str(error))
            for number, (runs, wanted) in enumerate(zip(results, expected, strict=True)):
                (setting, outputs), *others = runs.items()
                if problem := _mismatch(case, outputs, wanted):
                    return Failure((build,), "wrong result", f"feed {number}, {setting}: {problem}")
                for setting, again in others:
                    if problem := _mismatch(case, again, [(x, 0) for x in outputs]):
                        return Failure((build,), "unsteady result", f"feed {number}, {setting}: {problem}")
                if first is not None:
                    theirs = zip(next(iter(first[number].values())), wanted, strict=True)
                    if problem := _mismatch(case, outputs, [(x, tolerance) for x, (_, tolerance) in theirs]):
                        return Failure((builds[0], build), "builds differ", f"feed {number}: {problem}")
            first = first or results
        return None


def _expected(case):
    return [expectations(case, feed) for feed in case.feeds]


def _kind_of(message):
    if found := re.search(r"process (died \(.*?\)|failed)", message):
        return f"crash: {found[1]}"
    return "hang" if message.startswith("it took over") else "error"


def _mismatch(case, outputs, expected):
    for name, found, (wanted, tolerance) in zip(case.outputs, outputs, expected, strict=True):
        if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
            return f"{name} is {found.dtype}{found.shape}, not {wanted.dtype}{wanted.shape}"
        apart = differences(found, wanted)
        if (wrong := apart > tolerance).any():
            worst = np.unravel_index(apart.argmax(), apart.shape)
            return (
                f"{name}{list(map(int, worst))} is {found[worst]}, not {wanted[worst]}; "
                f"{wrong.sum()} of {wrong.size} are off by over {tolerance:.2g}"
            )
    return None
