"""What must hold after every step. Any step could break any of it, so it is checked in one place."""

import math

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import AxisKind, Block
from tilewright.dialects.loop.ops import MAX_UNROLL
from tilewright.errors import ScheduleError
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Loop
from tilewright.schedule.steps.tensorize import check_tensorized

_MAX_COPIES = 1024


def settle(model: Model) -> Model:
    """Refuse the model, or return it with a loop for each axis that a region has grown along."""
    for name in reversed(list(model.computed)):
        check_placement(model, name)
    for name, block in model.blocks.items():
        nest = model.nests[name]
        walked = {tile.axis for tile in nest.tiles}
        missing = {
            k: block.axis_names[k] for k, n in enumerate(model.region(name)) if n != 1 and k not in walked
        }
        if missing and nest.intrinsic is None:
            model = model.with_nest(name, nest.with_axes(missing))
    for name, nest in model.nests.items():
        _check_vectorized(model, name)
        _check_unrolled(model, name)
        _check_reduced_across_threads(model, name)
        for loop in nest.loops:
            # `reverse_compute_at` can hand a marked loop to a block that sums along it.
            if loop.kind == "parallel" or (loop.thread and loop.kind != "reduce"):
                expect_independent(model, loop)
        if nest.intrinsic is not None:
            check_tensorized(model, name)
    return model


def check_placement(model: Model, block: str) -> None:
    if model.nests[block].at is None:
        return
    if (home := model.home(block)) is None:
        raise ScheduleError(f'block "{block}" is computed at a loop that this step would remove')
    if model.blocks[block].is_output:
        raise ScheduleError(f'block "{block}" is an output, so all of it has to be computed, and once')
    if not (reads := model.reads_of(block)):
        raise ScheduleError(f'nothing reads block "{block}"')
    host = model.owner(home)
    for consumer, read in reads:
        if home not in model.all_loops(consumer):
            raise ScheduleError(f'block "{consumer}" reads block "{block}" outside loop {home.name}')
        if read.window is None:
            raise ScheduleError(
                f'what block "{consumer}" needs of "{block}" is not known: one is explicit, or empty'
            )
    if all(home != band.loops[-1] for band in model.nests[host].bands):
        raise ScheduleError(
            f'block "{block}" can\'t be computed at {home.name}, whose iterations cover no rectangle, '
            "since it is a part of a fused loop, or is out of the order of its split"
        )
    if may_be_copied(model, host):
        raise ScheduleError(
            f'block "{host}" may be computed once for each reader, so "{block}" can\'t go inside it'
        )


def may_be_copied(model: Model, block: str) -> bool:
    if model.nests[block].at is None:
        return False
    uses = {(consumer, read.window) for consumer, read in model.reads_of(block)}
    return len(uses) > 1 or any(may_be_copied(model, consumer) for consumer, _ in uses)


def _check_vectorized(model: Model, block: str) -> None:
    nest = model.nests[block]
    vectorized = [loop for loop in nest.loops if loop.kind == "vectorize"]
    if len(vectorized) > 1:
        names = " and ".join(loop.name for loop in vectorized)
        raise ScheduleError(f'block "{block}" can have one vectorized loop, not {names}; fuse them')
    for loop in vectorized:
        for inner in nest.loops[nest.loops.index(loop) :]:
            for guest in model.guests(inner):
                raise ScheduleError(
                    f'block "{guest}" can\'t be computed inside {loop.name}, which is vectorized'
                )
        if nest.intrinsic is not None:
            raise ScheduleError(f'block "{block}" can\'t be both tensorized and vectorized along {loop.name}')


def _check_reduced_across_threads(model: Model, block: str) -> None:
    nest = model.nests[block]
    for loop in [loop for loop in nest.loops if loop.kind == "reduce"]:
        inside = nest.running_order[nest.running_order.index(loop) :]
        if nest.intrinsic or any(model.guests(x) or AxisKind.SPATIAL in model.kinds(x) for x in inside):
            raise ScheduleError(
                f"{loop.name} is a reduction across threads, so only reduction loops can be inside it"
            )


def _check_unrolled(model: Model, block: str) -> None:
    unrolled = [loop for loop in model.all_loops(block) if loop.kind == "unroll"]
    for loop in unrolled:
        if sym.interval(extent := model.extent(loop))[1] > MAX_UNROLL:
            raise ScheduleError(
                f"{loop.name} has {extent} iterations, and at most {MAX_UNROLL} unroll; split it"
            )
    if math.prod(sym.interval(model.extent(loop))[1] for loop in unrolled) > _MAX_COPIES:
        raise ScheduleError(f'unrolling would copy block "{block}" more than {_MAX_COPIES} times')


def expect_independent(model: Model, loop: Loop) -> None:
    """For running the loop's iterations at the same time."""
    block, kinds = model.owner(loop), model.kinds(loop)
    if AxisKind.ORDERED in kinds:
        raise ScheduleError(
            f'{loop.name} carries a dependence in block "{block}": an iteration may need the last'
        )
    if AxisKind.REDUCTION in kinds:
        raise ScheduleError(f'{loop.name} is a reduction loop of block "{block}"; rfactor it first')


def runs_in_order(block: Block) -> bool:
    """Whether its loops are written out, or carry a dependence."""
    return block.is_explicit or AxisKind.ORDERED in block.kinds


def reduces_in_lanes(block: Block) -> bool:
    """Whether its terms can be shared among the lanes of a vector, or among threads."""
    return block.combiner is not None and block.type.dtype != "bool"
