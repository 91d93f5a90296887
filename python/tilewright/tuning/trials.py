"""The trials of one task: what is measured, what is recorded, and what is kept."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.database.records import Record, RecordStore
from tilewright.errors import Error
from tilewright.schedule import TensorIntrin
from tilewright.targets import Target
from tilewright.tuning.measure.protocols import (
    OUT_OF_TIME,
    Builder,
    BuilderInput,
    BuilderResult,
    Runner,
    RunnerInput,
    RunnerResult,
    result_of,
)
from tilewright.tuning.progress import TaskProgress

# A winner has to be this much faster, twice. Less is within a machine's noise.
MARGIN = 1.02
# At no sample size may it be slower than this.
_LEAST_SPEED = 0.99
# The seconds for the rounds of a trial and of its confirmation, and the fewest and most rounds of each.
_TRIAL, _CONFIRMATION = (0.03, 2, 5), (0.3, 5, 41)


@dataclass
class Bench:
    """What all tasks are measured with. `changed` is called after each trial."""

    target: Target
    builder: Builder
    runner: Runner
    database: RecordStore
    deadline: float
    changed: Callable[[], None]

    def build(self, inputs: Sequence[BuilderInput]) -> list[BuilderResult]:
        return _one_each("builder", list(self.builder.build(inputs, self.deadline)), inputs) if inputs else []

    def run(self, inputs: Sequence[RunnerInput]) -> Iterator[RunnerResult]:
        for future in _one_each("runner", self.runner.run(inputs, self.deadline), inputs) if inputs else ():
            yield future.result()

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self.deadline


def _one_each(part: str, results: list[Any], inputs: Sequence[object]) -> list[Any]:
    if len(results) != len(inputs):
        raise Error(f"the {part} gave {len(results)} results for {len(inputs)} inputs")
    return results


class Trials:
    def __init__(self, progress: TaskProgress, bench: Bench):
        self.progress, self._task, self._bench = progress, progress.task, bench
        self._default = BuilderResult()
        records = bench.database.records(self._task.key)
        current = [record for record in records if tuple(record.sizes) == self._task.sizes]
        self._known = {json.dumps(record.trace): result_of(record) for record in current}
        progress.earlier_trials = len(self._known.keys() - {"null"})
        # The verdict that compiling followed before this run.
        self.earlier = bench.database.verdict(self._task.key)
        self._is_reviewed = self.earlier is None or self.earlier.trace is None
        if self.earlier is not None and self.earlier.trace is not None:
            progress.trace, progress.gain = self.earlier.trace, result_of(self.earlier).speed

    def build_input(self, trace: Any) -> BuilderInput:
        intrinsics = {
            name: (found.description, found.source)
            for name, found in TensorIntrin._registry.items()
            if json.dumps(name) in json.dumps(trace)
        }
        return BuilderInput(self._task.text, trace, self._bench.target, intrinsics)

    def default_input(self, default: BuilderResult) -> RunnerInput:
        self._default = default
        return self._run_input(default, 2)

    def start(self, default: RunnerResult) -> None:
        """The default is the first candidate, and all others are checked against it."""
        progress = self.progress
        if default.error is not None:
            progress.finished, progress.problem = True, default.error
            return
        progress.default_seconds = sum(default.seconds) / len(default.seconds)
        progress.trials += 1
        self._default_result = RunnerResult(default.seconds, (1.0,) * len(default.seconds))
        self._record(None, self._default_result, verdict=self.earlier is None)

    def measure(self, traces: Sequence[Any]) -> list[RunnerResult]:
        """Each is recorded as it ends. One that the database has already is not measured again."""
        if not self._is_reviewed:
            self._review()
        texts = list(map(json.dumps, traces))
        new = {text: trace for text, trace in zip(texts, traces, strict=True) if text not in self._known}
        built = dict(zip(new, self._bench.build(list(map(self.build_input, new.values()))), strict=True))
        ready = [text for text, result in built.items() if result.error is None]
        for text in built.keys() - ready:
            self._finish(text, RunnerResult(error=built[text].error))
        results = self._bench.run([self._run_input(built[text], self._rounds(*_TRIAL)) for text in ready])
        for text, result in zip(ready, results, strict=True):
            self._finish(text, result)
        self._confirm_best(texts, built)
        return [self._known.get(text, RunnerResult(error=OUT_OF_TIME)) for text in texts]

    def withdraw(self) -> None:
        """Go back to the default."""
        self.progress.trace, self.progress.gain = None, 1.0
        self._record(None, self._default_result, verdict=True)

    def _finish(self, text: str, result: RunnerResult) -> None:
        if result.error != OUT_OF_TIME:
            self._known[text] = result
            self.progress.trials += 1
            self.progress.failures += result.error is not None
            self._record(json.loads(text), result)
            self._bench.changed()

    def _confirm_best(self, texts: Sequence[str], built: dict[str, BuilderResult]) -> None:
        """The luckiest of a batch looks faster than it is, so it is measured again, and for longer."""
        hopeful = [text for text in texts if text in self._known and self._wins(self._known[text])]
        if not hopeful:
            return
        text = max(hopeful, key=lambda text: self._known[text].speed)
        result = self._measure_again(trace := json.loads(text), built.get(text))
        if result.error == OUT_OF_TIME:
            return
        self._known[text], wins = result, self._wins(result)
        self._record(trace, result, verdict=wins)
        if wins:
            self.progress.trace, self.progress.gain = trace, result.speed

    def _review(self) -> None:
        """An earlier winner has to hold at these sizes, and against the default rules of today."""
        trace = self.progress.trace
        if (result := self._measure_again(trace, None)).error == OUT_OF_TIME:
            return
        self._is_reviewed, self._known[json.dumps(trace)] = True, result
        if result.error is not None or result.speed < 1 or min(result.speeds) < _LEAST_SPEED:
            self.withdraw()
        else:
            self.progress.gain = result.speed

    def _measure_again(self, trace: Any, built: BuilderResult | None) -> RunnerResult:
        built = built or self._bench.build([self.build_input(trace)])[0]
        if built.error is not None:
            return RunnerResult(error=built.error)
        (result,) = self._bench.run([self._run_input(built, self._rounds(*_CONFIRMATION))])
        return result

    def _wins(self, result: RunnerResult) -> bool:
        # Beating another winner takes half the margin: a mistake there costs no more than that.
        needed = max(MARGIN, self.progress.gain * (1 + MARGIN) / 2)
        return result.speed >= needed and min(result.speeds) >= _LEAST_SPEED

    def _rounds(self, seconds: float, fewest: int, most: int) -> int:
        return min(max(int(seconds / (2 * self.progress.default_seconds)), fewest), most)

    def _run_input(self, built: BuilderResult, rounds: int) -> RunnerInput:
        task, target = self._task, self._bench.target
        return RunnerInput(
            built,
            self._default,
            task.args_info,
            task.sizes,
            target,
            task.key.threads,
            task.weight_bytes,
            rounds,
        )

    def _record(self, trace: Any, result: RunnerResult, verdict: bool = False) -> None:
        task = self._task
        record = Record(task.key, trace, task.sizes, result.seconds, result.speeds, result.error, verdict)
        self._bench.database.add(record, task.text)
