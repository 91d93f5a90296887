"""The default rule for a window that slides over each channel alone: depthwise convolutions and pooling.

A tile is one vector of channels at a few neighbouring positions. Those and the window's last axis are
unrolled, so that a weight is loaded once for the tile, and an element once for all the windows that it is in.
"""

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block
from tilewright.schedule import tiling
from tilewright.schedule.arrange import place
from tilewright.schedule.members import last_in_step, tile_members
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.targets import Target
from tilewright.targets.tiles import lanes

_POSITIONS = 8
_WIDEST_WINDOW = 8


def schedule_sliding(sch: Schedule, function: str, model: Model, root: Block, target: Target) -> list[str]:
    maps, channel = tile_members(model, root), root.type.rank - 1
    if len(maps) != 2 or (block := last_in_step(model, maps)) is None:
        return []
    if not block.is_reduction or block.is_empty or (along := _sliding_axis(block)) is None:
        return []
    width = lanes(target, block.type.dtype)
    if sym.prove_less(block.extents[channel], width // 2):
        return []

    loops = sch.get_loops(sch.get_block(root.name, function))
    extent = block.extents[along]
    # A wide window shares more in a long tile.
    most = (
        max(target.vector_registers // 2 - 2, _POSITIONS) if block.extents[-1] not in (2, 3) else _POSITIONS
    )
    count = -(-extent // -(-extent // most)) if isinstance(extent, int) else _POSITIONS // 2
    loops[along], positions = sch.split(loops[along], [None, count])
    loops[channel], vector = sch.split(loops[channel], [None, width])
    sch.reorder(*loops, positions, vector)
    for loop in loops[:-1]:
        sch.parallel(loop)
    sch.unroll(positions)
    sch.vectorize(vector)

    inner = place(sch, sch.get_block(block.name, function), loops[-1], keep_unit_loops=True)
    positions, offsets, vector = (inner.pop(axis) for axis in (along, len(block.axes) - 1, channel))
    is_narrow = sym.prove_nonnegative(_WIDEST_WINDOW - block.extents[-1])
    sch.reorder(*inner.values(), *((positions, offsets) if is_narrow else (offsets, positions)), vector)
    if is_narrow and isinstance(block.extents[-1], int):
        sch.unroll(offsets)
    sch.unroll(positions)
    sch.vectorize(vector)
    return list(maps)


def _sliding_axis(block: Block) -> int | None:
    """The axis that the last reduction axis is an offset along, if every read follows the channels."""
    channel = block.type.rank - 1
    if tiling.last_axis(block) != channel or any(tiling.stride(block, r, channel) != 1 for r in block.reads):
        return None
    for index in (index for read in block.reads for index in read.indices):
        used = [k for k, axis in enumerate(block.axes) if sym.leaves(axis) <= sym.leaves(index)]
        if len(used) == 2 and used[0] < channel and used[1] == len(block.axes) - 1:
            return used[0]
    return None
