"""`tune`: the tuner's parts put together, under a time budget."""

import numbers
import os
import time
from contextlib import ExitStack
from pathlib import Path

from tilewright.compiler import lower
from tilewright.database.records import RecordStore, target_key
from tilewright.database.sqlite import PathLike, open_database
from tilewright.dialects.context import mlir_context
from tilewright.dialects.module import Module
from tilewright.errors import Error
from tilewright.runtime.files import replacing
from tilewright.runtime.thread_pool import checked_threads
from tilewright.targets import Target, parse_target
from tilewright.tuning import table
from tilewright.tuning.measure.cluster import RayCluster, hardware_mismatch
from tilewright.tuning.measure.local import LocalBuilder, LocalRunner
from tilewright.tuning.measure.protocols import Builder, Runner
from tilewright.tuning.model_check import ModelCheck
from tilewright.tuning.progress import ExpectedGain, TaskProgress, TaskScheduler, TuneResult
from tilewright.tuning.report import report_html
from tilewright.tuning.search.evolution import EvolutionarySearch
from tilewright.tuning.search.strategy import SearchStrategy
from tilewright.tuning.space.around_default import WithDefaultRules
from tilewright.tuning.space.generators import PostOrderApply, ScheduleFn, SpaceGenerator
from tilewright.tuning.space.gpu import GpuSpace
from tilewright.tuning.tasks import Dims, sample_sizes, tasks_of
from tilewright.tuning.trials import Bench
from tilewright.tuning.tuner import Tuner

# The most of the budget that is set aside for checking the winners in the whole model.
_CHECK_SHARE = 0.3
_EMULATED = (
    "these times and gains are the emulator's, and mean nothing for a GPU, which won't use them; "
    "the candidates were only checked for faults and wrong results"
)


def tune(
    module: Module,
    target: str | Target = "cpu",
    threads: int | None = None,
    seconds: float = 60,
    database: RecordStore | PathLike = "tuning.db",
    *,
    dims: Dims | None = None,
    weights: str | None = None,
    seed: int | None = None,
    report: PathLike | None = None,
    show: bool = True,
    ray: str | None = None,
    space: SpaceGenerator | None = None,
    strategy: SearchStrategy | None = None,
    builder: Builder | None = None,
    runner: Runner | None = None,
    scheduler: TaskScheduler | None = None,
) -> TuneResult:
    """Search for faster schedules of the module's kernels for `seconds`, and add what is found to `database`.

    `compile` uses them if it is given the same database, target, threads and weights. `dims` has sample sizes
    for the symbols, as in `{"seq": [16, 128]}`. `show` prints a table of the tasks.
    """
    start, machine, threads = time.monotonic(), parse_target(target), checked_threads(threads)
    if not (isinstance(seconds, numbers.Real) and 0 < seconds < float("inf")):
        raise Error(f"seconds must be a positive number, not {seconds!r}")
    if not isinstance(seed, int | None):
        raise Error(f"a seed is an integer or None, not {type(seed).__name__}")
    space = ScheduleFn(space) if callable(space) and not isinstance(space, type) else space
    _expect_parts(space=space, strategy=strategy, builder=builder, runner=runner, scheduler=scheduler)
    if ray is None and runner is None and (lacking := machine.missing_features()):
        raise Error(f"can't time code for {machine.name} here: this machine lacks {', '.join(lacking)}")
    if ray is not None and machine.gpu is not None:
        raise Error("a Ray cluster only measures CPUs; tune on the machine that has the GPU, without ray")
    mismatch = hardware_mismatch(machine) if runner is None else None
    with mlir_context():
        lowered = lower(module, machine, weights)
        samples = sample_sizes(lowered, {} if dims is None else dims)
        tasks = [TaskProgress(task) for task in tasks_of(lowered, machine, threads, samples)]
    result, end = TuneResult(tasks, target_key(machine), threads, float(seconds)), start + float(seconds)
    if machine.is_emulated and runner is None:
        result.notes.append(_EMULATED)
    if ray is None and mismatch:
        result.notes.append(f"the times are this machine's, which {mismatch}")
    if guessed := [f"{name} = {size}" for name, size in samples[0].items() if name not in (dims or {})]:
        result.notes.append(
            f"only {', '.join(guessed)} was measured; list the sizes that you use in --dim or dims"
        )
    if not tasks:
        result.notes.append("there is nothing to tune: the module has no kernel that lacks a schedule")
    check = ModelCheck(lowered, machine, threads, samples)
    # Only times from this machine can be checked on it.
    check.is_possible &= runner is None and mismatch is None and not machine.is_emulated
    with ExitStack() as stack:
        store = open_database(database, create=True)
        page = None if report is None else _report_path(report, store)
        cluster = None if ray is None else stack.enter_context(RayCluster(ray))
        if page is not None:  # After Ctrl-C too.
            stack.callback(_write_report, page, result, machine)
        is_local = cluster is None and builder is None
        builder = builder or cluster or stack.enter_context(LocalBuilder())
        runner = runner or cluster or stack.enter_context(LocalRunner())
        with table.live_table(result, show) as redraw:

            def changed() -> None:
                result.seconds = time.monotonic() - start
                redraw()

            bench = Bench(machine, builder, runner, store, end, changed)
            space = space or (WithDefaultRules(PostOrderApply()) if machine.gpu is None else GpuSpace())
            tuner = Tuner(tasks, bench, space, strategy or EvolutionarySearch(), seed)

            def reserved() -> float:
                return min(check.seconds_needed(tuner.trials, is_local), _CHECK_SHARE * result.budget)

            changed()
            tuner.measure_defaults()
            tuner.search(scheduler or ExpectedGain(), start, lambda: end - reserved())
            if needed := check.seconds_needed(tuner.trials, is_local):
                _check_model(check, tuner, store, result, end, needed)
        result.seconds = time.monotonic() - start
    if show:
        print(*table.lines(result), sep="\n", flush=True)
    return result


def _check_model(
    check: ModelCheck, tuner: Tuner, store: RecordStore, result: TuneResult, end: float, needed: float
) -> None:
    if time.monotonic() + needed / 2 > end + 0.05 * result.budget:
        result.notes.append("there was no time to check the winners in the whole model; a longer run does")
        return
    try:
        result.model_gain = check.run(tuner.trials, store, end)
    except Error as error:
        result.notes.append(f"the winners were not checked in the whole model: {error}")


def _report_path(report: PathLike, store: RecordStore) -> Path:
    if not isinstance(report, str | os.PathLike):
        raise Error(f"report is a path, not {type(report).__name__}")
    if Path(report).resolve() == Path(getattr(store, "path", "")).resolve():
        raise Error(f"{report}: that is the database; write the report to another file")
    if Path(report).is_dir() or not os.access(Path(report).parent, os.W_OK):
        raise Error(f"{report}: can't write the report there")
    return Path(report)


def _write_report(path: Path, result: TuneResult, target: Target) -> None:
    with replacing(path) as file:
        file.write(report_html(result, target).encode())


def _expect_parts(**parts: object) -> None:
    methods = {
        "space": "generate_design_space",
        "strategy": "generate_measure_candidates",
        "builder": "build",
        "runner": "run",
        "scheduler": "next_task",
    }
    for name, part in parts.items():
        if part is not None and (isinstance(part, type) or not hasattr(part, methods[name])):
            raise Error(f"{name} must be an object with the method {methods[name]}, not {part!r}")
