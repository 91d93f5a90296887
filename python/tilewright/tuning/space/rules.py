"""The rules that inline, factor, tile and place the blocks that are no products."""

import math
from collections.abc import Iterable

from tilewright.dialects.loop.analysis import Block
from tilewright.schedule import BlockRV, ExprRV, Schedule
from tilewright.schedule.legality import runs_in_order
from tilewright.schedule.model import Model
from tilewright.schedule.tiling import last_axis
from tilewright.targets.tiles import lanes
from tilewright.tuning.context import TuneContext
from tilewright.tuning.space.estimates import model_of, name_of, own_loops

# In ops of a block's body: so few cost less to repeat than a store and a load.
_CHEAP_OPS = 6
_LONG_REDUCTION = 1024


def sample(sch: Schedule, candidates: Iterable[int]) -> ExprRV:
    ordered = sorted(set(candidates))
    return sch.sample_categorical(ordered, [1 / len(ordered)] * len(ordered))


def up_to(candidates: Iterable[int], extent: int) -> list[int]:
    """Those below the extent, and the first that covers it."""
    ordered = sorted(candidates)
    return [n for n in ordered if n < extent] + [n for n in ordered if n >= extent][:1]


def is_untouched(model: Model, name: str) -> bool:
    """Whether the block has a plain loop for each axis, as it was written, and nothing inside them."""
    block, nest = model.blocks[name], model.nests[name]
    return (
        not (block.is_empty or runs_in_order(block))
        and nest.at is None
        and [(loop.identity, loop.kind) for loop in nest.loops] == [(t.identity, "") for t in nest.tiles]
        and len(nest.loops) == len(block.axes)
        and not any(map(model.guests, nest.loops))
    )


def untouched_block(sch: Schedule, block: BlockRV) -> Block | None:
    model, name = model_of(sch), name_of(sch, block)
    return model.blocks[name] if is_untouched(model, name) else None


class AutoInline:
    """Computes an elementwise block in its readers. Where that repeats real work, both ways are kept."""

    def apply(self, sch: Schedule, block: BlockRV, context: TuneContext) -> list[Schedule]:
        found, model = untouched_block(sch, block), model_of(sch)
        if found is None or found.is_reduction or found.is_output:
            return [sch]
        reads = model.reads_of(found.name)
        is_repeated = any(
            context.estimate(read.type.size) < _points(model.blocks[reader], context)
            for reader, read in reads
        )
        (inlined := sch.copy()).compute_inline(block)
        is_free = not is_repeated and (len(reads) == 1 or found.op_count <= _CHEAP_OPS)
        return [inlined] if is_free else [sch, inlined]


class AddRFactor:
    """Also cuts a long reduction that has few results into parts, which threads or lanes can share."""

    def apply(self, sch: Schedule, block: BlockRV, context: TuneContext) -> list[Schedule]:
        if (found := untouched_block(sch, block)) is None or not found.is_reduction:
            return [sch]
        rank, width = found.type.rank, lanes(context.target, found.type.dtype)
        longest = max(range(rank, len(found.axes)), key=lambda k: context.estimate(found.extents[k]))
        length = context.estimate(found.extents[longest])
        if length < _LONG_REDUCTION or context.estimate(found.type.size) >= 4 * context.threads:
            return [sch]
        by_threads, by_lanes = sch.copy(), sch.copy()
        pieces = sample(by_threads, up_to((4**k for k in range(4, 11)), length // 2))
        by_threads.rfactor(by_threads.split(own_loops(by_threads, block)[longest], [None, pieces])[0], 0)
        sums = sample(by_lanes, (width * k for k in (1, 2, 4, 8)))
        by_lanes.rfactor(by_lanes.split(own_loops(by_lanes, block)[longest], [None, sums])[1], -1)
        return [sch, by_threads, by_lanes]


class SpatialTiling:
    """Cuts an output that no other rule took into tiles of some rows by some vectors."""

    def apply(self, sch: Schedule, block: BlockRV, context: TuneContext) -> list[Schedule]:
        found = untouched_block(sch, block)
        if found is None or not found.is_output or (column := last_axis(found)) is None:
            return [sch]
        width, loops = lanes(context.target, found.type.dtype), own_loops(sch, block)
        row = next((k for k in reversed(range(column)) if found.extents[k] != 1), None)
        choices = {column: [width * 2**k for k in (0, 1, 2, 3, 5, 8, 12)]}
        choices |= {} if row is None else {row: [1, 2, 4, 8, 16, 64]}
        whole_rows = sch.copy()
        outer, inner = loops[: found.type.rank], []
        for axis in sorted(choices):
            sizes = up_to(choices[axis], context.estimate(found.extents[axis]))
            outer[axis], part = sch.split(loops[axis], [None, sample(sch, sizes)])
            inner.append(part)
        sch.reorder(*outer, *loops[found.type.rank :], *inner)
        return [whole_rows, sch] if model_of(sch).producers(found.name) else [sch]


class RandomComputeLocation:
    """Computes a block at a sampled loop of its consumer."""

    def apply(self, sch: Schedule, block: BlockRV, context: TuneContext) -> list[Schedule]:
        if (found := untouched_block(sch, block)) is not None and not found.is_output:
            sch.compute_at(block, sch.sample_compute_location(block))
        return [sch]


def _points(block: Block, context: TuneContext) -> int:
    return math.prod(map(context.estimate, block.extents))
