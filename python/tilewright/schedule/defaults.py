"""The default rules: a schedule for any loop function, from its access patterns and the target alone.

Each block that can't be computed inside another is tiled, and its producers move into the tile.

    products, convolutions     a tile of sums in registers, unrolled along rows and vectorized along columns
    pooling, outer reductions  a few vectors of results at a time
    softmax, norms, row sums   one row at a time, with vectors along it
    elementwise, copies        vectors along the last axis
"""

from tilewright.dialects.loop.analysis import AxisKind, Block
from tilewright.dialects.loop.ops import PREFETCH
from tilewright.schedule import tiling
from tilewright.schedule.instruction import LoopRV
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.schedule.tiling import Tiling
from tilewright.targets import Target

# For each block of a tile, which of its axes follows each axis of the tile's root.
AxisMaps = dict[str, dict[int, int]]

_SHORT_REDUCTION = 4
# A step of a product reads about a cache line, and takes about a thirtieth of a trip to memory.
_PREFETCH_STEPS = 32


def apply_default_rules(sch: Schedule, function: str, target: Target) -> None:
    model, done = sch._model(function), set[str]()
    for root in reversed(list(model.blocks.values())):
        if root.is_explicit or AxisKind.ORDERED in root.kinds:
            _schedule_in_order(sch, function, root)
        elif root.name not in done:
            maps = _tile_members(model, root)
            _schedule_tile(sch, function, model, maps, _choose_tiling(model, maps, target), target)
            done.update(maps)


def _schedule_in_order(sch: Schedule, function: str, block: Block) -> None:
    """Loops that carry a dependence stay as written. Independent loops around them are parallel."""
    for loop, kind in zip(sch.get_loops(sch.get_block(block.name, function)), block.kinds, strict=True):
        if kind is not AxisKind.SPATIAL:
            return
        sch.parallel(loop)


def _axis(sch: Schedule, handle: LoopRV) -> int:
    _, model, loop = sch._loop(handle)
    (tile,) = model.tiles(loop)
    return tile.axis


def _tile_members(model: Model, root: Block) -> AxisMaps:
    """The root, and the producers that can be computed beside it with nothing computed twice."""
    maps: AxisMaps = {root.name: {k: k for k in range(root.type.rank) if root.extents[k] != 1}}
    for block in reversed(list(model.blocks.values())):
        reads = list(model.reads_of(block.name))
        if root.is_reduction or block.is_output or block.name in maps or not reads:
            continue
        if block.is_explicit or AxisKind.ORDERED in block.kinds:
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


def _choose_tiling(model: Model, maps: AxisMaps, target: Target) -> Tiling:
    root, *_ = blocks = [model.blocks[name] for name in maps]
    reductions = [block for block in blocks if block.is_reduction]
    if len(blocks) == 1 and not reductions:
        return tiling.tile_elementwise(root, target)
    along_rows = any(tiling.reduces_along_rows(block, target) for block in reductions)
    last = blocks[-1]
    in_step = last.type.shape == root.type.shape and maps[last.name] == maps[root.name]
    is_product = len(blocks) <= 2 and reductions == [last] and in_step and not along_rows
    if is_product and (tile := tiling.tile_product(last, target)):
        return tile
    shared = sorted(set(maps[root.name]).intersection(*maps.values()))
    return tiling.tile_rows_apart(root, shared, not along_rows, target)


def _schedule_tile(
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
    inner = _inner_order(sch, model.blocks[root], list(rest.values()), tile.rows, target)
    if outer or inner:
        sch.reorder(*outer, *inner)
    seen: set[int] = set()
    for loop, (axis, _) in zip(outer, tile.outer, strict=True):
        # A second loop along an axis has an extent that depends on the first.
        if axis in seen:
            break
        seen.add(axis)
        sch.parallel(loop)
    _mark_inner(sch, model.blocks[root], inner, tile.rows)
    for name in producers:
        block, rows = sch.get_block(name, function), None if tile.rows is None else maps[name][tile.rows]
        sch.compute_at(block, outer[-1])
        inner = _inner_order(sch, model.blocks[name], sch.get_loops(block)[len(outer) :], rows, target)
        if inner:
            sch.reorder(*inner)
        _mark_inner(sch, model.blocks[name], inner, rows)
        for loop in inner if tile.prefetch else ():
            if _axis(sch, loop) == len(model.blocks[name].axes) - 1:
                sch.annotate(loop, PREFETCH, _PREFETCH_STEPS)


def _inner_order(
    sch: Schedule, block: Block, loops: list[LoopRV], rows: int | None, target: Target
) -> list[LoopRV]:
    """The vector loop goes last. Across results, the reduction runs outside it and the unrolled rows."""
    vector = None if tiling.reduces_along_rows(block, target) else tiling.last_axis(block)

    def rank(loop: LoopRV) -> tuple[bool, bool, int]:
        axis = _axis(sch, loop)
        return axis == vector, axis == rows, axis

    return sorted(loops, key=rank)


def _mark_inner(sch: Schedule, block: Block, loops: list[LoopRV], rows: int | None) -> None:
    for handle in loops:
        axis = _axis(sch, handle)
        is_short = axis == len(block.axes) - 1 and block.extents[axis] in range(_SHORT_REDUCTION + 1)
        if handle is loops[-1] and (axis < block.type.rank or tiling.reduces_in_lanes(block)):
            sch.vectorize(handle)
        elif axis == rows or (block.is_reduction and is_short):
            sch.unroll(handle)
