"""The default rule for products of quantized weights: sums over groups, each of which is a sum itself."""

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import AxisKind, Block
from tilewright.dialects.loop.ops import PREFETCH
from tilewright.schedule.arrange import place
from tilewright.schedule.instruction import LoopRV
from tilewright.schedule.legality import reduces_in_lanes
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.schedule.tiling import panel_width
from tilewright.targets import Target
from tilewright.targets.tiles import lanes, tile_rows
from tilewright.tensor_type import itemsize

# So many bytes are on their way from memory at a time.
_PREFETCH_BYTES = 4096
_MAX_UNROLLED = 8


def schedule_grouped_product(
    sch: Schedule, function: str, model: Model, root: Block, target: Target
) -> list[str]:
    """A group's tile of sums stays in registers, and is added to the total once it is complete."""
    total = _inner_sum(model, root) if root.type.rank == 2 and len(root.axes) == 2 else None
    group = _inner_sum(model, total) if total is not None and len(total.axes) == 3 else None
    if total is None or group is None or (columns := _width_of_group(group, target)) is None:
        return []
    dtype = group.type.dtype
    rows = tile_rows(target, dtype, columns)
    # A band of rows stays in cache while the panels stream past it.
    depth = sym.product([group.extents[1], *group.extents[3:]])
    assert isinstance(depth, int)
    band = max(target.l2_bytes // 2 // (depth * itemsize(dtype) * rows), 1) * rows

    i, j = sch.get_loops(sch.get_block(root.name, function))
    bands, i = sch.split(i, [None, band])
    tiles, i = sch.split(i, [None, rows])
    panels, j = sch.split(j, [None, columns])
    sch.reorder(bands, panels, tiles, i, j)
    sch.parallel(bands)
    sch.parallel(panels)
    sch.unroll(i)
    sch.vectorize(j)
    (groups,) = _sum_in_tile(sch, function, total, tiles)
    words, *codes = _sum_in_tile(sch, function, group, groups)
    for loop in codes:
        sch.unroll(loop)
    steps = max(_PREFETCH_BYTES // (columns * itemsize(dtype)), 1)
    sch.annotate(words, PREFETCH, steps)
    sch.annotate(groups, PREFETCH, steps // 2)
    done = [root.name, total.name, group.name]
    others = [model.blocks[name] for block in (total, group) for name in model.producers(block.name)]
    for block in others:
        if block.name not in done and _schedule_by_rows(sch, function, block):
            done.append(block.name)
    return done


def _schedule_by_rows(sch: Schedule, function: str, block: Block) -> bool:
    """For what is worked out from the left operand. One row of that is too little to share among threads."""
    if block.is_explicit or block.is_empty or block.type.rank != 2:
        return False
    if block.is_reduction and not reduces_in_lanes(block):
        return False
    rows, *_, last = sch.get_loops(sch.get_block(block.name, function))
    sch.parallel(rows)
    sch.vectorize(last)
    return True


def _sum_in_tile(sch: Schedule, function: str, block: Block, home: LoopRV) -> list[LoopRV]:
    """Compute the block at a loop, with its rows and columns innermost. Return its reduction's loops."""
    by_axis, rank = place(sch, sch.get_block(block.name, function), home), block.type.rank
    sums = [loop for axis, loop in by_axis.items() if axis >= rank]
    sch.reorder(*sums, *(loop for axis, loop in by_axis.items() if axis < rank))
    for axis, mark in (0, sch.unroll), (rank - 1, sch.vectorize):
        if axis in by_axis:
            mark(by_axis[axis])
    return sums


def _inner_sum(model: Model, outer: Block) -> Block | None:
    """A reduction with an element for each point of the block, (i, j) or (i, group, j), and no other use."""
    order = [0, *range(2, len(outer.axes)), 1]
    point = tuple(0 if outer.extents[k] == 1 and k < 2 else outer.axes[k] for k in order)
    for name in model.producers(outer.name):
        block = model.blocks[name]
        is_own = all((reader, read.indices) == (outer.name, point) for reader, read in model.reads_of(name))
        is_whole = block.type.shape == tuple(outer.extents[k] for k in order)
        is_plain = block.is_reduction and AxisKind.ORDERED not in block.kinds and not block.is_empty
        if is_own and is_whole and is_plain and not block.is_output and not outer.is_explicit:
            return block
    return None


def _width_of_group(group: Block, target: Target) -> int | None:
    """If the group is a static run of words, of a few codes each, in panels."""
    codes = sym.product(group.extents[4:])
    if not all(isinstance(n, int) for n in group.extents[1:]) or codes not in range(2, _MAX_UNROLLED + 1):
        return None
    for read in group.reads:
        if (width := panel_width(group, read, 2)) and width <= 8 * lanes(target, group.type.dtype):
            return width
    return None
