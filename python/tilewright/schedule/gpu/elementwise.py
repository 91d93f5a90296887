"""Rules for blocks with no reduction to share: a thread for each vector, or each independent iteration."""

from tilewright.dialects.loop.analysis import AxisKind, Block
from tilewright.schedule import tiling
from tilewright.schedule.gpu.spread import (
    BLOCKS,
    X,
    Y,
    among_threads,
    in_vectors,
    over_grid,
    typical,
    vector_width,
    vectorize_all,
)
from tilewright.schedule.legality import runs_in_order
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.targets.gpu import WARP, Gpu
from tilewright.tensor_type import itemsize

_THREADS = 256
# A thread should have so many bytes on their way, or memory waits.
_BYTES_IN_FLIGHT = 16


def schedule_in_order(sch: Schedule, function: str, _: Model, block: Block, gpu: Gpu) -> list[str]:
    """Loops that carry a dependence stay as written, inside each thread."""
    if not runs_in_order(block):
        return []
    loops = list(zip(sch.get_loops(sch.get_block(block.name, function)), block.kinds, strict=True))
    if spatial := [loop for loop, kind in loops if kind is AxisKind.SPATIAL]:
        sch.reorder(*spatial, *(loop for loop, kind in loops if kind is not AxisKind.SPATIAL))
        over_grid(sch, sch.fuse(*spatial), 2 * WARP)
    return [block.name]


def schedule_elementwise(sch: Schedule, function: str, _: Model, block: Block, gpu: Gpu) -> list[str]:
    if (last := tiling.last_axis(block)) is not None:
        width = 1 if block.has_inner_loops else vector_width(block.extents[last], block)
        fused, lanes = in_vectors(sch, sch.get_loops(sch.get_block(block.name, function)), last, width)
        is_large = typical(*block.extents) >= gpu.multiprocessors * 8 * _THREADS * width
        turns = min(max(_BYTES_IN_FLIGHT // (width * itemsize(block.type.dtype)), 1), 4) if is_large else 1
        over_grid(sch, fused, _THREADS if is_large else _THREADS // 2, turns=turns)
        vectorize_all(sch, lanes)
    return [block.name]


def schedule_transpose(sch: Schedule, function: str, _: Model, block: Block, gpu: Gpu) -> list[str]:
    """A tile is turned over in shared memory, so that both its reads and its writes are of whole rows."""
    last, sources = tiling.last_axis(block), list(dict.fromkeys((r.block, r.argument) for r in block.reads))
    for read in block.reads if len(sources) == len(block.reads) and last is not None else ():
        across = read.projection[-1] if read.projection else None
        if across in (None, last) or last not in (read.projection or ()):
            continue
        assert across is not None and last is not None
        if min(typical(block.extents[across]), typical(block.extents[last])) >= WARP // 2:
            _turn_over(sch, function, block, block.reads.index(read), across, last)
            return [block.name]
    return []


def _turn_over(sch: Schedule, function: str, block: Block, index: int, across: int, last: int) -> None:
    root = sch.get_block(block.name, function)
    tile, outer = sch.cache_read(root, index, "shared"), sch.get_loops(root)
    side = 2 * WARP if min(typical(block.extents[k]) for k in (across, last)) >= 8 * WARP else WARP
    outer[across], rows = sch.split(outer[across], [None, side])
    outer[last], columns = sch.split(outer[last], [None, side])
    sch.reorder(*outer, rows, columns)
    sch.bind(grid := sch.fuse(*outer), BLOCKS)
    sch.compute_at(tile, grid)
    size = itemsize(block.reads[index].type.dtype)
    sch.storage_align(tile, 0, -2, 2 * max(4 // size, 1), max(4 // size, 1))
    for down, along in (rows, columns), sch.get_loops(tile)[-2:]:
        among_threads(sch, down, {Y: _THREADS // WARP})
        among_threads(sch, along, {X: WARP})
