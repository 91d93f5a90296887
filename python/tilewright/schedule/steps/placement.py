"""Steps that move one block into the loops of another."""

from dataclasses import replace

from tilewright.errors import ScheduleError
from tilewright.schedule.legality import check_placement
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Loop, Nest, joined
from tilewright.symbolic import Dim


def compute_at(model: Model, block: str, loop: Loop, keep_unit_loops: bool) -> Model:
    """The block gets new loops, over the part of it that one iteration needs."""
    model.expect_whole(block, "move it")
    host = model.owner(loop)
    if any(model.owner(outer) == block for outer in model.all_loops(host)):
        raise ScheduleError(f'{loop.name} is a loop of block "{block}" itself, or is inside one')
    model.expect_no_guests(block)
    moved = model.with_nest(block, Nest(at=loop.identity, annotations=model.nests[block].annotations))
    for each in reversed(list(moved.computed)):
        check_placement(moved, each)
    axes = _axes_left(moved, block, moved.region(block), keep_unit_loops)
    return moved.with_nest(block, moved.nests[block].with_axes(axes))


def _axes_left(model: Model, name: str, sizes: list[Dim], keep_unit_loops: bool) -> dict[int, str]:
    block = model.blocks[name]
    return {
        k: block.axis_names[k]
        for k, n in enumerate(sizes)
        if n != 1 or keep_unit_loops or k >= block.type.rank
    }


def reverse_compute_at(model: Model, block: str, loop: Loop, keep_unit_loops: bool) -> Model:
    """Upstream can only pull producers into loops. So the consumer takes the loops over, and its producer
    is computed at the last of them, which is the same nest."""
    host = model.owner(loop)
    model.expect_whole(block, "move it")
    if block == host:
        raise ScheduleError(f'{loop.name} is a loop of block "{block}" itself')
    axes = _consumer_axes(model, host, block)
    model.expect_no_guests(block)
    old, nest = model.nests[block], model.nests[host]
    if old.at != nest.at:
        raise ScheduleError(f'blocks "{block}" and "{host}" are computed at different loops')
    outer = nest.loops[: nest.loops.index(loop) + 1]
    for each in outer:
        if not model.is_spatial(each):
            raise ScheduleError(
                f'{each.name} is a reduction loop, so block "{host}" is not finished inside it'
            )
    if all(loop != band.loops[-1] for band in nest.bands) or any(each.kind == "vectorize" for each in outer):
        raise ScheduleError(f"an iteration of {loop.name} is in a vector, or covers no rectangle")
    covered, sizes = model.region(host, loop), list(model.blocks[block].extents)
    for own, other in axes.items():
        sizes[other] = covered[own]
    inner = Nest(at=old.at, annotations=old.annotations)
    inner = inner.with_axes(_axes_left(model, block, sizes, keep_unit_loops))
    rest = replace(nest.only(nest.loops[len(outer) :]), at=loop.identity)
    return model.with_nest(block, joined(nest.only(outer).renumbered(axes), inner)).with_nest(host, rest)


def _consumer_axes(model: Model, producer: str, consumer: str) -> dict[int, int]:
    """For each axis of the producer's result, the consumer's axis that walks it."""
    if consumer not in model.consumers(producer):
        raise ScheduleError(f'block "{consumer}" does not read block "{producer}", whose loop this is')
    if producer in model.inits or model.blocks[producer].is_explicit:
        model.expect_whole(producer, "move its consumer")
    if model.blocks[producer].is_output or model.consumers(producer) != [consumer]:
        raise ScheduleError(
            f'block "{producer}" is also needed outside block "{consumer}"; cache_write it first'
        )
    return matching_axes(model, producer, consumer)


def matching_axes(model: Model, producer: str, consumer: str) -> dict[int, int]:
    """Refuse unless the consumer reads each element of the producer at its own axes, in one order."""
    block = model.blocks[consumer]
    projection, *others = {read.projection for name, read in model.reads_of(producer) if name == consumer}
    if projection is None or others:
        raise ScheduleError(f'block "{consumer}" must read block "{producer}" at plain axes, and in one way')
    spare = (k for k, size in enumerate(block.extents) if size == 1 and k not in projection)
    axes = [next(spare, None) if axis is None else axis for axis in projection]
    if None in axes:
        raise ScheduleError(f'block "{producer}" has an axis of size 1 that block "{consumer}" lacks')
    return {own: axis for own, axis in enumerate(axes) if axis is not None}
