"""The trials of one task: what is measured, what is recorded, and what is kept."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tilewright.backend.isolation import TOO_SLOW
from tilewright.database.records import Record, RecordStore, ruling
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
_MOST_CONFIRMATIONS, _MOST_GUARDED = 3, 8
# A schedule that has been fast before is only given up after so many time limits in a row.
_MOST_TIMEOUTS = 3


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
        built = (
            _one_each("builder", list(self.builder.build(inputs, self.deadline)), inputs) if inputs else []
        )
        for other in (each for each in built if not isinstance(each, BuilderResult)):
            raise Error(f"the builder must give BuilderResults, not {other!r}")
        return built

    def run(self, inputs: Sequence[RunnerInput]) -> Iterator[RunnerResult]:
        futures = _one_each("runner", list(self.runner.run(inputs, self.deadline)), inputs) if inputs else []
        for future, request in zip(futures, inputs, strict=True):
            if not hasattr(future, "result"):
                raise Error(f"the runner must give futures, not {future!r}")
            yield _checked(future.result(), len(request.sizes))

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self.deadline


def _one_each(part: str, results: list[Any], inputs: Sequence[object]) -> list[Any]:
    if len(results) != len(inputs):
        raise Error(f"the {part} gave {len(results)} results for {len(inputs)} inputs")
    return results


def _checked(result: object, count: int) -> RunnerResult:
    if isinstance(result, RunnerResult):
        if result.error is not None:
            return RunnerResult(error=str(result.error))
        columns = [tuple(map(float, column)) for column in (result.seconds, result.speeds)]
        if all(len(column) == count and all(0 < x < 1e30 for x in column) for column in columns):
            return RunnerResult(columns[0], columns[1])
    wanted = f"an error, or positive seconds and speeds for each of {count} sample sizes"
    raise Error(f"the runner must give RunnerResults with {wanted}, not {result!r}")


class Trials:
    def __init__(self, progress: TaskProgress, bench: Bench):
        self.progress, self._task, self._bench = progress, progress.task, bench
        self._default = BuilderResult()
        records = bench.database.records(self._task.key)
        current = [record for record in records if tuple(record.sizes) == self._task.sizes]
        self._known = {json.dumps(record.trace): result_of(record) for record in current}
        counts = Counter(json.dumps(record.trace) for record in current)
        self._confirmed = {text for text, count in counts.items() if count > 1} | {"null"}
        progress.earlier_trials = len(self._known.keys() - {"null"})
        # What the kernel was tuned for before must not become slower either.
        earlier = {json.dumps(sizes): sizes for record in records for sizes in record.sizes}.values()
        others = [each for each in earlier if each.keys() == self._task.sizes[0].keys()]
        self._guarded = tuple(each for each in others if each not in self._task.sizes)[-_MOST_GUARDED:]
        if (kept := ruling(records)) is not None and kept.trace is not None:
            progress.trace, progress.gain = kept.trace, result_of(kept).speed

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
        self._record(None, self._default_result)

    def resume(self) -> None:
        """An earlier winner has to hold at these sizes and against today's default. Others may be waiting."""
        if (trace := self.progress.trace) is not None:
            result, is_safe = self._measure_again(trace, None)
            if is_safe and result.speed >= 1:
                self._keep(trace, result)
            elif result.error != OUT_OF_TIME:
                self._record(trace, result)
                self.withdraw()
        self._confirm_best({})

    def measure(self, traces: Sequence[Any]) -> list[RunnerResult]:
        """Each is recorded as it ends. One that the database has already is not measured again."""
        texts = list(map(json.dumps, traces))
        new = {text: trace for text, trace in zip(texts, traces, strict=True) if text not in self._known}
        built = dict(zip(new, self._bench.build(list(map(self.build_input, new.values()))), strict=True))
        ready = [text for text, result in built.items() if result.error is None]
        for text in built.keys() - ready:
            self._finish(text, RunnerResult(error=built[text].error))
        results = self._bench.run([self._run_input(built[text], self._rounds(*_TRIAL)) for text in ready])
        for text, result in zip(ready, results, strict=True):
            self._finish(text, result)
        self._confirm_best(built)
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

    def _confirm_best(self, built: dict[str, BuilderResult]) -> None:
        """The luckiest of a batch looks faster than it is, so it is measured again, and for longer."""
        for _ in range(_MOST_CONFIRMATIONS):
            hopeful = [
                t for t, result in self._known.items() if t not in self._confirmed and self._wins(result)
            ]
            if not hopeful:
                return
            text = max(hopeful, key=lambda text: self._known[text].speed)
            result, is_safe = self._measure_again(trace := json.loads(text), built.get(text))
            if result.error == OUT_OF_TIME:
                return
            if is_safe and self._wins(result):
                self._keep(trace, result)
            else:
                self._record(trace, result)

    def _keep(self, trace: Any, result: RunnerResult) -> None:
        self._record(trace, result, verdict=True)
        self.progress.trace, self.progress.gain = trace, result.speed

    def _measure_again(self, trace: Any, built: BuilderResult | None) -> tuple[RunnerResult, bool]:
        """The result at the task's sizes, and whether it keeps up with the default at earlier ones too."""
        whole, count = self._measure_patiently(trace, built), len(self._task.sizes)
        result = RunnerResult(whole.seconds[:count], whole.speeds[:count], whole.error)
        if result.error != OUT_OF_TIME:
            self._known[json.dumps(trace)] = result
            self._confirmed.add(json.dumps(trace))
        return result, min(whole.speeds, default=0) >= _LEAST_SPEED

    def _measure_patiently(self, trace: Any, built: BuilderResult | None) -> RunnerResult:
        """A time limit may be a busy machine's fault. A crash or a wrong result gets no second chance."""
        for _ in range(_MOST_TIMEOUTS):
            if built is None or built.error is not None:
                (built,) = self._bench.build([self.build_input(trace)])
            result = RunnerResult(error=built.error)
            if built.error is None:
                request = self._run_input(built, self._rounds(*_CONFIRMATION))
                (result,) = self._bench.run([replace(request, sizes=request.sizes + self._guarded)])
            if not str(result.error).startswith(TOO_SLOW):
                break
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
