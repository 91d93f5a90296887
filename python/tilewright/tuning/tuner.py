"""Shares the time for tuning among the tasks."""

import copy
import time
from collections.abc import Callable, Sequence
from random import Random

from tilewright.errors import Error, ScheduleError
from tilewright.schedule import Schedule
from tilewright.tuning.context import MeasureCandidate, TuneContext, expect_list_of
from tilewright.tuning.measure.protocols import RunnerResult
from tilewright.tuning.progress import TaskProgress, TaskScheduler
from tilewright.tuning.search.strategy import SearchStrategy
from tilewright.tuning.space.generators import SpaceGenerator
from tilewright.tuning.trials import Bench, Trials

# Defaults are built and measured a few at a time, so that a short budget gets some of them.
_DEFAULTS_AT_ONCE = 16


class Tuner:
    def __init__(
        self,
        tasks: Sequence[TaskProgress],
        bench: Bench,
        space: SpaceGenerator,
        strategy: SearchStrategy,
        seed: int | None,
    ):
        self.trials = [Trials(task, bench) for task in tasks]
        self._bench, self._space, self._strategy, self._random = bench, space, strategy, Random(seed)
        self._searches: dict[Trials, tuple[TuneContext, SearchStrategy]] = {}

    def measure_defaults(self) -> None:
        """They give each task its weight."""
        for first in range(0, len(self.trials), _DEFAULTS_AT_ONCE):
            group = self.trials[first : first + _DEFAULTS_AT_ONCE]
            built = dict(
                zip(group, self._bench.build([each.build_input(None) for each in group]), strict=True)
            )
            ready = [each for each in group if built[each].error is None]
            for each in (each for each in group if each not in ready):
                each.start(RunnerResult(error=built[each].error))
            results = self._bench.run([each.default_input(built[each]) for each in ready])
            for each, result in zip(ready, results, strict=True):
                each.start(result)
                self._weigh()
                self._bench.changed()

    def _weigh(self) -> None:
        tasks = [each.progress for each in self.trials]
        total = sum(task.task.calls * task.default_seconds for task in tasks)
        for task in tasks:
            task.share = task.task.calls * task.default_seconds / total if total else 0.0

    def search(self, scheduler: TaskScheduler, start: float, deadline: Callable[[], float]) -> None:
        """`deadline()` comes sooner as there are more winners to check at the end."""
        try:
            while open_tasks := [each for each in self.trials if not each.progress.finished]:
                self._bench.deadline = deadline()
                if self._bench.is_late:
                    return
                chosen = scheduler.next_task([each.progress for each in open_tasks])
                trials = next((each for each in open_tasks if each.progress is chosen), None)
                if trials is None:
                    raise Error("the task scheduler must return one of the tasks that it is given")
                before = time.monotonic()
                self._try_batch(trials)
                chosen.seconds_spent += time.monotonic() - before
                chosen.history.append((time.monotonic() - start, chosen.trials, chosen.gain))
                self._bench.changed()
        finally:
            for _, strategy in self._searches.values():
                strategy.post_tuning()

    def _try_batch(self, trials: Trials) -> None:
        if trials not in self._searches and not self._begin(trials):
            return
        context, strategy = self._searches[trials]
        context.deadline = self._bench.deadline
        if (candidates := strategy.generate_measure_candidates()) is None:
            trials.progress.finished = not self._bench.is_late
        else:
            expect_list_of(MeasureCandidate, candidates, "generate_measure_candidates")
            strategy.notify_runner_results(trials.measure([each.sch.trace.as_json() for each in candidates]))

    def _begin(self, trials: Trials) -> bool:
        bench, random = self._bench, Random(self._random.getrandbits(63))
        postprocs = list(getattr(self._space, "postprocs", ()))
        context = TuneContext(
            trials.progress.task, bench.target, postprocs, bench.database, random, bench.deadline
        )
        trials.resume()
        try:
            spaces = self._space.generate_design_space(context)
        except ScheduleError as error:
            trials.progress.finished, trials.progress.problem = True, str(error)
            return False
        expect_list_of(Schedule, spaces, "generate_design_space")
        strategy = copy.copy(self._strategy)
        strategy.initialize_with_tune_context(context)
        strategy.pre_tuning(spaces)
        self._searches[trials] = context, strategy
        return True
