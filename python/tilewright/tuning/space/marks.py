"""Which loops are parallel, vectorized and unrolled. A rule samples the limits, and a postprocessor marks.

A mark has to wait until the tile sizes and places are decided, since it depends on the loops that are left.
"""

from contextlib import suppress

from tilewright.dialects.loop.analysis import Block
from tilewright.errors import ScheduleError
from tilewright.schedule import BlockRV, LoopRV, Schedule
from tilewright.schedule.tiling import last_axis, reduces_along_rows
from tilewright.tuning.context import TuneContext
from tilewright.tuning.space.estimates import Estimates, loop_of, model_of, name_of, own_loops
from tilewright.tuning.space.rules import sample

_JOBS, _UNROLL = "tune.jobs_per_thread", "tune.unroll"


class ParallelizeVectorizeUnroll:
    """Samples how many jobs a thread gets at least, and how many copies of a block unrolling may make."""

    def apply(self, sch: Schedule, block: BlockRV, context: TuneContext) -> list[Schedule]:
        model = model_of(sch)
        if name_of(sch, block) == list(model.computed)[-1]:
            sch.annotate(block, _JOBS, sample(sch, (1, 4, 16, 64) if context.threads > 1 else [1]))
            is_tiled = any(loop.kind == "unroll" for nest in model.nests.values() for loop in nest.loops)
            sch.annotate(block, _UNROLL, sample(sch, [1] if is_tiled else (1, 4, 16)))
        return [sch]


class ApplyMarks:
    """Marks loops as `ParallelizeVectorizeUnroll` asked, and leaves those that a rule has marked."""

    def apply(self, sch: Schedule, context: TuneContext) -> bool:
        limits = {}
        for name, nest in model_of(sch).nests.items():
            for key, value in nest.annotations:
                if key in (_JOBS, _UNROLL):
                    limits[key] = value
                    sch.unannotate(sch.get_block(name), key)
        for name, block in model_of(sch).blocks.items() if limits else ():
            loops = own_loops(sch, sch.get_block(name))
            if not any(loop_of(sch, loop).kind == "vectorize" for loop in loops):
                loops = _vectorize(sch, block, loops, context)
                _unroll(sch, loops, limits.get(_UNROLL, 1))
            if model_of(sch).home(name) is None:
                _parallelize(sch, loops, limits.get(_JOBS, 1) * context.threads, context)
        return True


def _innermost(sch: Schedule, loops: list[LoopRV]) -> list[LoopRV]:
    """Those that have no other block inside them."""
    hosts = [k for k, loop in enumerate(loops) if model_of(sch).guests(loop_of(sch, loop))]
    return loops[hosts[-1] + 1 :] if hosts else loops


def _vectorize(sch: Schedule, block: Block, loops: list[LoopRV], context: TuneContext) -> list[LoopRV]:
    """Return the loops in their new order."""
    if block.is_explicit:
        return loops
    axis = len(block.axes) - 1 if reduces_along_rows(block, context.target) else last_axis(block)
    free, model = _innermost(sch, loops), model_of(sch)
    along = [loop for loop in free if [tile.axis for tile in model.tiles(loop_of(sch, loop))] == [axis]]
    if not along:
        return loops
    order = [*(loop for loop in free if loop is not along[-1]), along[-1]]
    try:
        with sch._all_or_nothing():
            sch.reorder(*order)
            sch.vectorize(along[-1])
    except ScheduleError:
        return loops
    return [*loops[: len(loops) - len(free)], *order]


def _unroll(sch: Schedule, loops: list[LoopRV], copies: int) -> None:
    for handle in reversed(_innermost(sch, loops)):
        extent = model_of(sch).extent(loop := loop_of(sch, handle))
        if loop.kind or extent == 1:
            continue
        if not isinstance(extent, int) or not 0 < extent <= copies:
            return
        copies //= extent
        with suppress(ScheduleError):
            sch.unroll(handle)


def _parallelize(sch: Schedule, loops: list[LoopRV], jobs: int, context: TuneContext) -> None:
    """Even for one thread, since a saved model may later be given more."""
    estimates, found = Estimates(sch, context), 1
    for handle in loops:
        loop = loop_of(sch, handle)
        if loop.kind or not estimates.model.is_spatial(loop) or (found >= jobs and found > 1):
            return
        if estimates.model.extent(loop) != 1 or estimates.model.guests(loop):
            sch.parallel(handle)
        found *= estimates.extent(loop)
        if estimates.model.guests(loop):
            return
