"""A search that breeds from the fastest candidates, and measures those that a cost model likes."""

import math
import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from tilewright.database.records import mean_speed
from tilewright.errors import Error, ScheduleError
from tilewright.schedule import Schedule, Trace
from tilewright.tuning.context import MeasureCandidate
from tilewright.tuning.measure.protocols import OUT_OF_TIME, RunnerResult, result_of
from tilewright.tuning.search.cost_model import CostModel, RandomModel, XGBModel
from tilewright.tuning.search.mutators import (
    MutateCategorical,
    MutateComputeLocation,
    MutateTileSize,
    Mutator,
)
from tilewright.tuning.search.sketches import crossed, sketch_of
from tilewright.tuning.search.strategy import ReplayTrace, checked_count, program_identity

# The fastest so many are parents, and so is the fastest of each sketch.
_PARENTS = 4
_GENERATIONS = 2
# The share of each population that is drawn from the whole space, and of each batch that ignores the model.
_NEWCOMERS, _EXPLORED = 0.25, 0.125
# The share of children that get their parents' decisions in a sketch that is drawn anew.
_CROSSED = 0.4
# Each sketch is due this many trials for each unit of the square root of all trials.
_DUE = 0.5
# Each costs a replay, so a long history gives its fastest and a sample of the rest.
_MOST_RECALLED = 96


@dataclass(frozen=True, eq=False)
class _Scored:
    candidate: MeasureCandidate
    score: float

    @cached_property
    def sketch(self) -> Hashable:
        return sketch_of(self.candidate.sch.trace)


class EvolutionarySearch(ReplayTrace):
    """Each batch is the best of `population_size` new candidates, by the cost model.

    The first parents, and the model's first lessons, are the task's records in the database.
    """

    def __init__(
        self,
        num_trials_per_iter: int = 16,
        num_trials_total: int | None = None,
        *,
        population_size: int = 48,
        cost_model: CostModel | None = None,
        mutators: Sequence[Mutator] | None = None,
    ):
        super().__init__(num_trials_per_iter, num_trials_total)
        self.population_size = checked_count("population_size", population_size)
        self.cost_model = _default_model() if cost_model is None else cost_model
        standard: list[Mutator] = [MutateCategorical(), MutateTileSize(), MutateComputeLocation()]
        self.mutators = standard if mutators is None else list(mutators)

    def pre_tuning(self, design_spaces: Sequence[Schedule]) -> None:
        super().pre_tuning(design_spaces)
        self._best: list[_Scored] = []
        self._visits = Counter[Hashable]()
        self._waiting: list[MeasureCandidate] = []
        self._measuring: list[MeasureCandidate] = []
        self._learn(self._recall())

    def notify_runner_results(self, results: Sequence[RunnerResult]) -> None:
        if len(results) != len(self._measuring):
            raise Error(
                f"expected a result for each of {len(self._measuring)} candidates, not {len(results)}"
            )
        self._learn(
            [pair for pair in zip(self._measuring, results, strict=True) if pair[1].error != OUT_OF_TIME]
        )
        self._measuring = []

    def _recall(self) -> list[tuple[MeasureCandidate, RunnerResult]]:
        """A record from other sample sizes teaches too, but its candidate is still worth measuring."""
        context, found = self.context, dict[Hashable, tuple[MeasureCandidate, RunnerResult]]()
        records = context.database.records(context.task.key) if context.database else []
        stored = sorted((r for r in records if r.trace is not None), key=lambda r: -mean_speed(r.speeds))
        fastest, rest = stored[: _MOST_RECALLED // 2], stored[_MOST_RECALLED // 2 :]
        for record in fastest + context.random.sample(rest, min(len(rest), _MOST_RECALLED // 2)):
            if context.is_late:
                break
            try:
                Trace.apply_json_to_schedule(record.trace, sch := context.new_schedule())
            except ScheduleError:
                continue
            identity, result = program_identity(sch), result_of(record)
            found.setdefault(identity, (MeasureCandidate(sch, context.task.args_info), result))
            if tuple(record.sizes) == context.task.sizes:
                self._tried.add(identity)
        return list(found.values())

    def _learn(self, measured: Sequence[tuple[MeasureCandidate, RunnerResult]]) -> None:
        if measured:
            self.cost_model.update(
                self.context, [each for each, _ in measured], [each for _, each in measured]
            )
        scored = [_Scored(candidate, result.speed) for candidate, result in measured]
        self._visits.update(each.sketch for each in scored)
        self._best = _parents(self._best + [each for each in scored if each.score])

    def _choose(self, count: int) -> list[MeasureCandidate]:
        guided = count - int(count * _EXPLORED + self.context.random.random())
        pool = _ranked(self._population()) if guided else []
        chosen = self._neglected(pool, guided)[: math.ceil(guided / 2) if self._best else guided]
        chosen += _varied([each for each in pool if each not in chosen])[: guided - len(chosen)]
        self._waiting = [each.candidate for each in pool if each not in chosen][:count]
        self._tried.update(program_identity(each.candidate.sch) for each in chosen)
        self._measuring = [each.candidate for each in chosen] + self._draw(count - len(chosen), self._tried)
        return self._measuring

    def _neglected(self, pool: Sequence[_Scored], count: int) -> list[_Scored]:
        """The best of each sketch that has had too few trials: the model knows little of those."""
        due = _DUE * math.sqrt(self._visits.total() + count)
        owed = [each for each in _first_of_each_sketch(pool) if self._visits[each.sketch] < due]
        return sorted(owed, key=lambda each: self._visits[each.sketch])

    def _population(self) -> list[_Scored]:
        known = set(self._tried)
        waiting = [each for each in self._waiting if program_identity(each.sch) not in known]
        known.update(program_identity(each.sch) for each in [*waiting, *(b.candidate for b in self._best)])
        newcomers = int(self.population_size * _NEWCOMERS) if self._best else -(-self.population_size // 2)
        population = self._scored(waiting + self._draw(newcomers, known))
        parents, brood = self._best, -(-(self.population_size - newcomers) // _GENERATIONS)
        for _ in range(_GENERATIONS):
            if parents := parents or _parents(population):
                population += self._scored(self._children(parents, brood, known))
            parents = _parents(population)
        return population

    def _children(
        self, parents: Sequence[_Scored], count: int, known: set[Hashable]
    ) -> list[MeasureCandidate]:
        context, children = self.context, list[MeasureCandidate]()
        traces = [each.candidate.sch.trace.simplified(True) for each in parents]
        for _ in range(2 * count):
            if len(children) == count or context.is_late:
                break
            child = context.candidate(self._offspring(traces, context.random))
            if child is not None and (identity := program_identity(child.sch)) not in known:
                known.add(identity)
                children.append(child)
        return children

    def _offspring(self, parents: Sequence[Trace], random: Random) -> Trace:
        """The parents are in order, the best first."""
        trace, other = random.choices(parents, [1 / rank for rank in range(1, len(parents) + 1)], k=2)
        if self._spaces and random.random() < _CROSSED:
            trace = crossed(random.choice(self._spaces), random.choice([[trace], [trace, other]]), random)
            if random.random() < 0.5:
                return trace
        for _ in range(random.choice((1, 1, 2, 3))):
            mutated = (mutator.apply(trace, random) for mutator in _shuffled(self.mutators, random))
            trace = next((each for each in mutated if each is not None), trace)
        return trace

    def _scored(self, candidates: list[MeasureCandidate]) -> list[_Scored]:
        scores = self.cost_model.predict(self.context, candidates) if candidates else []
        return [_Scored(*pair) for pair in zip(candidates, scores, strict=True)]


def _ranked(scored: Sequence[_Scored]) -> list[_Scored]:
    return sorted(scored, key=lambda each: -each.score)


def _first_of_each_sketch(scored: Sequence[_Scored]) -> list[_Scored]:
    first: dict[Hashable, _Scored] = {}
    for each in scored:
        first.setdefault(each.sketch, each)
    return list(first.values())


def _parents(scored: Sequence[_Scored]) -> list[_Scored]:
    ranked = _ranked(scored)
    return list(dict.fromkeys(ranked[:_PARENTS] + _first_of_each_sketch(ranked)))


def _varied(ranked: Sequence[_Scored]) -> list[_Scored]:
    """Of those that the model can't tell apart, all but one go to the end."""
    first = {(each.sketch, each.score): each for each in reversed(ranked)}
    return sorted(ranked, key=lambda each: first[each.sketch, each.score] is not each)


def _shuffled(mutators: Sequence[Mutator], random: Random) -> list[Mutator]:
    return random.sample(mutators, len(mutators))


def _default_model() -> CostModel:
    try:
        return XGBModel()
    except Error as error:
        warnings.warn(f"{error}; the search goes on without one", stacklevel=3)
        return RandomModel()
