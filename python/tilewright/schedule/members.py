"""Which blocks can share a tile, and along which axes."""

from tilewright.dialects.loop.analysis import Block
from tilewright.schedule.legality import runs_in_order
from tilewright.schedule.model import Model

# For each block of a tile, which of its axes follows each axis of the tile's root.
AxisMaps = dict[str, dict[int, int]]


def tile_members(model: Model, root: Block) -> AxisMaps:
    """The root, and the producers that can be computed beside it with nothing computed twice."""
    maps: AxisMaps = {root.name: {k: k for k in range(root.type.rank) if root.extents[k] != 1}}
    for block in reversed(list(model.blocks.values())):
        reads = list(model.reads_of(block.name))
        if root.is_reduction or block.is_output or block.name in maps or not reads:
            continue
        if runs_in_order(block):
            continue
        if any(consumer not in maps or read.projection is None for consumer, read in reads):
            continue
        found = [
            {k: read.projection.index(own) for k, own in maps[consumer].items() if own in read.projection}
            for consumer, read in reads
            if read.projection is not None
        ]
        common = {k: own for k, own in found[0].items() if all(other.get(k) == own for other in found)}
        if set(common).intersection(*maps.values()):
            maps[block.name] = common
    return maps


def last_in_step(model: Model, maps: AxisMaps) -> Block | None:
    """The last member, if it has an element for each of the root's, along the same axes."""
    root, last = (model.blocks[list(maps)[end]] for end in (0, -1))
    return last if last.type.shape == root.type.shape and maps[last.name] == maps[root.name] else None


def shared_axes(maps: AxisMaps) -> list[int]:
    """The root's axes that every member follows."""
    first, *others = maps.values()
    return sorted(set(first).intersection(*others))
