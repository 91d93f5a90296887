"""Models that guess how fast a candidate is, from those that were measured."""

import weakref
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tilewright.database.records import Key
from tilewright.errors import Error
from tilewright.tuning.context import MeasureCandidate, TuneContext
from tilewright.tuning.measure.protocols import RunnerResult
from tilewright.tuning.search.features import features

_PARAMETERS = {
    "max_depth": 5,
    "eta": 0.2,
    "min_child_weight": 0,
    "lambda": 0.5,
    "colsample_bytree": 0.6,
    "max_bin": 64,
    "nthread": 1,
    "verbosity": 0,
}
_TREES = 50
# It is fitted again once the data has grown by this share, which keeps the fitting linear in all.
_GROWTH = 0.02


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


class XGBModel(RandomModel):
    """Gradient-boosted trees that predict a candidate's speed as a share of the best of its task."""

    def __init__(self) -> None:
        try:
            import xgboost
        except ImportError:
            raise Error("the cost model needs xgboost, from the tune extra: pip install '.[tune]'") from None
        self._xgboost, self._booster, self._fitted = xgboost, None, 0
        self._rows: list[tuple[Key, list[float], float]] = []
        self._features = weakref.WeakKeyDictionary[Any, list[float]]()

    def update(
        self, context: TuneContext, candidates: Sequence[MeasureCandidate], results: Sequence[RunnerResult]
    ) -> None:
        for candidate, result in zip(candidates, results, strict=True):
            self._rows.append((context.task.key, self._features_of(candidate, context), result.speed))

    def predict(self, context: TuneContext, candidates: Sequence[MeasureCandidate]) -> Sequence[float]:
        if len(self._rows) > self._fitted * (1 + _GROWTH):
            self._fit()
        if self._booster is None or not candidates:
            return super().predict(context, candidates)
        table = np.array([self._features_of(candidate, context) for candidate in candidates], np.float32)
        return list(map(float, self._booster.inplace_predict(table)))

    def _features_of(self, candidate: MeasureCandidate, context: TuneContext) -> list[float]:
        if candidate.sch not in self._features:
            self._features[candidate.sch] = features(candidate.sch, context)
        return self._features[candidate.sch]

    def _fit(self) -> None:
        best: dict[Key, float] = {}
        for key, _, speed in self._rows:
            best[key] = max(best.get(key, 1e-9), speed)
        labels = np.array([speed / best[key] for key, _, speed in self._rows])
        table = np.array([row for _, row, _ in self._rows], np.float32)
        # It matters more to tell the fast ones apart.
        data = self._xgboost.DMatrix(table, labels, weight=labels + 0.2, nthread=1)
        self._booster, self._fitted = self._xgboost.train(_PARAMETERS, data, _TREES), len(self._rows)
