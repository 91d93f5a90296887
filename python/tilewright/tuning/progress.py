"""How far each task has come, and the schedulers that choose the next one from that."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from tilewright.tuning.tasks import Task

# The gain that a first batch is hoped to bring. The hope fades as batches bring nothing.
_HOPE = 0.3
# Even the task with the most FLOP/s may be this far from the machine's limit.
_LEAST_ROOM = 0.1
_RECENT_BATCHES = 3


@dataclass
class TaskProgress:
    """`default_seconds` is one call's, as a mean over the sample sizes. `gain` is the kept schedule's speed
    over the default's, and `trace` its trace in JSON form, or None while the default is kept.

    `history` has the seconds since the start, the trials and the gain after each batch.
    """

    task: Task
    default_seconds: float = 0.0
    share: float = 0.0
    gain: float = 1.0
    trace: Any = None
    trials: int = 0
    failures: int = 0
    earlier_trials: int = 0
    seconds_spent: float = 0.0
    finished: bool = False
    problem: str | None = None
    history: list[tuple[float, int, float]] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return self.default_seconds / self.gain

    @property
    def flops_a_second(self) -> float:
        return self.task.flops / self.seconds if self.seconds else 0.0


class TaskScheduler(Protocol):
    def next_task(self, tasks: Sequence[TaskProgress]) -> TaskProgress:
        """The one to give a batch of trials, among those that are not finished."""


class RoundRobin:
    """Each task in turn, the largest first."""

    def next_task(self, tasks: Sequence[TaskProgress]) -> TaskProgress:
        return min(tasks, key=lambda task: (len(task.history), -task.share))


class ExpectedGain:
    """The task where a second of tuning is expected to save the model the most time."""

    def next_task(self, tasks: Sequence[TaskProgress]) -> TaskProgress:
        batches = sum(len(task.history) for task in tasks)
        usual = sum(task.seconds_spent for task in tasks) / batches if batches else 1.0
        fastest = max(1.0, *(task.flops_a_second for task in tasks))

        def saving(task: TaskProgress) -> float:
            gains = [gain for *_, gain in task.history[-_RECENT_BATCHES - 1 :]] or [task.gain]
            recent = (1 - gains[0] / gains[-1]) / _RECENT_BATCHES
            room = max(1 - task.flops_a_second / fastest, _LEAST_ROOM)
            hoped = _HOPE * room / (1 + (task.trials + task.earlier_trials) / 8)
            cost = (task.seconds_spent + usual) / (len(task.history) + 1)
            return task.share / task.gain * (recent + hoped) / max(cost, 1e-9)

        return max(tasks, key=saving)


@dataclass
class TuneResult:
    """`model_gain` is the whole model's speed with the database over that without, if it was measured."""

    tasks: list[TaskProgress]
    target: str
    threads: int
    budget: float
    seconds: float = 0.0
    model_gain: float | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def trials(self) -> int:
        return sum(task.trials for task in self.tasks)

    @property
    def gain(self) -> float:
        """What the kernels' gains add up to, each by its share of the time."""
        shares = sum(task.share for task in self.tasks)
        return shares / sum(task.share / task.gain for task in self.tasks) if shares else 1.0
