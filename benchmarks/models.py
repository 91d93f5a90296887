"""Real models beside ONNX Runtime, OpenVINO and PyTorch, in float32 and untuned: speed, accuracy and costs.

    pip install -e '.[bench]'
    pip install --no-deps openvino    # Its one other dependency is its telemetry.
    python benchmarks/models.py
    python benchmarks/models.py --models minilm --threads 1 --no-torch --no-compile-cost --no-memory
    python benchmarks/models.py --onnx model.onnx --dim batch=1 --dim seq=128

With all the models, it also runs deployment.py and the speed part of decoding.py.
Markdown tables go to stdout, and the exit status is 1 if a figure misses one of the bars below.
side_by_side.py, compile_cost.py and run_memory.py say how the figures are taken. Run it on a quiet machine.
"""

import argparse
import functools
import platform
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

import compile_cost
import deployment
import peers
import run_memory
import side_by_side
import tilewright as tw
import zoo
from tables import print_heading, print_row, status_of
from tilewright.cli.terminal import Parser, exit_status
from tilewright.runtime.cpus import available_cpus
from tilewright.targets import parse_target

# A speed is the faster runtime's time over Tilewright's, so higher is better.
LEAST_MEAN_SPEED = 1.10
LEAST_SPEED_IN_MEAN = 0.95
LEAST_OTHER_SPEED = 1.0
MOST_DIFFERENCE = 1e-3
MOST_COLD_SECONDS = 20
MOST_COLD_SECONDS_OF = {"resnet-50": 10}
MOST_WARM_SECONDS = 5


def most_memory(weight_bytes):
    return 3 * weight_bytes + 10**9


@dataclass(frozen=True)
class Row:
    model: str
    case: str
    threads: int
    timings: dict[str, side_by_side.Timing]
    difference: float

    @property
    def speed(self):
        return min(self.timings[name].speed for name in peers.RUNTIMES)


def main():
    arguments = read_arguments()
    peers.require(arguments.torch)
    zoo.require(*(["psutil"] if arguments.compile_cost else []))
    names = arguments.models or ([] if arguments.onnx else list(zoo.MODELS))
    models = [zoo.fetch(name, arguments.folder) for name in names]
    models += [zoo.from_file(path, dict(arguments.dim)) for path in arguments.onnx]

    print(f"{describe_machine(arguments.torch)}\n", flush=True)
    contenders = peers.RUNTIMES | (peers.PYTORCH if arguments.torch else {})
    misses = report_speed(models, contenders, arguments.threads, arguments.rounds)
    if arguments.memory:
        misses += report_memory(models, max(arguments.threads))
    if arguments.compile_cost:
        misses += report_compile_cost(models)
    if not (arguments.models or arguments.onnx):
        misses += deployment.report(zoo.fetch("resnet50", arguments.folder), threads=1)
        misses += report_decoding(arguments.threads) if arguments.torch else []
    return status_of(misses)


def report_decoding(thread_counts):
    import decoding  # It needs PyTorch.

    return decoding.report_speed(
        decoding.generate.fetch(decoding.generate.MODEL), thread_counts=thread_counts
    )


def read_arguments():
    def positive(text):
        if int(text) < 1:
            raise ValueError
        return int(text)

    def dimension(text):
        name, size = text.rsplit("=", 1)
        return name, int(size)

    parser = Parser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--models", nargs="+", choices=zoo.MODELS, help="default: all, or none if there is an --onnx")
    add("--onnx", type=Path, action="append", default=[], metavar="FILE", help="add a model of your own")
    add("--dim", type=dimension, action="append", default=[], metavar="NAME=N", help="fix a size of --onnx")
    add("--threads", type=positive, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=positive, default=11, metavar="N", help="default: %(default)s")
    add("--no-torch", dest="torch", action="store_false", help="skip PyTorch eager and torch.compile")
    add("--no-memory", dest="memory", action="store_false", help="skip the peak memory when running")
    add("--no-compile-cost", dest="compile_cost", action="store_false", help="skip compile time and memory")
    add("--folder", type=Path, default=zoo.FOLDER, help="where exported models are kept: %(default)s")
    arguments = parser.parse_args()
    if arguments.dim and not arguments.onnx:
        parser.error("--dim needs an --onnx")
    return arguments


def report_speed(models, contenders, thread_counts, rounds):
    """Print the table, and return what misses a bar."""
    print_heading("model", "input", "threads", "Tilewright", *contenders, "speed", "largest difference")
    speeds, misses = {}, []
    for model in models:
        least = LEAST_SPEED_IN_MEAN if model.in_mean else LEAST_OTHER_SPEED
        for row in measure_rows(model, contenders, dict.fromkeys(thread_counts), rounds):
            ours = milliseconds(row.timings[peers.REFERENCE].ours)
            theirs = (milliseconds(row.timings[n].theirs) if n in row.timings else "" for n in contenders)
            figures = f"{row.speed:.2f}x", f"{row.difference:.1e}"
            print_row(row.model, row.case, row.threads, ours, *theirs, *figures)
            if model.in_mean:
                speeds.setdefault(row.threads, []).append(row.speed)
            where = f"{row.model} at {row.case}, threads={row.threads}"
            if row.speed < least:
                misses.append(f"{where}: the speed is {row.speed:.3f}x, under {least}x")
            if not row.difference <= MOST_DIFFERENCE:  # So that NaN is a miss.
                misses.append(f"{where}: the outputs differ by {row.difference:.1e}, over {MOST_DIFFERENCE}")
    if len(speeds) > 1:
        speeds["all"] = [speed for group in speeds.values() for speed in group]
    for threads, group in speeds.items():
        mean = statistics.geometric_mean(group)
        print_row("geometric mean", "", threads, "", *[""] * len(contenders), f"{mean:.2f}x", "")
        if mean < LEAST_MEAN_SPEED:
            misses.append(f"threads={threads}: the mean speed is {mean:.3f}x, under {LEAST_MEAN_SPEED}x")
    print(f"\nSpeed is the time of the faster of {' and '.join(peers.RUNTIMES)} over Tilewright's:")
    print(f"the median ratio over {rounds} round(s). The difference is from {peers.REFERENCE}'s outputs.")
    if speeds:
        print(f"The mean is of {', '.join(model.name for model in models if model.in_mean)}.")
    print()
    return misses


def measure_rows(model, contenders, thread_counts, rounds):
    module = tw.from_onnx(model.path, dims=model.dims)
    for threads in thread_counts:
        executable = tw.compile(module, threads=threads)
        runners = load_all(contenders, model, threads)
        for case, inputs in model.cases.items():
            ours = functools.partial(executable, **inputs)
            others = {name: functools.partial(run, inputs) for name, run in runners.items()}
            difference = largest_difference(ours(), others[peers.REFERENCE]())
            yield Row(model.name, case, threads, side_by_side.compare_all(ours, others, rounds), difference)


def load_all(contenders, model, threads):
    runners = {}
    for name, load in contenders.items():
        try:
            runners[name] = load(model, threads)
        except RuntimeError as error:
            raise tw.Error(
                f"{model.name}: {name} can't load it, so there is no comparison: {error}"
            ) from None
    return {name: run for name, run in runners.items() if run is not None}


def largest_difference(ours, theirs):
    pairs = list(zip(ours if isinstance(ours, tuple) else [ours], theirs, strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        return np.inf
    return np.max([np.abs(a[a != b].astype(np.float64) - b[a != b]).max(initial=0) for a, b in pairs])


def report_memory(models, threads):
    """Print the table, and return what misses a bar."""
    print_heading("model", "Tilewright's peak memory", f"{peers.REFERENCE}'s")
    misses = []
    for model in models:
        ours, theirs = run_memory.ours_and_theirs(model, threads)
        print_row(model.name, megabytes(ours), megabytes(theirs))
        if ours > theirs:
            misses.append(f"{model.name}: running takes {megabytes(ours)}, over {megabytes(theirs)}")
    print(f"\nEach is a fresh process that loads the model and runs all its inputs on {threads} thread(s).\n")
    return misses


def report_compile_cost(models):
    """Print the table, and return what misses a bar."""
    print_heading("model", "weights", "cold compile", "warm compile", "peak memory", "memory limit")
    misses = []
    for model in models:
        cold, warm = compile_cost.cold_and_warm(model.path, model.dims)
        peak, limit = max(cold.peak_bytes, warm.peak_bytes), most_memory(cold.weight_bytes)
        times = (f"{cost.seconds:.1f} s" for cost in (cold, warm))
        print_row(model.name, megabytes(cold.weight_bytes), *times, megabytes(peak), megabytes(limit))
        most_cold = MOST_COLD_SECONDS_OF.get(model.name, MOST_COLD_SECONDS)
        for kind, cost, most in ("cold", cold, most_cold), ("warm", warm, MOST_WARM_SECONDS):
            if cost.seconds > most:
                misses.append(f"{model.name}: a {kind} compile takes {cost.seconds:.1f} s, over {most} s")
        if peak > limit:
            misses.append(f"{model.name}: compiling takes {megabytes(peak)}, over {megabytes(limit)}")
    print("\nEach compile is a fresh process, imports included. The memory includes its workers'.\n")
    return misses


def describe_machine(with_torch):
    target = parse_target("cpu")
    packages = "tilewright", "onnxruntime", "openvino", *(["torch"] if with_torch else [])
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return (
        f"{processor_name()} ({target.cpu}, {8 * target.vector_bytes}-bit vectors), {available_cpus()} CPUs, "
        f"{platform.system()}; Python {platform.python_version()}, {versions}."
    )


def processor_name():
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return found[1] if found else platform.machine()


def milliseconds(seconds):
    return f"{seconds * 1e3:.2f} ms"


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


if __name__ == "__main__":
    sys.exit(exit_status(main))
