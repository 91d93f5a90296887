"""Real models beside ONNX Runtime, in float32 and untuned: speed, accuracy and the cost of compiling.

    pip install -e '.[bench]'
    python benchmarks/models.py
    python benchmarks/models.py --models minilm --threads 1 --no-compile-cost
    python benchmarks/models.py --onnx model.onnx --dim batch=1 --dim seq=128

Markdown tables go to stdout, and the exit status is 1 if a figure misses one of the bars below.
side_by_side.py and compile_cost.py say how the figures are taken. Run it on a quiet machine.
"""

import argparse
import os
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
import side_by_side
import tilewright as tw
import zoo
from tilewright.cli.terminal import Parser, exit_status
from tilewright.runtime.cpus import available_cpus
from tilewright.targets import parse_target

# A speed is ONNX Runtime's time over Tilewright's, so higher is better.
LEAST_MEAN_SPEED = 0.75
LEAST_ROW_SPEED = 0.6
MOST_DIFFERENCE = 1e-3
MOST_COLD_SECONDS = 20
MOST_WARM_SECONDS = 5


def most_memory(weight_bytes):
    return 3 * weight_bytes + 10**9


@dataclass(frozen=True)
class Row:
    model: str
    case: str
    threads: int
    timing: side_by_side.Timing
    difference: float


def main():
    arguments = read_arguments()
    zoo.require("onnxruntime", *(["psutil"] if arguments.compile_cost else []))
    names = arguments.models or ([] if arguments.onnx else list(zoo.MODELS))
    models = [zoo.fetch(name, arguments.folder) for name in names]
    models += [zoo.from_file(path, dict(arguments.dim)) for path in arguments.onnx]

    print(f"{describe_machine()}\n", flush=True)
    misses = report_speed(models, arguments.threads, arguments.rounds)
    if arguments.compile_cost:
        misses += report_compile_cost(models)
    for miss in misses:
        print(f"missed: {miss}", file=sys.stderr)
    return 1 if misses else 0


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
    add("--no-compile-cost", dest="compile_cost", action="store_false", help="skip compile time and memory")
    add("--folder", type=Path, default=zoo.FOLDER, help="where exported models are kept: %(default)s")
    arguments = parser.parse_args()
    if arguments.dim and not arguments.onnx:
        parser.error("--dim needs an --onnx")
    return arguments


def report_speed(models, thread_counts, rounds):
    """Print the table, and return what misses a bar."""
    print_heading("model", "input", "threads", "Tilewright", "ONNX Runtime", "speed", "largest difference")
    speeds, misses = {threads: [] for threads in thread_counts}, []
    for model in models:
        for row in measure_rows(model, list(speeds), rounds):
            speed = row.timing.speed
            times = (f"{seconds * 1e3:.2f} ms" for seconds in (row.timing.ours, row.timing.theirs))
            print_row(row.model, row.case, row.threads, *times, f"{speed:.2f}x", f"{row.difference:.1e}")
            speeds[row.threads].append(speed)
            where = f"{row.model} at {row.case}, threads={row.threads}"
            if speed < LEAST_ROW_SPEED:
                misses.append(f"{where}: the speed is {speed:.3f}x, under {LEAST_ROW_SPEED}x")
            if not row.difference <= MOST_DIFFERENCE:  # So that NaN is a miss.
                misses.append(f"{where}: the outputs differ by {row.difference:.1e}, over {MOST_DIFFERENCE}")
    if len(speeds) > 1:
        speeds["all"] = [speed for group in speeds.values() for speed in group]
    for threads, group in speeds.items():
        mean = statistics.geometric_mean(group)
        print_row("geometric mean", "", threads, "", "", f"{mean:.2f}x", "")
        if mean < LEAST_MEAN_SPEED:
            misses.append(f"threads={threads}: the mean speed is {mean:.3f}x, under {LEAST_MEAN_SPEED}x")
    print(f"\nSpeed is ONNX Runtime's time over Tilewright's: the median ratio over {rounds} round(s).\n")
    return misses


def measure_rows(model, thread_counts, rounds):
    module = tw.from_onnx(model.path, dims=model.dims)
    for threads in thread_counts:
        ours, theirs = tw.compile(module, threads=threads), onnxruntime_session(model, threads)
        for case, inputs in model.cases.items():
            yield Row(model.name, case, threads, *measure_case(ours, theirs, inputs, rounds))


def measure_case(executable, session, inputs, rounds):
    difference = largest_difference(executable(**inputs), session.run(None, inputs))
    timing = side_by_side.compare(lambda: executable(**inputs), lambda: session.run(None, inputs), rounds)
    return timing, difference


def onnxruntime_session(model, threads):
    """With its defaults, which are every graph optimisation and a pool that spins."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reads this as it is imported.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # What Tilewright is told of the sizes, it is told too.
    for name, size in model.dims.items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(model.path, options, ["CPUExecutionProvider"])


def largest_difference(ours, theirs):
    pairs = list(zip(ours if isinstance(ours, tuple) else [ours], theirs, strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        return np.inf
    return np.max([np.abs(a[a != b].astype(np.float64) - b[a != b]).max(initial=0) for a, b in pairs])


def report_compile_cost(models):
    """Print the table, and return what misses a bar."""
    print_heading("model", "weights", "cold compile", "warm compile", "peak memory", "memory limit")
    misses = []
    for model in models:
        cold, warm = compile_cost.cold_and_warm(model.path, model.dims)
        peak, limit = max(cold.peak_bytes, warm.peak_bytes), most_memory(cold.weight_bytes)
        times = (f"{cost.seconds:.1f} s" for cost in (cold, warm))
        print_row(model.name, megabytes(cold.weight_bytes), *times, megabytes(peak), megabytes(limit))
        for kind, cost, most in ("cold", cold, MOST_COLD_SECONDS), ("warm", warm, MOST_WARM_SECONDS):
            if cost.seconds > most:
                misses.append(f"{model.name}: a {kind} compile takes {cost.seconds:.1f} s, over {most} s")
        if peak > limit:
            misses.append(f"{model.name}: compiling takes {megabytes(peak)}, over {megabytes(limit)}")
    print("\nEach compile is a fresh process, imports included. The memory includes its workers'.")
    return misses


def describe_machine():
    target = parse_target("cpu")
    versions = ", ".join(f"{name} {version(name)}" for name in ("tilewright", "onnxruntime"))
    return (
        f"{processor_name()} ({target.cpu}, {8 * target.vector_bytes}-bit vectors), {available_cpus()} CPUs, "
        f"{platform.system()}; Python {platform.python_version()}, {versions}."
    )


def processor_name():
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return found[1] if found else platform.machine()


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def print_heading(*titles):
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    sys.exit(exit_status(main))
