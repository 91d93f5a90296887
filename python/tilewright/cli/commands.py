"""What each command of `tilewright` does once its flags are read.

The compiler is imported where it is needed, so that a model that is already compiled runs without it.
"""

from __future__ import annotations

import contextlib
import statistics
import time
from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from tilewright.cli import arrays, gpu
from tilewright.cli.inputs import make_inputs
from tilewright.cli.progress import progress_bar
from tilewright.cli.saved import SavedModel, is_saved, load_saved
from tilewright.cli.terminal import say
from tilewright.cli.timing import time_calls
from tilewright.durations import format_seconds
from tilewright.errors import Error
from tilewright.printable import counted
from tilewright.runtime.archive import read_saved
from tilewright.runtime.container import is_container
from tilewright.runtime.executable import Executable
from tilewright.runtime.files import replacing
from tilewright.runtime.gpu.executable import GpuExecutable
from tilewright.runtime.memory import Array
from tilewright.runtime.thread_pool import check_threads

if TYPE_CHECKING:
    from tilewright.cli.model import Model

_RUN_SECONDS = 0.3
_WARM_UP_SECONDS = 0.5
_BENCH_SECONDS = 3.0
_PROFILE_SECONDS = 1.0
_FEWEST_BENCH_CALLS = 5

_Value = TypeVar("_Value")


def run(arguments: Namespace) -> int:
    model, inputs = _load(arguments)
    # Refuse what can be refused before the wait for the compiler.
    if arguments.check and isinstance(model, SavedModel):
        raise Error(f"{model.name}: --check needs the model that this was compiled from")
    if arguments.check and model.onnx is None:
        raise Error(f"{model.name}: --check needs an ONNX model, and this is not one")
    if arguments.output:
        arrays.expect_room(arguments.output, model.output_names)
    with replacing(arguments.output) if arguments.output else contextlib.nullcontext() as file:
        executable = _compile(model, arguments)
        results = executable(**inputs)
        outputs = list(
            zip(model.output_names, results if isinstance(results, tuple) else [results], strict=True)
        )
        if file is not None:
            arrays.save(file, arguments.output, outputs)
    for name, array in outputs:
        say(f"output   {name}: {arrays.describe_type(array)}  {arrays.summarise(array)}")
    say(f"time     {_describe_median(time_calls(gpu.call_to_time(executable, inputs), _RUN_SECONDS))}")
    if arguments.check and model.onnx is not None:
        from tilewright.cli import reference

        say(f"check    {reference.check(model.onnx, inputs, outputs)}")
    return 0


def bench(arguments: Namespace) -> int:
    model, inputs = _load(arguments)
    call = gpu.call_to_time(_compile(model, arguments), inputs)
    time_calls(call, _WARM_UP_SECONDS, 2)
    times = time_calls(call, _BENCH_SECONDS, _FEWEST_BENCH_CALLS)
    deciles = statistics.quantiles(times, n=10, method="inclusive")
    fastest, low, high = map(format_seconds, (min(times), deciles[0], deciles[-1]))
    say(f"time     {_describe_median(times)}")
    say(f"spread   {low} to {high} (10th to 90th percentile), fastest {fastest}")
    return 0


def profile(arguments: Namespace) -> int:
    from tilewright.backend.roofline import memory_bandwidth, peak_flops
    from tilewright.backend.tracing import tracing
    from tilewright.cli import profile as report

    if is_saved(arguments):
        raise Error(f"{arguments.model}: profile needs the model that this was compiled from")
    gpu.expect_real(arguments.target)
    model, inputs = _load(arguments)
    with replacing(arguments.output) if arguments.output else contextlib.nullcontext() as file:
        with tracing() as tracer:
            executable = _compile(model, arguments)
        call, runs = gpu.call_to_time(executable, inputs), []
        whole = time_calls(call, _WARM_UP_SECONDS, 2)
        time_calls(lambda: runs.append(tracer.record(call)), _PROFILE_SECONDS, _FEWEST_BENCH_CALLS)
        if file is not None:
            report.write_trace(file, tracer.sites, runs[-1])
    if isinstance(executable, GpuExecutable):
        roofline = report.Roofline(*gpu.roofline(executable))
    else:
        machine = arguments.target, executable.threads
        roofline = report.Roofline(peak_flops(*machine), memory_bandwidth(*machine))
    say(f"time     {_describe_median(whole)}")
    say(f"roofline {roofline}")
    for line in report.table(report.rows(tracer.sites, runs), roofline):
        say(line)
    return 0


def compile(arguments: Namespace) -> int:
    from tilewright.runtime.saving import save

    output, dims = arguments.output, _by_name(arguments.dims, "--dim")
    if output.suffix not in (".tw", ".so"):
        raise Error(f"{output}: name a .tw file for tw.load, or a .so file for a shared library")
    if not output.parent.is_dir():
        raise Error(f"{output}: can't write it: there is no folder {output.parent}")
    if is_saved(arguments):
        if dims:
            raise Error(f"{arguments.model}: it is already compiled, so --dim can't change it")
        check_threads(arguments.threads)
        image, threads, _ = read_saved(arguments.model)
        save(image, arguments.threads or threads, output)
    else:
        model = _import(arguments, dims, {})
        if model.sizes:
            raise Error(
                f"{model.name}: --dim can't fix the sizes of textual IR; leave them symbolic, or edit it"
            )
        say(f"model    {model.name}")
        executable = _compile(model, arguments)
        for label, values in ("input", executable.inputs), ("output", executable.outputs):
            for name, kind in values.items():
                say(f"{label:<8} {name}: {kind}")
        executable.save(output)
    header = f", and {output.with_suffix('.h')}" if output.suffix == ".so" else ""
    say(f"wrote    {output}, {output.stat().st_size:,} bytes{header}")
    return 0


def tune(arguments: Namespace) -> int:
    from tilewright.cli import tuning

    if arguments.model is not None and is_container(arguments.model):
        raise Error(f"{arguments.model}: tune needs the model that this was compiled from")
    return tuning.tune(arguments)


def cache(arguments: Namespace) -> int:
    from tilewright.backend import cache as kernels

    if arguments.clear:
        kernels.shrink_to(0)
    sizes = [entry.size for entry in kernels.entries()]
    used, cap = sum(sizes) / kernels.MEGABYTE, kernels.cap_bytes() // kernels.MEGABYTE
    say(f"folder   {kernels.folder()}")
    say(f"holds    {counted(len(sizes), 'kernel')}, {used:,.1f} MB")
    say(f"cap      {cap:,} MB; TILEWRIGHT_CACHE_MB sets it")
    return 0


def _import(arguments: Namespace, dims: dict[str, int], given: dict[str, Array]) -> Model:
    from tilewright.cli.model import Hints, load_model
    from tilewright.cli.tuning import load_for_database

    hints = Hints(_by_name(arguments.shapes, "--shape"), given)
    # What `compile` saves has to have the sizes that were asked for.
    if arguments.database is None or arguments.command == "compile":
        return load_model(arguments.model, dims, hints)
    return load_for_database(arguments, dims, hints)


def _load(arguments: Namespace) -> tuple[Model | SavedModel, dict[str, Array]]:
    dims, (given, files) = _by_name(arguments.dims, "--dim"), arrays.load(arguments.inputs)
    model = load_saved(arguments, dims) if is_saved(arguments) else _import(arguments, dims, given)
    inputs, defaults = make_inputs(model.inputs, given, model.sizes)
    say(f"model    {model.name}")
    if defaults:
        sizes = ", ".join(f"{name}={size}" for name, size in defaults.items())
        say(f"sizes    {sizes} by default; --dim NAME=N sets one")
    for name, array in inputs.items():
        say(f"input    {name}: {arrays.describe_type(array)}  {files.get(name, 'random')}")
    return model, inputs


def _compile(model: Model | SavedModel, arguments: Namespace) -> Executable:
    if isinstance(model, SavedModel):
        say(f"load     {format_seconds(model.load_seconds)},{gpu.describe_workers(model.executable)}")
        return model.executable
    from tilewright import compiler

    start = time.perf_counter()
    with progress_bar() as progress:
        executable = compiler.compile(
            model.module,
            arguments.target,
            arguments.threads,
            arguments.database,
            weights=arguments.weights,
            progress=progress,
        )
    seconds = model.load_seconds + time.perf_counter() - start
    workers = gpu.describe_workers(executable, arguments.command != "compile")
    say(f"compile  {format_seconds(seconds)}, for {arguments.target}{workers}")
    if executable.tuning is not None:
        say(f"database {arguments.database}: {executable.tuning}")
    return executable


def _by_name(pairs: Sequence[tuple[str, _Value]], flag: str) -> dict[str, _Value]:
    values: dict[str, _Value] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise Error(f'{flag} gives "{name}" twice: {values[name]} and {value}')
    return values


def _describe_median(times: Sequence[float]) -> str:
    return f"{format_seconds(statistics.median(times))}, the median of {counted(len(times), 'call')}"
