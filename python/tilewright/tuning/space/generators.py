"""A design space is a schedule whose trace has sampling steps. These make them."""

from collections.abc import Callable, Sequence
from typing import Protocol

from tilewright.errors import Error, ScheduleError
from tilewright.schedule import BlockRV, Schedule
from tilewright.tuning.context import Postproc, TuneContext, expect_list_of
from tilewright.tuning.space.estimates import model_of
from tilewright.tuning.space.marks import ApplyMarks, ParallelizeVectorizeUnroll
from tilewright.tuning.space.multi_level_tiling import MultiLevelTiling
from tilewright.tuning.space.rejections import FitRegisters, LimitCodeSize, LimitRecomputation
from tilewright.tuning.space.rules import AddRFactor, AutoInline, RandomComputeLocation, SpatialTiling

# The variants of a kernel's blocks multiply.
_MOST_SPACES = 16


class SpaceGenerator(Protocol):
    @property
    def postprocs(self) -> Sequence[Postproc]:
        """They run on each candidate, in order."""

    def generate_design_space(self, context: TuneContext) -> list[Schedule]:
        """With none, the task keeps its default schedule."""


class ScheduleRule(Protocol):
    def apply(self, sch: Schedule, block: BlockRV, context: TuneContext) -> list[Schedule]:
        """The variants to go on with: `[sch]`, changed or not, or copies of it."""


class ScheduleFn:
    """The space of a function that takes a `Schedule` and samples in it. It may return several copies.

    A kernel on which it raises a `ScheduleError` is not tuned.
    """

    def __init__(
        self,
        function: Callable[[Schedule], Schedule | Sequence[Schedule] | None],
        postprocs: Sequence[Postproc] = (),
    ):
        if not callable(function):
            raise Error(f"ScheduleFn takes a function of a Schedule, not {type(function).__name__}")
        self._function, self.postprocs = function, postprocs

    def generate_design_space(self, context: TuneContext) -> list[Schedule]:
        returned = self._function(sch := context.new_schedule())
        spaces = [sch] if returned is None else returned if isinstance(returned, list | tuple) else [returned]
        if others := [each for each in spaces if not isinstance(each, Schedule)]:
            raise Error(f"a schedule function returns None, a Schedule or a list of them, not {others[0]!r}")
        return [each for each in spaces if isinstance(each, Schedule)]


class PostOrderApply:
    """The spaces that come of applying each rule in turn to every block, consumers first."""

    def __init__(
        self, rules: Sequence[ScheduleRule] | None = None, postprocs: Sequence[Postproc] | None = None
    ):
        self.rules = list(_default_rules() if rules is None else rules)
        self.postprocs = list(_default_postprocs() if postprocs is None else postprocs)

    def generate_design_space(self, context: TuneContext) -> list[Schedule]:
        spaces = [context.new_schedule()]
        for rule in self.rules:
            spaces = [found for sch in spaces for found in _on_each_block(rule, sch, context)]
            spaces = _thinned(spaces, context)
        return spaces


def _on_each_block(rule: ScheduleRule, start: Schedule, context: TuneContext) -> list[Schedule]:
    spaces = [start]
    for name in reversed(list(model_of(start).computed)):
        spaces = _thinned([found for sch in spaces for found in _variants(rule, sch, name, context)], context)
    return spaces


def _variants(rule: ScheduleRule, sch: Schedule, name: str, context: TuneContext) -> list[Schedule]:
    if context.is_late:  # The spaces of a kernel of many blocks, such as attention, take seconds.
        return []
    if name not in model_of(sch).blocks:
        return [sch]
    changed = sch.copy()
    try:
        variants = rule.apply(changed, changed.get_block(name), context)
    except ScheduleError:
        return [sch]
    expect_list_of(Schedule, variants, f"{type(rule).__name__}.apply")
    return variants


def _thinned(spaces: list[Schedule], context: TuneContext) -> list[Schedule]:
    """Rules give their likeliest variant first."""
    if len(spaces) <= _MOST_SPACES:
        return spaces
    return [spaces[0], *context.random.sample(spaces[1:], _MOST_SPACES - 1)]


def _default_rules() -> list[ScheduleRule]:
    return [
        AutoInline(),
        AddRFactor(),
        MultiLevelTiling(),
        SpatialTiling(),
        RandomComputeLocation(),
        ParallelizeVectorizeUnroll(),
    ]


def _default_postprocs() -> list[Postproc]:
    return [LimitRecomputation(), ApplyMarks(), FitRegisters(), LimitCodeSize()]
