"""Gives Tilewright changed files. Each must give a result or a `tw.Error`.

    PYTHONPATH=test python -m mutation.run onnx ir --count 5000 --keep /tmp/faults

A mutant is decided by its sample and its number, so `--sample NAME --first N --count 1` repeats one.
"""

import argparse
import random
import re
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import tilewright as tw
from mutation.formats import FORMATS
from support.capped import Capped
from tilewright.backend.workers import JobFailed

ACCEPTED, REFUSED = "accepted", "refused"


class Mutant(NamedTuple):
    """With `thorough` it is also compiled and run, if it gets that far."""

    format: str
    sample: str
    number: int
    thorough: bool

    def contents(self):
        kind, rng = FORMATS[self.format], random.Random(f"{self.sample} {self.number}")
        with warnings.catch_warnings(action="ignore"):
            return kind.mutate(rng, kind.samples()[self.sample])


def mutants(format, samples, numbers, compile_every):
    return [
        Mutant(format, sample, number, one_in(compile_every, f"{number} {sample}"))
        for number in numbers
        for sample in samples
    ]


def one_in(count, name):
    """By the name alone, so that a new sample changes nothing for the others."""
    return random.Random(name).random() * count < 1


def outcome(worker, mutant):
    """ACCEPTED, REFUSED, or what went wrong."""
    try:
        return worker.call(_try, mutant)
    except tw.Error as death:
        return str(death)


def _try(mutant):
    kind = FORMATS[mutant.format]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (path := Path(folder, "mutant")).write_bytes(mutant.contents())
        try:
            kind.use(path, kind.samples()[mutant.sample], mutant.thorough)
        except tw.Error as error:
            # A compile worker contains a crash, but it is one all the same.
            return str(error) if isinstance(error, JobFailed) or "compiler process" in str(error) else REFUSED
        except Exception:
            return traceback.format_exc(-4)
    return ACCEPTED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="+", choices=FORMATS)
    parser.add_argument("--count", type=int, default=1000, help="the fewest mutants of each format")
    parser.add_argument("--first", type=int, default=0, help="the number of each sample's first")
    parser.add_argument("--sample", action="append", help="change only this sample")
    parser.add_argument("--compile-every", type=int, default=11, help="compile and run one in so many")
    parser.add_argument("--keep", type=Path, help="a folder for the mutants that show a fault")
    options, faults = parser.parse_args(), 0
    with closing(Capped()) as worker:
        for format in options.formats:
            counts = Counter({ACCEPTED: 0, REFUSED: 0, "faults": 0})
            samples = options.sample or sorted(FORMATS[format].samples())
            numbers = range(options.first, options.first + -(-options.count // len(samples)))
            for mutant in mutants(format, samples, numbers, options.compile_every):
                result = outcome(worker, mutant)
                counts[result if result in (ACCEPTED, REFUSED) else "faults"] += 1
                if result not in (ACCEPTED, REFUSED):
                    print(f"FAULT {mutant}\n{result}", flush=True)
                    if options.keep:
                        options.keep.mkdir(parents=True, exist_ok=True)
                        name = re.sub(r"\W", "-", f"{format}-{mutant.sample}-{mutant.number}")
                        (options.keep / name).write_bytes(mutant.contents())
            print(f"{format}: {', '.join(f'{n:,} {name}' for name, n in counts.items())}", flush=True)
            faults += counts["faults"]
    return int(faults > 0)


if __name__ == "__main__":
    from mutation import run  # By a name that the worker can import.

    raise SystemExit(run.main())
