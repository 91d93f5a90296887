"""What builders and runners take and give."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from tilewright.database.records import Record, mean_speed
from tilewright.targets import Target
from tilewright.tuning.tasks import ArgInfo, Sizes

# The error of a job that the end of the budget cut short. It says nothing about the candidate.
OUT_OF_TIME = "the time for tuning ran out"


@dataclass(frozen=True)
class BuilderInput:
    """A kernel's text and a trace in JSON form, or None for the default rules.

    `intrinsics` has the description and the code of each that the trace names.
    """

    kernel: str
    trace: Any
    target: Target
    intrinsics: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class BuilderResult:
    """An object file that defines `symbol`, or else an error. For a GPU it is device code, with a plan."""

    object_code: bytes = b""
    symbol: str = ""
    error: str | None = None
    launch_plan: str = ""


@dataclass(frozen=True)
class RunnerInput:
    """A candidate to check against the default, and then to time in turns with it for some `rounds`."""

    candidate: BuilderResult
    default: BuilderResult
    args_info: tuple[ArgInfo, ...]
    sizes: tuple[Sizes, ...]
    target: Target
    threads: int
    weight_bytes: int = 0
    rounds: int = 5


@dataclass(frozen=True)
class RunnerResult:
    """For each sample size, the seconds of a call and the default's time over that. Or else an error."""

    seconds: tuple[float, ...] = ()
    speeds: tuple[float, ...] = ()
    error: str | None = None

    @property
    def speed(self) -> float:
        """The geometric mean of the speeds, or 0 after an error."""
        return mean_speed(self.speeds)


def result_of(record: Record) -> RunnerResult:
    return RunnerResult(tuple(record.seconds), tuple(record.speeds), record.error)


class Builder(Protocol):
    def build(self, inputs: Sequence[BuilderInput], deadline: float) -> list[BuilderResult]:
        """What is not done by `deadline`, a `time.monotonic`, gets the error `OUT_OF_TIME`."""


class Runner(Protocol):
    def run(self, inputs: Sequence[RunnerInput], deadline: float) -> list[Future[RunnerResult]]:
        """Return at once. The tuner starts no build until all the futures are done."""
