"""Models that guess how fast a candidate is, from those that were measured."""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tilewright.database.records import Key
from tilewright.errors import Error
from tilewright.tuning.context import MeasureCandidate, TuneContext
from tilewright.tuning.measure.protocols import RunnerResult
from tilewright.tuning.search.features import features
from tilewright.tuning.search.first_guess import guessed_time
from tilewright.tuning.search.gpu_features import gpu_features, guessed_gpu_time
from tilewright.tuning.space.estimates import Estimates

_PARAMETERS = {
    "max_depth": 4,
    "eta": 0.2,
    "min_child_weight": 0,
    "lambda": 2,
    "colsample_bynode": 0.3,
    "max_bin": 64,
    "nthread": 1,
    "verbosity": 0,
}
_TREES = 50
# It is fitted again once the data has grown by this share, which keeps the fitting linear in all.
_GROWTH = 0.02
# A failure counts as this share of the default's speed.
_LEAST_SPEED = 0.01


class CostModel(Protocol):
    """One model serves all the tasks of a run."""

    def update(
        self, context: TuneContext, candidates: Sequence[MeasureCandidate], results: Sequence[RunnerResult]
    ) -> None: ...

    def predict(self, context: TuneContext, candidates: Sequence[MeasureCandidate]) -> Sequence[float]:
        """A score for each. Higher is faster."""


class RandomModel:
    """Knows nothing, so that a search just tries the neighbors of the best."""

    def update(
        self, context: TuneContext, candidates: Sequence[MeasureCandidate], results: Sequence[RunnerResult]
    ) -> None:
        pass

    def predict(self, context: TuneContext, candidates: Sequence[MeasureCandidate]) -> Sequence[float]:
        return [context.random.random() for _ in candidates]


@dataclass(frozen=True)
class _Description:
    features: list[float]
    # The logarithm of a speed.
    guess: float


class XGBModel:
    """Gradient-boosted trees that learn by what factor a candidate's speed differs from a first guess.

    The guess ranks candidates before any is measured, and leaves a few dozen trials much less to teach.
    """

    def __init__(self) -> None:
        try:
            import xgboost
        except ImportError:
            raise Error(
                "the cost model needs xgboost, from the tune extra: pip install 'tilewright[tune]'"
            ) from None
        self._xgboost, self._booster, self._fitted = xgboost, None, 0
        self._measured: dict[Key, list[tuple[_Description, float]]] = {}
        self._descriptions = weakref.WeakKeyDictionary[Any, _Description]()

    def update(
        self, context: TuneContext, candidates: Sequence[MeasureCandidate], results: Sequence[RunnerResult]
    ) -> None:
        for candidate, result in zip(candidates, results, strict=True):
            row = self._describe(candidate, context), max(result.speed, _LEAST_SPEED)
            self._measured.setdefault(context.task.key, []).append(row)

    def predict(self, context: TuneContext, candidates: Sequence[MeasureCandidate]) -> Sequence[float]:
        if (count := sum(map(len, self._measured.values()))) > self._fitted * (1 + _GROWTH):
            self._booster, self._fitted = self._fit(), count
        described = [self._describe(candidate, context) for candidate in candidates]
        scores = np.array([each.guess for each in described])
        if self._booster is not None and described:
            scores += self._booster.inplace_predict(
                np.array([each.features for each in described], "float32")
            )
        return list(map(float, scores))

    def _describe(self, candidate: MeasureCandidate, context: TuneContext) -> _Description:
        if candidate.sch not in self._descriptions:
            estimates = Estimates(candidate.sch, context)
            if (gpu := context.target.gpu) is None:
                figures, guess = features(estimates, context), guessed_time(estimates, context)
            else:
                figures, guess = gpu_features(estimates, gpu), guessed_gpu_time(estimates, gpu)
            self._descriptions[candidate.sch] = _Description(figures, -math.log(guess))
        return self._descriptions[candidate.sch]

    def _fit(self) -> Any:
        table, labels, weights = list[list[float]](), list[float](), list[float]()
        for rows in self._measured.values():
            speeds = np.array([speed for _, speed in rows])
            errors = np.log(speeds) - [each.guess for each, _ in rows]
            # It matters more to tell the fast ones apart.
            importance = speeds / speeds.max() + 0.2
            table += [each.features for each, _ in rows]
            labels += list(errors - np.average(errors, weights=importance))
            weights += list(importance)
        data = self._xgboost.DMatrix(np.array(table, np.float32), labels, weight=weights, nthread=1)
        return self._xgboost.train(_PARAMETERS, data, _TREES)
