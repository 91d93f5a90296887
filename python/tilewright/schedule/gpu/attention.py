"""The rule for fused attention: a block for each tile of queries, which meets the keys by chunks."""

from tilewright import symbolic as sym
from tilewright.dialects.graph.attention import BLOCKS, MASKED, RUNNING, SCORES, TOP, TOTAL, WEIGHTED, WEIGHTS
from tilewright.dialects.loop.analysis import Block
from tilewright.dialects.loop.ops import STAGES
from tilewright.errors import ScheduleError
from tilewright.schedule.gpu import spread
from tilewright.schedule.gpu.spread import X, among_threads, fetch, vector_width
from tilewright.schedule.instruction import BlockRV, LoopRV
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.targets.gpu import Gpu
from tilewright.tensor_type import itemsize

_THREADS = 128
_WIDEST = 4
_UNROLLED_TERMS = 16


def schedule_attention(sch: Schedule, function: str, model: Model, root: Block, gpu: Gpu) -> list[str]:
    if model.blocks.keys() - {RUNNING} != {*BLOCKS, root.name} or root.type.rank < 3:
        return []
    try:
        with sch._all_or_nothing():
            _Attention(sch, function, model, gpu).schedule(root)
    except (ScheduleError, ValueError):  # The names were a user's own.
        return []
    return list(model.blocks)


class _Attention:
    def __init__(self, sch: Schedule, function: str, model: Model, gpu: Gpu):
        self._sch, self._function, self._blocks = sch, function, model.blocks
        scores, weighted = model.blocks[SCORES], model.blocks[WEIGHTED]
        (keys, _, depth), channels = scores.extents[-3:], weighted.extents[-2]
        needed = 2 * keys * (depth + channels) * itemsize(scores.type.dtype)
        self._stages_operands = isinstance(needed, int) and 0 < needed <= gpu.shared_bytes // 2

    def schedule(self, root: Block) -> None:
        sch = self._sch
        scores, weighted = (sch.get_block(name, self._function) for name in (SCORES, WEIGHTED))
        operands = [self._staged(scores, 0), self._staged(weighted, 1)] if self._stages_operands else []
        *tiles, queries, channels = sch.get_loops(sch.get_block(root.name, self._function))
        sch.bind(home := sch.fuse(*tiles), spread.BLOCKS)
        self._in_tiles(root, [queries, channels])
        if RUNNING in self._blocks:
            queries, channels, chunks = self._placed(RUNNING, home, 3)
            sch.reorder(home := chunks, queries, channels)
            among_threads(sch, sch.fuse(queries, channels), {X: _THREADS}, 4)
            # The sums are read in another order than they are made in.
            copy = sch._block(sch.cache_write(weighted, 0, "global"))[2]
            self._in_tiles(self._blocks[WEIGHTED], self._placed(copy, home, 2))
        self._in_tiles(self._blocks[WEIGHTED], self._placed(WEIGHTED, home, 3))
        self._along_keys(TOTAL, home)
        self._in_tiles(self._blocks[WEIGHTS], self._placed(WEIGHTS, home, 2))
        self._along_keys(TOP, home)
        self._in_tiles(self._blocks[MASKED], self._placed(MASKED, home, 2))
        self._in_tiles(self._blocks[SCORES], self._placed(SCORES, home, 3))
        for operand in operands:
            fetch(sch, operand, home, {X: _THREADS})
        if operands and RUNNING in self._blocks:
            sch.annotate(home, STAGES, 2)

    def _staged(self, block: BlockRV, index: int) -> BlockRV:
        gathered = self._sch.reindex(block, ("read", index))
        copy = self._sch.cache_read(block, index, "shared")
        self._sch.compute_inline(gathered)
        return copy

    def _placed(self, name: str, home: LoopRV, count: int) -> list[LoopRV]:
        """The block's last loops. The others have one iteration."""
        block = self._sch.get_block(name, self._function)
        self._sch.compute_at(block, home, preserve_unit_loops=True)
        return self._sch.get_loops(block)[-count:]

    def _in_tiles(self, block: Block, loops: list[LoopRV]) -> None:
        """Each thread gets a few rows of a vector, with any sum's terms between."""
        sch, (height, length) = self._sch, block.type.shape[-2:]
        width = min(vector_width(length, block), _WIDEST)
        count = next(n for n in (4, 2, 1) if n == 1 or sym.mod(height * length, n * width * _THREADS) == 0)
        (down, rows), (across, lanes) = sch.split(loops[0], [None, count]), sch.split(loops[1], [None, width])
        terms = [each for loop in loops[2:] for each in sch.split(loop, [None, _UNROLLED_TERMS // 2])]
        sch.reorder(down, across, *terms, rows, lanes)
        among_threads(sch, sch.fuse(down, across), {X: _THREADS}, 4)
        for loop in *terms[1:], rows:
            sch.unroll(loop)
        sch.vectorize(lanes)

    def _along_keys(self, name: str, home: LoopRV) -> None:
        queries, keys = self._placed(name, home, 2)
        among_threads(self._sch, queries, {X: _THREADS})
        self._sch.unroll(self._sch.split(keys, [None, _UNROLLED_TERMS])[1])
