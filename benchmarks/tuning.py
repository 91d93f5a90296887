"""The tuner: its rate of trials, how near the search alone comes to the peak, and its gain on real models.

    pip install -e '.[bench,tune]'
    python benchmarks/tuning.py                  # about 30 minutes
    python benchmarks/tuning.py peak search      # some of the parts

Markdown goes to stdout, and the exit status is 1 if a figure misses one of the bars below. Kernels run on
one thread, and the builds use every core. Run it on a quiet machine.
"""

import argparse
import statistics
import sys
import tempfile
import time
import timeit
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
import scipy.stats

import tilewright as tw
import zoo
from tables import print_heading, print_row, status_of
from tilewright import graph, loop, tuning
from tilewright.backend.roofline import peak_flops
from tilewright.cli.terminal import Parser, exit_status
from tilewright.database.apply import scheduled
from tilewright.database.records import mean_speed
from tilewright.dialects.context import mlir_context
from tilewright.targets import host_target
from tilewright.tuning import table
from tilewright.tuning.measure.arguments import made_up
from tilewright.tuning.search.strategy import program_identity

LEAST_TRIALS_A_SECOND = 3
LEAST_SHARE_OF_PEAK = 0.85
# A tuned model's whole interval must lie above this.
LEAST_GAIN = 0.98
BUDGET_TOLERANCE = 0.1

PEAK_SECONDS, SEEDS, TRIALS, UNSEEN = 60, 5, 48, 64
# They take about as long as one run of the loop of multiply-adds.
CALLS_A_RUN = 5
# A model is built and timed again until each interval reaches no further than this from its middle.
PRECISION, FEWEST_BUILDS, MOST_BUILDS = 0.01, 5, 16
SECONDS_A_CASE, FEWEST_ROUNDS = 2, 12


@dataclass(frozen=True)
class Ratio:
    """The geometric mean of independent ratios, and its 90% interval: each end is a one-sided test at 5%."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, ratios):
        logs = np.log(ratios)
        reach = scipy.stats.t.ppf(0.95, len(logs) - 1) * scipy.stats.sem(logs)
        return cls(*np.exp(logs.mean() + np.array([0, -reach, reach])))

    def __str__(self):
        return f"{self.mean:.3f}x ({self.low:.3f} to {self.high:.3f})"


def layer(shape, function):
    builder, x = graph.Builder(), graph.Var("x", graph.Tensor(shape, "float32"))
    with builder.function("main", [x]):
        builder.emit_func_output(function(x))
    return builder.get()


def weights(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def matmul():
    return layer((128, 384), lambda x: x @ weights(384, 1536))


def convolution():
    """As a loop function, so that it is these multiplications that are timed and no cheaper algorithm's."""
    x, w = loop.placeholder((30, 30, 128), name="x"), loop.placeholder((3, 3, 128, 128), name="w")
    r, s, c = loop.reduce_axis(3), loop.reduce_axis(3), loop.reduce_axis(128)
    y = loop.compute((28, 28, 128), lambda h, v, f: loop.sum(x[h + r, v + s, c] * w[r, s, c, f], [r, s, c]))
    return loop.function([x, w], [y])


def unpacked_matmul():
    """Rows of 4 KiB fall on the same lines of the caches, so few schedules are fast."""
    a, b, k = (
        loop.placeholder((256, 1024), name="a"),
        loop.placeholder((1024, 1024), name="b"),
        loop.reduce_axis(1024),
    )
    return loop.function([a, b], [loop.compute((256, 1024), lambda i, j: loop.sum(a[i, k] * b[k, j], k))])


KERNELS = {"matmul 128x1536x384": matmul, "convolution 3x3, 28x28x128": convolution}
# On those two a few dozen random draws come near the peak, which leaves a search little to show.
SEARCHED = KERNELS | {"unpacked matmul 256x1024x1024": unpacked_matmul}


def search_alone(module, database, **options):
    """The rules' spaces only: the default schedule checks results and is the clock, but is no parent."""
    return tw.tune(module, threads=1, database=database, space=tuning.PostOrderApply(), show=False, **options)


class Bench:
    """Measures schedules of one task anew, apart from the run that found them."""

    def __init__(self, task, builder, runner):
        self.task, self._builder, self._runner = task, builder, runner
        (self._default,) = self._build([None])

    def _build(self, traces):
        return self._builder.build([tuning.BuilderInput(self.task.text, t, host_target()) for t in traces])

    def _run(self, built, rounds, rival=None):
        task = self.task
        request = tuning.RunnerInput(
            built, rival or self._default, task.args_info, task.sizes, host_target(), 1, 0, rounds
        )
        return self._runner.run([request])[0].result()

    def measure(self, traces, rounds):
        return [self._run(built, rounds) for built in self._build(traces)]

    def head_to_head(self, trace, rival):
        """The first one's speed over the rival's."""
        built, other = self._build([trace, rival])
        return self._run(built, 61, other).speed


def share_of_peak(task, trace):
    """The compiled kernel and the loop of multiply-adds take turns. Each turn is the best of seven runs."""
    with mlir_context():
        kernel = tw.compile(scheduled(task.text, trace), threads=1)
    inputs = [made_up(each, {}, 0) for each in task.args_info if each.role != "output"]

    def flops():
        seconds = min(timeit.repeat(lambda: kernel(*inputs), number=CALLS_A_RUN, repeat=7))
        return task.flops * CALLS_A_RUN / seconds

    rounds = [(flops(), peak_flops()) for _ in range(21)]
    return [*map(statistics.median, zip(*rounds, strict=True)), statistics.median(a / b for a, b in rounds)]


def best_found(database):
    """By each candidate's latest measurement."""
    latest = {str(r.trace): r for r in tuning.Database(database).records() if r.trace is not None}
    return max(latest.values(), key=lambda record: mean_speed(record.speeds)).trace


def report_peak(folder, arguments):
    print_heading("kernel", "seconds", "trials a second", "best found", "peak", "share", "over the default")
    misses = []
    for number, (name, make) in enumerate(KERNELS.items()):
        result = search_alone(make(), database := folder / f"peak{number}.db", seconds=PEAK_SECONDS, seed=0)
        (progress,) = result.tasks
        rate, trace = (progress.trials - progress.failures) / result.seconds, best_found(database)
        with tuning.LocalBuilder() as builder, tuning.LocalRunner() as runner:
            speed = Bench(progress.task, builder, runner).measure([trace], 41)[0].speed
        flops, peak, share = share_of_peak(progress.task, trace)
        rates = (f"{each / 1e9:.0f} GFLOP/s" for each in (flops, peak))
        print_row(name, f"{result.seconds:.1f}", f"{rate:.1f}", *rates, f"{share:.0%}", f"{speed:.2f}x")
        if make is matmul and rate < LEAST_TRIALS_A_SECOND:
            misses.append(f"{name}: {rate:.2f} trials a second, under {LEAST_TRIALS_A_SECOND}")
        if share < LEAST_SHARE_OF_PEAK:
            misses.append(f"{name}: {share:.1%} of the peak, under {LEAST_SHARE_OF_PEAK:.0%}")
    return misses


def report_search(folder, arguments):
    columns = "evolution over ReplayTrace, by seed", "geometric mean", "rank correlation", "with no trial"
    print_heading("kernel", *columns)
    all_speeds = []
    with tuning.LocalBuilder() as builder, tuning.LocalRunner() as runner:
        for number, (name, make) in enumerate(SEARCHED.items()):
            module, speeds, correlations = make(), [], []
            bench = Bench(*tuning.extract_tasks(module, threads=1), builder, runner)
            context, unseen = random_candidates(bench.task, UNSEEN)
            truth = [r.speed for r in bench.measure([each.sch.trace.as_json() for each in unseen], 5)]
            for seed in range(SEEDS):
                model, files = tuning.XGBModel(), [folder / f"search{number}.{seed}.{k}.db" for k in (0, 1)]
                strategies = (
                    tuning.EvolutionarySearch(8, TRIALS, cost_model=model),
                    tuning.ReplayTrace(8, TRIALS),
                )
                for strategy, file in zip(strategies, files, strict=True):
                    parts = {"strategy": strategy, "builder": builder, "runner": runner}
                    search_alone(module, file, seconds=600, seed=seed, **parts)
                speeds.append(bench.head_to_head(*map(best_found, files)))
                correlations.append(correlation_on_unseen(model, context, unseen, truth, files[0]))
            all_speeds += speeds
            untaught = scipy.stats.spearmanr(tuning.XGBModel().predict(context, unseen), truth).statistic
            by_seed = ", ".join(f"{speed:.2f}" for speed in speeds)
            print_row(
                name, by_seed, Ratio.of(speeds), f"{statistics.mean(correlations):.2f}", f"{untaught:.2f}"
            )
    print_row("all", "", overall := Ratio.of(all_speeds), "", "")
    print(f"\nThe best of each search's {TRIALS} trials take turns with each other.")
    return [] if overall.low > 1 else ["the evolutionary search is not shown to beat ReplayTrace"]


def random_candidates(task, count):
    space, strategy = tuning.PostOrderApply(), tuning.ReplayTrace(count)
    context = tuning.TuneContext(task, host_target(), space.postprocs, random=Random(1000))
    strategy.initialize_with_tune_context(context)
    strategy.pre_tuning(space.generate_design_space(context))
    return context, strategy.generate_measure_candidates()


def correlation_on_unseen(model, context, candidates, truth, database):
    """Spearman's, between the model's scores and the speeds of random candidates that it never met."""
    met = set()
    for record in filter(lambda record: record.trace, tuning.Database(database).records()):
        tw.Trace.apply_json_to_schedule(record.trace, sch := context.new_schedule())
        met.add(program_identity(sch))
    pairs = zip(candidates, model.predict(context, candidates), truth, strict=True)
    columns = np.array([pair for each, *pair in pairs if program_identity(each.sch) not in met]).T
    return scipy.stats.spearmanr(*columns).statistic


def report_models(folder, arguments):
    print_heading("model", "input", "seconds", "trials", "kernels improved", "gain", "untuned against itself")
    misses = []
    for model in (zoo.fetch(name, zoo.FOLDER) for name in arguments.models):
        module, database = tw.from_onnx(model.path, dims=model.dims), folder / f"{model.name}.db"
        plain = tw.compile(module, threads=arguments.threads)
        start, budget = time.monotonic(), arguments.seconds
        options = {"dims": sample_sizes(plain, model.cases.values()), "seed": 0, "show": False}
        result = tw.tune(module, "cpu", arguments.threads, budget, database, **options)
        seconds = time.monotonic() - start
        print(*table.lines(result), sep="\n", file=sys.stderr)
        counts = (
            f"{seconds:.0f}",
            result.trials,
            f"{sum(t.gain > 1 for t in result.tasks)} of {len(result.tasks)}",
        )
        if seconds > budget * (1 + BUDGET_TOLERANCE):
            misses.append(f"{model.name}: tuning took {seconds:.0f} s of a budget of {budget:g} s")
        tuned = tw.compile(module, threads=arguments.threads, database=database)
        if tuned.source("llvm") == plain.source("llvm"):  # Timing them could only measure the noise.
            print_row(model.name, "all", *counts, "the same code", "")
            continue
        for case, (speed, control) in gains(module, model.cases, arguments.threads, database).items():
            print_row(model.name, case, *counts, speed, control)
            if speed.low < LEAST_GAIN:
                verdict = "tuning leaves it slower" if speed.high < 1 else "the machine is too noisy to tell"
                misses.append(f"{model.name} at {case}: {verdict}: {speed}")
    return misses


def sample_sizes(executable, cases):
    sizes = {}
    for inputs in cases:
        for name, array in inputs.items():
            for dim, size in zip(executable.inputs[name].shape, array.shape, strict=True):
                if not isinstance(dim, int):
                    sizes.setdefault(str(dim), set()).add(size)
    # The smallest and the largest: the sizes between them show whether the gain carries over.
    return {name: [min(values), max(values)] for name, values in sizes.items()}


def gains(module, cases, threads, database):
    """For each case, the tuned speed over the untuned, and a second untuned build's as a control.

    Where an executable's weights happen to lie is worth a few percent however long it is timed, so each
    sample is a new set of builds. Only the intervals' widths decide when to stop, never their places.
    """
    found, databases = {case: [] for case in cases}, [None, database, None]
    for count in range(1, MOST_BUILDS + 1):
        order = Random(count).sample(range(3), 3)
        built = {k: tw.compile(module, threads=threads, database=databases[k]) for k in order}
        plain, tuned, control = map(built.get, range(3))
        for case, inputs in cases.items():
            # A first call allocates working memory, so its order is shuffled too.
            results = {each: each(**inputs) for each in built.values()}
            for each in tuned, control:
                np.testing.assert_allclose(results[each], results[plain], atol=1e-3)
            times = times_in_turns(built.values(), inputs)
            found[case].append([np.median(times[plain] / times[each]) for each in (tuned, control)])
        if count >= FEWEST_BUILDS:
            ratios = {case: list(map(Ratio.of, zip(*rows, strict=True))) for case, rows in found.items()}
            if all(gain.high / gain.mean <= 1 + PRECISION for gain, _ in ratios.values()):
                break
    return ratios


def times_in_turns(executables, inputs):
    """A turn is one call, so that the machine has little time to drift within a round."""
    times, end = {each: [] for each in executables}, time.monotonic() + SECONDS_A_CASE
    while min(map(len, times.values())) < FEWEST_ROUNDS or time.monotonic() < end:
        for each in times:  # Always in this order, so that each finds the caches equally cold.
            start = time.perf_counter()
            each(**inputs)
            times[each].append(time.perf_counter() - start)
    return {each: np.array(seconds) for each, seconds in times.items()}


PARTS = {"peak": report_peak, "search": report_search, "models": report_models}


def main():
    parser = Parser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    add("--models", nargs="+", choices=zoo.MODELS, default=["minilm", "resnet50", "distilgpt2"])
    add("--seconds", type=float, default=300, help="for each model; default: %(default)s")
    add("--threads", type=int, default=1, help="for the models; default: %(default)s")
    add("--keep", type=Path, metavar="FOLDER", help="leave the databases there")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {', '.join(unknown)}")
    misses = []
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts or PARTS:
            misses += PARTS[part](arguments.keep or Path(scratch), arguments)
            print(flush=True)
    return status_of(misses)


if __name__ == "__main__":
    sys.exit(exit_status(main))
