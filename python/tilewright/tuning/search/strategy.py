"""The protocol of a search, and the simplest one."""

import json
from collections.abc import Hashable, Sequence
from typing import Protocol

from tilewright.errors import Error
from tilewright.schedule import Schedule, Trace
from tilewright.tuning.context import MeasureCandidate, TuneContext
from tilewright.tuning.measure.protocols import RunnerResult
from tilewright.tuning.space.estimates import model_of

# After so many draws in a row that are rejected or known, a space is taken to have nothing more.
PATIENCE = 100


class SearchStrategy(Protocol):
    """`tune` makes a shallow copy for each task, so a task's state belongs in the first two methods."""

    def initialize_with_tune_context(self, context: TuneContext) -> None: ...

    def pre_tuning(self, design_spaces: Sequence[Schedule]) -> None: ...

    def generate_measure_candidates(self) -> list[MeasureCandidate] | None:
        """None when the search is finished."""

    def notify_runner_results(self, results: Sequence[RunnerResult]) -> None:
        """One for each of the last candidates, in order."""

    def post_tuning(self) -> None: ...


class ReplayTrace:
    """Replays the design spaces with new random decisions."""

    def __init__(self, num_trials_per_iter: int = 8, num_trials_total: int | None = None):
        self.num_trials_per_iter = checked_count("num_trials_per_iter", num_trials_per_iter)
        self.num_trials_total = (
            None if num_trials_total is None else checked_count("num_trials_total", num_trials_total, 0)
        )
        self._context: TuneContext | None = None
        self._spaces: list[Trace] | None = None

    def initialize_with_tune_context(self, context: TuneContext) -> None:
        self._context = context

    def pre_tuning(self, design_spaces: Sequence[Schedule]) -> None:
        self._spaces = [Trace(sch.trace.insts) for sch in design_spaces]
        self._trials, self._tried = 0, set[Hashable]()

    def generate_measure_candidates(self) -> list[MeasureCandidate] | None:
        self._expect_ready()
        total, most = self.num_trials_total, self.num_trials_per_iter
        candidates = self._choose(most if total is None else min(most, total - self._trials))
        self._trials += len(candidates)
        return candidates or None

    def notify_runner_results(self, results: Sequence[RunnerResult]) -> None:
        pass

    def post_tuning(self) -> None:
        self._spaces = None

    @property
    def context(self) -> TuneContext:
        return self._expect_ready()

    def _expect_ready(self) -> TuneContext:
        if self._context is None or self._spaces is None:
            raise Error("call initialize_with_tune_context and then pre_tuning first")
        return self._context

    def _choose(self, count: int) -> list[MeasureCandidate]:
        """A small space is gone through before any of it is given again, and only a total forces that."""
        chosen = self._draw(count, self._tried)
        while self.num_trials_total is not None and len(chosen) < count and (again := self._draw(1, set())):
            chosen += again
        return chosen

    def _draw(self, count: int, known: set[Hashable]) -> list[MeasureCandidate]:
        """Random candidates that are not `known`, and then are."""
        found: list[MeasureCandidate] = []
        context, misses = self.context, 0
        while self._spaces and len(found) < count and misses < PATIENCE and not context.is_late:
            candidate = context.candidate(context.random.choice(self._spaces))
            misses += 1
            if candidate is not None and (identity := program_identity(candidate.sch)) not in known:
                known.add(identity)
                found.append(candidate)
                misses = 0
        return found


def checked_count(name: str, value: int, least: int = 1) -> int:
    if not isinstance(value, int) or value < least:
        raise Error(f"{name} must be a whole number from {least}, not {value!r}")
    return value


def program_identity(sch: Schedule) -> Hashable:
    """Equal for decisions that come to the same loops, as when two tile sizes both cover an axis."""
    model, parts = model_of(sch), []
    for name, nest in model.nests.items():
        extents = model.extents(name)
        loops = tuple(
            (
                frozenset(tile.axis for tile in nest.sources[loop.identity]),
                extents[loop.identity],
                loop.kind,
                loop.annotations,
            )
            for loop in nest.loops
            if extents[loop.identity] != 1
        )
        depth = sum(model.extent(loop) != 1 for loop in model.outer_loops(name))
        parts.append((name, model.blocks[name].extents, loops, depth, nest.annotations, nest.intrinsic))
    layouts = [inst.attrs for inst in sch.trace.insts if inst.kind.name == "TransformLayout"]
    return frozenset(parts), json.dumps(layouts)
