"""What the parts of the tuner are told about the task that they work on."""

from __future__ import annotations

import reprlib
import time
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Protocol

from tilewright.database.records import RecordStore
from tilewright.dialects.context import mlir_context
from tilewright.dialects.module import Module
from tilewright.errors import Error, ScheduleError
from tilewright.schedule import Schedule, Trace
from tilewright.symbolic import Dim, evaluate
from tilewright.targets import Target
from tilewright.tuning.tasks import ArgInfo, Task


class Postproc(Protocol):
    def apply(self, sch: Schedule, context: TuneContext) -> bool:
        """Finish a candidate whose decisions are made, or return False to reject it before it is built."""


@dataclass(frozen=True)
class MeasureCandidate:
    sch: Schedule
    args_info: tuple[ArgInfo, ...]


@dataclass
class TuneContext:
    """`deadline` is by `time.monotonic`: a part that could take long should stop there."""

    task: Task
    target: Target
    postprocs: list[Postproc] = field(default_factory=list)
    database: RecordStore | None = None
    random: Random = field(default_factory=Random)
    deadline: float = float("inf")

    @property
    def mod(self) -> Module:
        return self.task.mod

    @property
    def threads(self) -> int:
        return self.task.key.threads

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self.deadline

    def new_schedule(self) -> Schedule:
        (sch := self._unscheduled.copy()).seed(self.random.getrandbits(63))
        return sch

    @cached_property
    def _unscheduled(self) -> Schedule:
        """Copies share its reading of the kernel."""
        with mlir_context():
            (sch := Schedule(self.mod))._model("main")
        return sch

    def estimate(self, size: Dim) -> int:
        """Its value at the largest sample."""
        return evaluate(size, self.task.sizes[-1])

    def candidate(self, trace: Trace) -> MeasureCandidate | None:
        """Replay a trace, sampling where it has no decision, and postprocess. None if it is rejected."""
        sch = self.new_schedule()
        try:
            trace.apply_to_schedule(sch, remove_postproc=True)
            sch.enter_postproc()
            accepted = all(postproc.apply(sch, self) for postproc in self.postprocs)
        except ScheduleError:
            return None
        return MeasureCandidate(sch, self.task.args_info) if accepted else None


def expect_list_of(kind: type, returned: object, method: str) -> None:
    """For what a part of the user's own gives."""
    if not isinstance(returned, list | tuple) or not all(isinstance(each, kind) for each in returned):
        raise Error(f"{method} must return a list of {kind.__name__}s, not {reprlib.repr(returned)}")
