"""A search that breeds from the fastest candidates, and measures those that a cost model likes."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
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
from tilewright.tuning.search.strategy import ReplayTrace, checked_count, is_late, program_identity

_PARENTS = 6
_GENERATIONS = 2
# The share of each population that is drawn from the whole space, and of each batch that ignores the model.
_NEWCOMERS, _EXPLORED = 0.25, 0.125
# Each costs a replay, so a long history gives its fastest and a sample of the rest.
_MOST_RECALLED = 96


@dataclass(frozen=True)
class _Scored:
    candidate: MeasureCandidate
    score: float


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
            if is_late(context):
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
        self._best += [_Scored(candidate, result.speed) for candidate, result in measured if result.speed]
        self._best = _highest(self._best, _PARENTS)

    def _choose(self, count: int) -> list[MeasureCandidate]:
        explored = int(count * _EXPLORED + self.context.random.random())
        pool = _highest(self._population(), 2 * count) if self._best and count else []
        chosen = [each.candidate for each in pool[: count - explored]]
        self._waiting = [each.candidate for each in pool[len(chosen) :]]
        self._tried.update(program_identity(each.sch) for each in chosen)
        self._measuring = chosen + self._draw(count - len(chosen), self._tried)
        return self._measuring

    def _population(self) -> list[_Scored]:
        known = set(self._tried)
        waiting = [each for each in self._waiting if program_identity(each.sch) not in known]
        known.update(program_identity(each.sch) for each in [*waiting, *(b.candidate for b in self._best)])
        population = self._scored(waiting + self._draw(int(self.population_size * _NEWCOMERS), known))
        parents, brood = self._best, -(-int(self.population_size * (1 - _NEWCOMERS)) // _GENERATIONS)
        for _ in range(_GENERATIONS):
            population += self._scored(self._children(parents, brood, known))
            parents = _highest(population, _PARENTS) or parents
        return population

    def _children(
        self, parents: Sequence[_Scored], count: int, known: set[Hashable]
    ) -> list[MeasureCandidate]:
        context, children = self.context, list[MeasureCandidate]()
        weights = [1 / rank for rank in range(1, len(parents) + 1)]
        for _ in range(2 * count):
            if len(children) == count or is_late(context):
                break
            trace = context.random.choices(parents, weights)[0].candidate.sch.trace.simplified(True)
            for _ in range(context.random.choice((1, 1, 2, 3))):
                mutated = (m.apply(trace, context.random) for m in _shuffled(self.mutators, context.random))
                trace = next((each for each in mutated if each is not None), trace)
            child = context.candidate(trace)
            if child is not None and (identity := program_identity(child.sch)) not in known:
                known.add(identity)
                children.append(child)
        return children

    def _scored(self, candidates: list[MeasureCandidate]) -> list[_Scored]:
        scores = self.cost_model.predict(self.context, candidates) if candidates else []
        return [_Scored(*pair) for pair in zip(candidates, scores, strict=True)]


def _highest(scored: Sequence[_Scored], count: int) -> list[_Scored]:
    return sorted(scored, key=lambda each: -each.score)[:count]


def _shuffled(mutators: Sequence[Mutator], random: Random) -> list[Mutator]:
    return random.sample(mutators, len(mutators))


def _default_model() -> CostModel:
    try:
        return XGBModel()
    except Error as error:
        warnings.warn(f"{error}; the search goes on without one", stacklevel=3)
        return RandomModel()
