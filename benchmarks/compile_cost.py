"""The time and memory that `from_onnx` and `compile` take, in a fresh process with a cache of its own.

The time runs from before Python starts until the executable is ready. The memory is the largest sum of the
resident sizes of the process and its workers, sampled from outside. On Linux, which tells them apart, the
pages of the libraries that they share count once.
"""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import tilewright as tw

SAMPLE_SECONDS = 0.01
# Listing the workers costs far more than sampling them, and would slow the compile.
SAMPLES_A_LISTING = 20

PROGRAM = """
import json, sys, time
import tilewright as tw
module = tw.from_onnx(sys.argv[1], dims=json.loads(sys.argv[2]))
executable = tw.compile(module)
print(json.dumps([time.time(), sum(data.nbytes for data in module.weights.values())]))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    weight_bytes: int


def cold_and_warm(path, dims):
    with tempfile.TemporaryDirectory(prefix="tilewright-cache-") as cache:
        return measure(path, dims, cache), measure(path, dims, cache)


def measure(path, dims, cache):
    command = [sys.executable, "-c", PROGRAM, path, json.dumps(dims)]
    start, cpu_start = time.time(), children_cpu_seconds()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"TILEWRIGHT_CACHE": cache}
    ) as child:
        peak = watch_memory(child)
        if child.returncode:
            raise tw.Error(f"{path}: compiling it in a fresh process failed with status {child.returncode}")
        end, weight_bytes = json.load(child.stdout)
    return Cost(end - start, children_cpu_seconds() - cpu_start, peak, weight_bytes)


def children_cpu_seconds():
    """Of the processes that have ended, and of their workers."""
    times = os.times()
    return times.children_user + times.children_system


def watch_memory(child):
    """Wait for the child to end, and return its tree's peak."""
    import psutil

    root, peak = psutil.Process(child.pid), 0
    tree = [root]
    for sample in itertools.count():
        if child.poll() is not None:
            break
        total = 0
        if sample % SAMPLES_A_LISTING == 0:
            with contextlib.suppress(psutil.NoSuchProcess):
                tree = [root, *root.children(recursive=True)]
        for process in tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                memory = process.memory_info()
                total += memory.rss - (0 if process is root else getattr(memory, "shared", 0))
        peak = max(peak, total)
        time.sleep(SAMPLE_SECONDS)
    return peak
