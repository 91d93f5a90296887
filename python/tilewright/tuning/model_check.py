"""The last word on the winners: the whole model with them, in turns with the whole model without."""

import statistics
import time
from collections.abc import Sequence

import numpy as np

from tilewright.backend.build import build
from tilewright.backend.tracing import Tracer, tracing
from tilewright.backend.weight_block import gather_weights
from tilewright.database.apply import apply_database
from tilewright.database.records import RecordStore, mean_speed
from tilewright.dialects.context import mlir_context
from tilewright.dialects.module import Module, main_function
from tilewright.dialects.value_types import signature_of
from tilewright.passes.lowering.aliases import main_symbols
from tilewright.passes.lowering.program import called_functions, host_ops
from tilewright.runtime.cpus import available_cpus
from tilewright.runtime.executable import Executable
from tilewright.runtime.memory import Array
from tilewright.targets import Target
from tilewright.tensor_type import TensorType
from tilewright.tuning.measure.arguments import made_up
from tilewright.tuning.tasks import ArgInfo, Sizes
from tilewright.tuning.trials import Trials

_FEWEST_ROUNDS, _USUAL_ROUNDS, _MOST_ROUNDS = 3, 9, 31
_LEAST_SPEED = 0.98
# Two builds of the same code differ by as much, from where their weights happen to lie.
_LEAST_GAIN = 1.01
# Rough costs, for setting time aside.
_KERNEL_SECONDS, _LAUNCH_SECONDS, _FIXED_SECONDS = 0.5, 0.01, 1.0


class ModelCheck:
    """Between its neighbors, a kernel meets other caches than it does alone."""

    def __init__(self, lowered: Module, target: Target, threads: int, samples: Sequence[Sizes]):
        self._lowered, self._target, self._threads, self._samples = lowered, target, threads, samples
        with mlir_context():
            self._launches = len(host_ops(lowered, "graph.launch"))
            self._inputs = signature_of(main_function(lowered)).params
            # On made-up inputs a loop might never end, and an external function might do harm.
            is_plain = not called_functions(lowered) and not host_ops(lowered, "graph.launch_extern")
            # Nor would they give the sample sizes of a symbol that comes from data.
            is_plain &= samples[0].keys() <= set(main_symbols(main_function(lowered)))
        takes_tensors = all(isinstance(each, TensorType) for each in self._inputs)
        self.is_possible = is_plain and takes_tensors and self._launches > 1 and not target.missing_features()

    def seconds_needed(self, tasks: Sequence[Trials], defaults_are_cached: bool) -> float:
        if not self.is_possible or not (winners := _winners(tasks)):
            return 0.0
        builds = len(winners) + (0 if defaults_are_cached else len(tasks))
        call = sum(each.progress.task.calls * each.progress.default_seconds for each in tasks)
        building = (
            _FIXED_SECONDS + _LAUNCH_SECONDS * self._launches + _KERNEL_SECONDS * builds / available_cpus()
        )
        return building + 2 * (_USUAL_ROUNDS + 1) * len(self._samples) * call

    def run(self, tasks: Sequence[Trials], database: RecordStore, deadline: float) -> float:
        """Withdraw each winner that is slower in its place. Return the model's gain with the others."""
        plain, tuned = self._traced(None), self._traced(database)
        names = np.array([site.name for site in plain[1].sites])
        times = []
        for number, sizes in enumerate(self._samples):
            now = time.monotonic()
            times.append(
                self._take_turns(plain, tuned, sizes, now + (deadline - now) / (len(self._samples) - number))
            )
        for trials in _winners(tasks):
            own = np.isin(names, trials.progress.task.kernels)
            speeds = [_speed(sample[:, :, own]) for sample in times]
            if mean_speed(speeds) < 1 or min(speeds) < _LEAST_SPEED:
                trials.withdraw()
                for sample in times:
                    sample[:, 1, own] = sample[:, 0, own]
        if (gain := mean_speed([_speed(sample) for sample in times])) >= _LEAST_GAIN:
            return gain
        # They may slow their neighbors down. If it is noise, there was nothing to gain.
        for trials in _winners(tasks):
            trials.withdraw()
        return 1.0

    def _traced(self, database: RecordStore | None) -> tuple[Executable, Tracer]:
        with mlir_context(), tracing() as tracer:
            module = self._lowered.copy()
            if database is not None:
                apply_database(module, database, self._target, self._threads)
            gather_weights(module)
            return build(module, self._target, self._threads), tracer

    def _take_turns(
        self,
        plain: tuple[Executable, Tracer],
        tuned: tuple[Executable, Tracer],
        sizes: Sizes,
        deadline: float,
    ) -> Array:
        """The nanoseconds of each launch, by round, then without and with the database, then by launch."""
        inputs = [
            made_up(ArgInfo(each, "input", limit=2), sizes, k)
            for k, each in enumerate(self._inputs)
            if isinstance(each, TensorType)
        ]

        def turn(executable: Executable, tracer: Tracer) -> Array:
            run = tracer.record(lambda: executable(*inputs))
            return np.bincount(run["site"], run["end"] - run["start"], len(tracer.sites))

        rounds = [[turn(*plain), turn(*tuned)]]  # The first only warms up.
        while len(rounds) <= _FEWEST_ROUNDS or (len(rounds) <= _MOST_ROUNDS and time.monotonic() < deadline):
            order = 1 if len(rounds) % 2 else -1
            rounds.append([turn(*each) for each in (plain, tuned)[::order]][::order])
        return np.array(rounds[1:])


def _winners(tasks: Sequence[Trials]) -> list[Trials]:
    return [each for each in tasks if each.progress.trace is not None and each.progress.default_seconds]


def _speed(times: Array) -> float:
    return statistics.median(max(float(a), 1) / max(float(b), 1) for a, b in times.sum(axis=2))
