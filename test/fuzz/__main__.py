"""Checks the compiler on random graphs: `PYTHONPATH=test python -m fuzz --first 0 --count 100`."""

import argparse
import contextlib
import json
import sys
import time
from pathlib import Path

import tilewright as tw
from fuzz.checker import Checker, builds_for
from fuzz.shrinking import shrink


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed; each gives one graph")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--log", type=Path, help="a file with a line a seed; seeds already in it are skipped")
    options = parser.parse_args(arguments)
    seeds, done = range(options.first, options.first + options.count), _read(options.log)
    with contextlib.closing(Checker()) as checker:
        for seed in seeds:
            if seed not in done:
                done[seed] = _check(checker, seed)
                if options.log:
                    with options.log.open("a") as log:
                        print(json.dumps(done[seed]), file=log)
    failed = [seed for seed in seeds if done[seed]["failure"]]
    print(f"{len(seeds)} graphs, {len(failed)} failed", *failed)
    return int(bool(failed))


def _check(checker, seed):
    start, failure = time.monotonic(), None
    try:
        case = checker.generate(seed)
        if failure := checker.failure(case, builds_for(seed)):
            small, its_failure = shrink(checker, case, failure)
            print(f"seed {seed}: {its_failure}\n{small}\n", flush=True)
    except tw.Error as error:  # A build's errors are failures, so this is from the generator or the oracle.
        print(f"seed {seed}: {failure or 'not checked'}\nthe fuzzer itself failed: {error}\n", flush=True)
        failure = failure or f"the fuzzer itself failed: {error}"
    seconds = round(time.monotonic() - start, 2)
    return {"seed": seed, "seconds": seconds, "failure": failure and str(failure)}


def _read(log):
    lines = log.read_text().splitlines() if log and log.exists() else []
    return {entry["seed"]: entry for entry in map(json.loads, lines)}


if __name__ == "__main__":
    sys.exit(main())
