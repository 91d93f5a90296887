"""Stand-ins for a builder and a runner, with speeds that a test chooses, and small things to tune."""

import json
from concurrent.futures import Future
from random import Random

import tilewright as tw
from support.graphs import random
from support.programs import module_of
from support.schedules import matmul
from tilewright import graph, tuning
from tilewright.targets import parse_target

FACTORS = [2, 3, 4, 5, 6, 12]


def split_rows(sch):
    """A space of six candidates."""
    i, *_ = sch.get_loops(sch.get_block("C"))
    sch.split(i, [None, sch.sample_categorical(FACTORS, [1] * len(FACTORS))])


def factor_of(trace):
    """Of a candidate of `split_rows`, or None for the default."""
    return None if trace is None else FACTORS[trace[1][0][1]]


class Pretend:
    """`speed(trace, request)` gives a speed, one for each sample, or an error. Nothing is compiled."""

    def __init__(self, speed):
        self._speed, self.events = speed, []

    def build(self, inputs, deadline):
        self.events += [("build", each.trace) for each in inputs]
        return [tuning.BuilderResult(json.dumps(each.trace).encode(), "kernel") for each in inputs]

    def run(self, inputs, deadline):
        futures = [Future() for _ in inputs]
        for future, request in zip(futures, inputs, strict=True):
            trace = json.loads(request.candidate.object_code)
            self.events.append(("run", trace))
            future.set_result(self._result(1.0 if trace is None else self._speed(trace, request), request))
        return futures

    def _result(self, speed, request):
        if isinstance(speed, str):
            return tuning.RunnerResult(error=speed)
        speeds = tuple(speed) if isinstance(speed, tuple) else (speed,) * len(request.sizes)
        return tuning.RunnerResult(tuple(1e-3 / each for each in speeds), speeds)


def tune_pretending(database, speed, module=None, **options):
    bench = Pretend(speed)
    options = {"space": split_rows, "strategy": tuning.ReplayTrace(), "seed": 0, "show": False} | options
    result = tw.tune(
        module or matmul().module, "cpu", 1, 600, database, builder=bench, runner=bench, **options
    )
    return result, bench


def context_for(module, space, threads=2, seed=0, database=None, target="cpu"):
    task = max(tuning.extract_tasks(module, target, threads), key=lambda task: task.flops)
    return tuning.TuneContext(task, parse_target(target), list(space.postprocs), database, Random(seed))


def started(strategy, space, context):
    strategy.initialize_with_tune_context(context)
    strategy.pre_tuning(space.generate_design_space(context))
    return strategy


def by_factor(speeds):
    return lambda trace, _: speeds.get(factor_of(trace), 0.5)


def kept_factor(database, result):
    return factor_of(database.verdict(result.tasks[0].task.key).trace)


def layers(rows="n"):
    weights = [random(16, 16, seed=k) for k in range(3)]

    def code(bb, x):
        for weight in weights:
            x = graph.relu(x @ weight)
        return graph.softmax(x)

    return module_of(code, x=graph.Tensor((rows, 16), "float32"))
