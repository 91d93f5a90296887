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
from tilewright import graph
from tilewright.cli.terminal import exit_status
from tilewright.durations import format_seconds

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


def report(label, seconds, note=""):
    print(f"{label:<44}{format_seconds(seconds):>9}  {note}".rstrip(), flush=True)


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
        report(f"a call of one op, {label}", statistics.median(timeit.repeat(call, number=CALLS)) / CALLS)


def measure_loading(model, threads, path):
    exe = tw.compile(tw.from_onnx(model.path, dims=model.dims), threads=threads)
    exe.save(path)
    print(f"{model.name}: {path.stat().st_size / 1e6:.0f} MB, in the page cache")
    runs = [subprocess.check_output([sys.executable, "-c", LOAD, path]).split() for _ in range(PROCESSES)]
    labels = "import numpy and tilewright", "the first tw.load of a process", "the second"
    for label, seconds in zip(labels, np.median(np.array(runs, float), axis=0), strict=True):
        report(label, seconds)
    loaded, inputs = tw.load(path), next(iter(model.cases.values()))
    timing = compare(lambda: loaded(**inputs), lambda: exe(**inputs), ROUNDS)
    report("a call of the loaded model", timing.ours, f"{timing.speed:.2f}x the speed of the compiled one")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="resnet50", choices=list(zoo.MODELS))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    measure_calls()
    with tempfile.TemporaryDirectory() as folder:
        measure_loading(zoo.fetch(arguments.model, zoo.FOLDER), arguments.threads, Path(folder, "model.tw"))
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
