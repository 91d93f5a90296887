"""Measures what deployment costs: loading a saved model, running from its mapped weights, and one call.

python benchmarks/deployment.py [MODEL] [--threads N]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import timeit
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import tilewright as tw
import zoo
from side_by_side import compare
from tables import print_heading, print_row, status_of
from tilewright import graph
from tilewright.cli.terminal import exit_status
from tilewright.durations import format_seconds

MOST_CALL_SECONDS, MOST_LOAD_SECONDS = 10e-6, 0.3

PROCESSES = 7
ROUNDS = 6
CALLS = 2000

# `tw.load` imports the runtime when it is first named, so that is part of its time. numpy is the caller's.
LOAD = """
import sys, time
start = time.perf_counter()
import numpy, tilewright as tw
imported = time.perf_counter()
tw.load(sys.argv[1])
first = time.perf_counter()
tw.load(sys.argv[1])
print(imported - start, first - imported, time.perf_counter() - first)
"""


def report(model, threads):
    """Print the table, and return what misses a bar."""
    print_heading("what", "time")
    misses = []
    with tempfile.TemporaryDirectory() as folder:
        for label, seconds, most in (
            *measure_calls(),
            *measure_loading(model, threads, Path(folder, "model.tw")),
        ):
            print_row(label, format_seconds(seconds))
            if most is not None and seconds > most:
                misses.append(f"{label}: {format_seconds(seconds)}, over {format_seconds(most)}")
    print()
    return misses


def measure_calls():
    bb, x = graph.Builder(), graph.Var("x", graph.Tensor(("n",)))
    with bb.function("main", [x]):
        bb.emit_func_output(graph.relu(x))
    exe, array = tw.compile(bb.get()), np.ones(16, np.float32)
    calls = {"by position": lambda: exe(array), "by name": lambda: exe(x=array)}
    if find_spec("torch"):
        import torch

        tensor = torch.from_numpy(array)
        calls["with a PyTorch tensor"] = lambda: exe(tensor)
    for label, call in calls.items():
        seconds = statistics.median(timeit.repeat(call, number=CALLS)) / CALLS
        yield f"a call of one op, {label}", seconds, None if "PyTorch" in label else MOST_CALL_SECONDS


def measure_loading(model, threads, path):
    exe = tw.compile(tw.from_onnx(model.path, dims=model.dims), threads=threads)
    exe.save(path)
    runs = [subprocess.check_output([sys.executable, "-c", LOAD, path]).split() for _ in range(PROCESSES)]
    first = f"a process's first tw.load of {model.name}: {path.stat().st_size / 1e6:.0f} MB, cached"
    labels, times = ("importing numpy and Tilewright", first, "the second"), np.array(runs, float)
    yield from zip(labels, np.median(times, axis=0), (None, MOST_LOAD_SECONDS, None), strict=True)
    loaded, inputs = tw.load(path), next(iter(model.cases.values()))
    timing = compare(lambda: loaded(**inputs), lambda: exe(**inputs), ROUNDS)
    yield (
        f"a call of the loaded model, at {timing.speed:.2f}x the speed of the compiled one",
        timing.ours,
        None,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="resnet50", choices=list(zoo.MODELS))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    return status_of(report(zoo.fetch(arguments.model, zoo.FOLDER), arguments.threads))


if __name__ == "__main__":
    sys.exit(exit_status(main))
