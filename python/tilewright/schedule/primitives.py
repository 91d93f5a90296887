"""The steps of a schedule, each from one model to the next, and what makes a model legal."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tilewright import symbolic as sym
from tilewright.dialects.loop.ops import MAX_UNROLL
from tilewright.errors import ScheduleError
from tilewright.schedule.model import Loop, Model, Nest, new_loop
from tilewright.symbolic import Dim

_MAX_STEP = 2**40
_MAX_COPIES = 1024


def split(model: Model, loop: Loop, factors: Sequence[int | None]) -> tuple[Model, list[Loop]]:
    if loop.kind:
        raise ScheduleError(f"the loop is already marked {loop.kind}; split it first")
    if any(nest.at == loop.identity for nest in model.nests.values()):
        raise ScheduleError("a block is computed at this loop; split it before compute_at")
    extents = _split_extents(loop.extent, factors)
    steps = [loop.step * sym.product(extents[k + 1 :]) for k in range(len(extents))]
    parts = []
    for step, extent in zip(steps, extents, strict=True):
        if not isinstance(step, int):
            raise ScheduleError(f"the extent {loop.extent} is symbolic, so the None has to come first")
        if step > _MAX_STEP:
            raise ScheduleError("the factors are too large")
        parts.append(new_loop(loop.block, loop.axis, step, extent))
    own = model.nests[loop.block].loops
    at = own.index(loop)
    return model.with_loops(loop.block, [*own[:at], *parts, *own[at + 1 :]]), parts


def _split_extents(extent: Dim, factors: Sequence[int | None]) -> list[Dim]:
    given = [factor for factor in factors if factor is not None]
    if len(factors) < 2 or len(given) < len(factors) - 1:
        raise ScheduleError("give two or more factors, at most one of them None")
    if not all(type(factor) is int and factor > 0 for factor in given):
        raise ScheduleError("each factor must be a positive integer")
    if len(given) == len(factors) and not sym.prove_nonnegative(math.prod(given) - extent):
        raise ScheduleError(f"the factors cover {math.prod(given)} of {extent} iterations; make one None")
    rest = sym.ceildiv(extent, math.prod(given))
    return [(rest or 1) if factor is None else factor for factor in factors]


def reorder(model: Model, loops: Sequence[Loop]) -> Model:
    if len(set(loops)) != len(loops):
        raise ScheduleError("a loop is given twice")
    if len(owners := sorted({loop.block for loop in loops})) > 1:
        raise ScheduleError(f'the loops belong to two blocks, "{owners[0]}" and "{owners[1]}"')
    if not loops:
        return model
    moved, own = iter(loops), model.nests[owners[0]].loops
    result = [next(moved) if loop in loops else loop for loop in own]
    for axis in {loop.axis for loop in loops}:
        if [loop for loop in own if loop.axis == axis] != [loop for loop in result if loop.axis == axis]:
            raise ScheduleError("the parts of a split loop must keep their order")
    return model.with_loops(owners[0], result)


def mark(model: Model, loop: Loop, kind: str) -> Model:
    if loop.kind not in ("", kind):
        raise ScheduleError(f"the loop is already marked {loop.kind}")
    if kind == "parallel" and model.is_reduction(loop):
        raise ScheduleError(f'it is a reduction loop of block "{loop.block}", whose iterations share one sum')
    if kind == "unroll" and not (isinstance(loop.extent, int) and loop.extent <= MAX_UNROLL):
        raise ScheduleError(
            f"its extent is {loop.extent}, and at most {MAX_UNROLL} can unroll; split it first"
        )
    own = model.nests[loop.block].loops
    return model.with_loops(loop.block, [replace(loop, kind=kind) if each == loop else each for each in own])


def compute_at(model: Model, block: str, loop: Loop) -> Model:
    """The block gets new loops, over the part of it that one iteration needs."""
    if model.blocks[block].is_output:
        raise ScheduleError(f'block "{block}" is an output, so all of it has to be computed once')
    if any(outer.block == block for outer in model.all_loops(loop.block)):
        raise ScheduleError(f'the loop is inside block "{block}" itself')
    own = {each.identity for each in model.nests[block].loops}
    if any(nest.at in own for nest in model.nests.values()):
        raise ScheduleError(f'another block is computed inside block "{block}"; move consumers first')
    moved = model.with_nest(block, Nest((), loop.identity))
    _check_placement(moved, block)
    sizes, rank = moved.region(block, loop), model.blocks[block].type.rank
    return moved.with_loops(
        block, [new_loop(block, k, 1, n) for k, n in enumerate(sizes) if n != 1 or k >= rank]
    )


def check(model: Model) -> None:
    """What any step could break."""
    for block, nest in model.nests.items():
        if nest.at is not None:
            _check_placement(model, block)
        loops = model.all_loops(block)
        for loop in loops:
            if loop.kind == "vectorize" and (loop != loops[-1] or loop.block != block):
                raise ScheduleError(f'a vectorized loop of block "{loop.block}" must have nothing inside it')
        if sym.prove_less(_MAX_COPIES, sym.product(loop.extent for loop in loops if loop.kind == "unroll")):
            raise ScheduleError(f'unrolling would copy block "{block}" more than {_MAX_COPIES} times')


def _check_placement(model: Model, block: str) -> None:
    home = model.find_loop(model.nests[block].at)
    assert home is not None
    reads = list(model.reads_of(block))
    if not reads:
        raise ScheduleError(f'nothing reads block "{block}"')
    for consumer, read in reads:
        if home not in model.all_loops(consumer):
            raise ScheduleError(
                f'block "{consumer}" reads block "{block}" outside the loop where that is computed'
            )
        if read.projection is None:
            raise ScheduleError(
                f'block "{consumer}" reads block "{block}" at indices that are not plain axes, '
                "so the part that one iteration needs is not known"
            )
    if _may_be_copied(model, home.block):
        raise ScheduleError(
            f'block "{home.block}" may be computed once for each reader, so nothing can go inside it'
        )


def _may_be_copied(model: Model, block: str) -> bool:
    if model.nests[block].at is None:
        return False
    uses = {(consumer, read.projection) for consumer, read in model.reads_of(block)}
    return len(uses) > 1 or any(_may_be_copied(model, consumer) for consumer, _ in uses)
