"""The steps that carry out a Tiling, for the default rules to share."""

from tilewright.dialects.loop.analysis import Block, Read
from tilewright.dialects.loop.ops import PREFETCH, PREFETCH_NEXT
from tilewright.schedule import tiling
from tilewright.schedule.instruction import BlockRV, LoopRV
from tilewright.schedule.legality import reduces_in_lanes
from tilewright.schedule.members import AxisMaps
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.schedule.tiling import Tiling
from tilewright.targets import Target

_SHORT_REDUCTION = 4
# A step of a product reads about a cache line, and takes about a thirtieth of a trip to memory.
_PREFETCH_STEPS = 32


def axis_of(sch: Schedule, handle: LoopRV) -> int:
    _, model, loop = sch._loop(handle)
    (tile,) = model.tiles(loop)
    return tile.axis


def place(sch: Schedule, block: BlockRV, home: LoopRV, keep_unit_loops: bool = False) -> dict[int, LoopRV]:
    """Compute the block at a loop. Return its own loops, by axis."""
    sch.compute_at(block, home, preserve_unit_loops=keep_unit_loops)
    _, model, name = sch._block(block)
    return {axis_of(sch, loop): loop for loop in sch.get_loops(block)[len(model.outer_loops(name)) :]}


def schedule_tile(
    sch: Schedule, function: str, model: Model, maps: AxisMaps, tile: Tiling, target: Target
) -> None:
    root, *producers = maps
    rest: dict[int, LoopRV] = dict(enumerate(sch.get_loops(sch.get_block(root, function))))
    outer = []
    for axis, step in tile.outer:
        if step == 1:
            outer.append(rest.pop(axis))
        else:
            loop, rest[axis] = sch.split(rest[axis], [None, step])
            outer.append(loop)
    inner = inner_order(sch, model.blocks[root], list(rest.values()), tile.rows, target)
    if outer or inner:
        sch.reorder(*outer, *inner)
    for loop in outer if tile.packs is None else outer[: tile.packs[1] + 1]:
        sch.parallel(loop)
    mark_inner(sch, model.blocks[root], inner, None if tile.passes else tile.rows)
    for name in producers:
        block, rows = sch.get_block(name, function), None if tile.rows is None else maps[name][tile.rows]
        sch.compute_at(block, outer[-1])
        inner = inner_order(sch, model.blocks[name], sch.get_loops(block)[len(outer) :], rows, target)
        passes = []
        if tile.passes is not None and rows is not None:
            for axis, step in zip((model.blocks[name].type.rank, rows), tile.passes, strict=True):
                at = [axis_of(sch, loop) for loop in inner].index(axis)
                loop, inner[at] = sch.split(inner[at], [None, step])
                passes.append(loop)
        if inner:
            sch.reorder(*passes, *inner)
        mark_inner(sch, model.blocks[name], inner, rows)
        for loop in inner if tile.prefetch else ():
            if axis_of(sch, loop) == len(model.blocks[name].axes) - 1:
                mark_prefetch(sch, loop)
        if tile.packs is not None:
            copy = pack_panel(sch, block, model.blocks[name], tile.packs[0], outer[tile.packs[1]])
            sch.vectorize(sch.get_loops(copy)[-1])


def pack_panel(sch: Schedule, sums: BlockRV, block: Block, panel: Read, home: LoopRV) -> BlockRV:
    """Copy the part of the panel that one iteration of `home` reads."""
    tensors = list(dict.fromkeys((read.block, read.argument) for read in block.reads))
    copy = sch.cache_read(sums, tensors.index((panel.block, panel.argument)), "local")
    sch.compute_at(copy, home)
    return copy


def mark_prefetch(sch: Schedule, loop: LoopRV) -> None:
    """For the loop that walks down a product's panel."""
    sch.annotate(loop, PREFETCH, _PREFETCH_STEPS)
    sch.annotate(loop, PREFETCH_NEXT, 1)


def inner_order(
    sch: Schedule, block: Block, loops: list[LoopRV], rows: int | None, target: Target
) -> list[LoopRV]:
    """The vector loop goes last. Across results, the reduction runs outside it and the unrolled rows."""
    vector = None if tiling.reduces_along_rows(block, target) else tiling.last_axis(block)

    def rank(loop: LoopRV) -> tuple[bool, bool, int]:
        axis = axis_of(sch, loop)
        return axis == vector, axis == rows, axis

    return sorted(loops, key=rank)


def mark_inner(sch: Schedule, block: Block, loops: list[LoopRV], rows: int | None) -> None:
    for handle in loops:
        axis = axis_of(sch, handle)
        is_short = axis == len(block.axes) - 1 and block.extents[axis] in range(_SHORT_REDUCTION + 1)
        if handle is loops[-1] and (axis < block.type.rank or reduces_in_lanes(block)):
            sch.vectorize(handle)
        elif axis == rows or (block.is_reduction and is_short):
            sch.unroll(handle)
