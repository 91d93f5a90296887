"""The default rule for fused attention: one tile of queries at a time, from its scores to its results."""

from tilewright.dialects.graph.attention import BLOCKS, MASKED, RUNNING, SCORES, TOP, TOTAL, WEIGHTED, WEIGHTS
from tilewright.dialects.loop.analysis import Block
from tilewright.errors import ScheduleError
from tilewright.schedule.instruction import BlockRV, LoopRV
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.targets import Target
from tilewright.targets.tiles import lanes, tile_columns, tile_rows

# In ops of the block's body: so few cost less to do twice than to store.
_CHEAP_MASK = 8


def schedule_attention(sch: Schedule, function: str, model: Model, root: Block, target: Target) -> list[str]:
    if model.blocks.keys() - {RUNNING} != {*BLOCKS, root.name} or root.type.rank < 3:
        return []
    try:
        with sch._all_or_nothing():
            _schedule(sch, function, model, root, target)
    except (ScheduleError, ValueError):  # The names were a user's own.
        return []
    return list(model.blocks)


def _schedule(sch: Schedule, function: str, model: Model, root: Block, target: Target) -> None:
    dtype, (width, depth) = root.type.dtype, root.extents[-2:]
    if not isinstance(width, int):
        raise ScheduleError("a tile of queries has a fixed width")
    *tiles, queries, channels = sch.get_loops(sch.get_block(root.name, function))

    def placed(name: str, home: LoopRV, count: int) -> list[LoopRV]:
        """The block's last loops. The others have one iteration."""
        sch.compute_at(block := sch.get_block(name, function), home, preserve_unit_loops=True)
        return sch.get_loops(block)[-count:]

    def in_register_tiles(queries: LoopRV, channels: LoopRV, *inner: LoopRV) -> LoopRV:
        """Return the innermost loop over tiles."""
        columns = tile_columns(target, dtype, depth, single_row=False)
        across, vector = sch.split(channels, [None, columns])
        down, rows = sch.split(queries, [None, _rows_within(width, tile_rows(target, dtype, columns))])
        sch.reorder(across, down, *inner, rows, vector)
        _mark(sch, rows, vector)
        return down

    for loop in tiles:
        sch.parallel(loop)
    if RUNNING in model.blocks:
        sch.vectorize(channels)
        queries, channels, home = placed(RUNNING, tiles[-1], 3)
        # A word holds two numbers, so this fills the lanes.
        channels, vector = sch.split(channels, [None, lanes(target, dtype)])
        sch.reorder(home, queries, channels, vector)
        sch.vectorize(vector)
        in_register_tiles(*placed(WEIGHTED, home, 3))
    else:
        home = tiles[-1]
        rows, vector, keys = placed(WEIGHTED, in_register_tiles(queries, channels), 3)
        sch.reorder(keys, rows, vector)
        _mark(sch, rows, vector)

    for name in TOTAL, WEIGHTS, TOP:
        first, second = placed(name, home, 2)
        keys, vector = (first, second) if name == WEIGHTS else (second, first)
        sch.reorder(keys, vector)
        sch.vectorize(vector)
    masked: BlockRV = sch.get_block(MASKED, function)
    if model.blocks[MASKED].op_count <= _CHEAP_MASK:
        sch.compute_inline(masked)
    else:
        sch.vectorize(placed(MASKED, home, 1)[0])

    keys, vector, channels = placed(SCORES, home, 3)
    keys, rows = sch.split(keys, [None, tile_rows(target, dtype, width)])
    sch.reorder(keys, channels, rows, vector)
    _mark(sch, rows, vector)


def _rows_within(width: int, most: int) -> int:
    """The fewest that need no more tiles than `most` would."""
    return -(-width // -(-width // most))


def _mark(sch: Schedule, rows: LoopRV, vector: LoopRV) -> None:
    sch.unroll(rows)
    sch.vectorize(vector)
