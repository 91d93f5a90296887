"""The default rule for a transform of small tiles that is done down the columns and then along the rows.

In each stage a few neighbouring results come from the same few elements. They are unrolled, so that those
are loaded and combined once. The first stage stays in the nearest cache, and vectors run along the last axis.
Two transforms with a product between them are done for one band of tiles at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block, Read
from tilewright.schedule import tiling
from tilewright.schedule.arrange import mark_inner, mark_prefetch, place
from tilewright.schedule.instruction import LoopRV
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.targets import Target
from tilewright.targets.tiles import lanes, tile_rows
from tilewright.tensor_type import itemsize

_LONGEST_RUN = 8
_FEWEST_READS = 4
_TILES_A_BAND = 24


@dataclass(frozen=True)
class _Transform:
    first: Block
    second: Block
    # For each stage, an axis and the length of the runs along it that share their reads.
    down: tuple[int, int]
    across: tuple[int, int]
    # How much of each axis of the second stage the first is computed for at a time.
    steps: dict[int, int]


def schedule_separable(sch: Schedule, function: str, model: Model, root: Block, target: Target) -> list[str]:
    """One transform, or two with a product between them."""
    chain = _chain(model, root)
    if len(chain) not in (2, 6) or (last := _find_transform(chain[1], root, target)) is None:
        return []
    loops = dict(enumerate(sch.get_loops(sch.get_block(root.name, function))))
    if len(chain) == 2:
        _schedule_transform(sch, function, last, [], loops, target)
        return [block.name for block in chain]
    *_, values, sums, across, down = chain
    first, panels = _find_transform(down, across, target), [read for read in sums.reads if read.block is None]
    if first is None or len(panels) != 1 or not isinstance(columns := panels[0].type.shape[-1], int):
        return []
    if values.is_reduction or len(sums.axes) != 7 or any(block.type.rank != 6 for block in chain):
        return []

    # A task is a band of one row of tiles. The root has (batch, row, y, column, x, filter).
    rows, count = tile_rows(target, sums.type.dtype, columns), root.extents[3]
    band = -(-count // max(round(count / _TILES_A_BAND), 1)) if isinstance(count, int) else _TILES_A_BAND
    rows = tiling.even_rows(band, rows)
    bands, loops[3] = sch.split(loops[3], [None, -(-band // rows) * rows])
    outer = [loops.pop(0), loops.pop(1), bands]
    sch.reorder(*outer, *loops.values())
    _schedule_transform(sch, function, last, outer, loops, target)
    for loop in outer:
        sch.parallel(loop)

    # The values have (batch, row, column, i, j, filter).
    loops = _move_to(sch, function, values, outer)
    (tiles, loops[2]), (panel, loops[5]) = (
        sch.split(loops[2], [None, rows]),
        sch.split(loops[5], [None, columns]),
    )
    around = [loops[0], loops[1], loops[3], loops[4], panel, tiles]
    sch.reorder(*around, loops[2], loops[5])
    mark_inner(sch, values, [loops[2], loops[5]], 2)
    loops = _move_to(sch, function, sums, [*outer, *around])
    sch.reorder(*(inner := [loops[k] for k in (0, 1, 3, 4, 6, 2, 5)]))
    mark_inner(sch, sums, inner, 2)
    mark_prefetch(sch, loops[6])
    _schedule_transform(sch, function, first, outer, _move_to(sch, function, across, outer), target)
    return [block.name for block in chain]


def _chain(model: Model, root: Block) -> list[Block]:
    """The root and all that it is computed from, if each has one producer, which is its alone."""
    chain = [root]
    while names := model.producers(chain[-1].name):
        if (
            len(names) != 1
            or model.consumers(names[0]) != [chain[-1].name]
            or model.blocks[names[0]].is_output
        ):
            return []
        chain.append(model.blocks[names[0]])
    return [] if any(block.is_explicit or block.is_empty for block in chain) else chain


def _find_transform(first: Block, second: Block, target: Target) -> _Transform | None:
    reads = [read for read in second.reads if read.block is not None]
    if first.is_reduction or second.is_reduction:
        return None
    down, across = _shared_run(first, first.reads), _shared_run(second, reads)
    windows = {read.window for read in reads}
    if down is None or across is None or len(windows) != 1 or (window := windows.pop()) is None:
        return None
    # For each axis of the second stage that the first follows, the first stage's own.
    follows = {second.axes.index(edge): dim for dim, edge in enumerate(window) if edge in second.axes}
    last = second.type.rank - 1
    if follows.pop(last, None) != first.type.rank - 1 or down[0] not in follows.values():
        return None
    steps = {axis: down[1] if dim == down[0] else 1 for axis, dim in follows.items()}
    others = sym.product(size for dim, size in enumerate(first.extents[:-1]) if dim not in follows.values())
    room = target.l1_bytes // 2 // (down[1] * max(tiling.estimate(others), 1) * itemsize(first.type.dtype))
    steps[last] = max(1 << max(room, 1).bit_length() - 1, 16)
    return _Transform(first, second, down, across, steps)


def _move_to(sch: Schedule, function: str, block: Block, outer: list[LoopRV]) -> dict[int, LoopRV]:
    return place(sch, sch.get_block(block.name, function), outer[-1], keep_unit_loops=True)


def _schedule_transform(
    sch: Schedule,
    function: str,
    found: _Transform,
    outer: list[LoopRV],
    loops: dict[int, LoopRV],
    target: Target,
) -> None:
    """The second stage has `loops` inside `outer`. With no `outer`, threads share the work out here."""
    width, around = lanes(target, found.second.type.dtype), []
    for axis, step in found.steps.items():
        if axis in loops and step == 1:
            around.append(loops.pop(axis))
        elif axis in loops:
            loop, loops[axis] = sch.split(loops[axis], [None, step])
            around.append(loop)
    _arrange(sch, around, loops, found.across, width)
    for loop in () if outer else around:
        sch.parallel(loop)
    _arrange(sch, [], _move_to(sch, function, found.first, [*outer, *around]), found.down, width)


def _shared_run(block: Block, reads: Sequence[Read]) -> tuple[int, int] | None:
    """An axis, and the length of the runs along it whose points all make the same reads."""
    if len(reads) < _FEWEST_READS:
        return None
    indices = [index for read in reads for index in read.indices]
    for axis, extent in enumerate(block.extents[:-1]):
        for run in reversed(range(2, _LONGEST_RUN + 1)) if extent != 1 else ():
            within = sym.variable(run)
            at = {block.axes[axis]: sym.variable(sym.ceildiv(extent, run)) * run + within}
            is_shared = sym.leaves(within).isdisjoint(sym.leaves(*(sym.substitute(k, at) for k in indices)))
            if is_shared:
                return axis, min(run, extent) if isinstance(extent, int) else run
    return None


def _arrange(
    sch: Schedule, outer: list[LoopRV], inner: dict[int, LoopRV], run: tuple[int, int], width: int
) -> None:
    axis, length = run
    inner[axis], unrolled = sch.split(inner[axis], [None, length])
    inner[max(inner)], vector = sch.split(inner[max(inner)], [None, width])
    sch.reorder(*outer, *(inner[k] for k in sorted(inner)), unrolled, vector)
    sch.unroll(unrolled)
    sch.vectorize(vector)
