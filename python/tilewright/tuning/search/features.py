"""A candidate as a fixed number of figures that bear on its speed."""

import math
from collections.abc import Callable, Sequence

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block
from tilewright.dialects.loop.ops import PREFETCH
from tilewright.schedule.nest import Loop
from tilewright.symbolic import Dim
from tilewright.targets.tiles import lanes
from tilewright.tensor_type import itemsize
from tilewright.tuning.context import TuneContext
from tilewright.tuning.search.first_guess import active_lanes
from tilewright.tuning.space.estimates import Estimates

_BLOCKS, _LOOPS, _OPERANDS = 2, 6, 3


def features(estimates: Estimates, context: TuneContext) -> list[float]:
    """Those of the whole kernel, and then of the blocks that do the most work."""
    blocks = estimates.model.computed
    work = {name: estimates.points(name) * block.op_count for name, block in blocks.items()}
    vector_work = sum(work[name] / active_lanes(estimates, blocks[name], context) for name in blocks)
    scratch = sum(
        math.prod(estimates.region(name)[: block.type.rank]) * itemsize(block.type.dtype)
        for name, block in blocks.items()
        if not block.is_output
    )
    found = [len(blocks), sum(work.values()), vector_work / sum(work.values()), scratch, context.threads]
    return with_heaviest_blocks(found, estimates, lambda block: _block_features(estimates, block, context))


def with_heaviest_blocks(
    whole: Sequence[float], estimates: Estimates, describe: Callable[[Block], list[float]]
) -> list[float]:
    """Zeros stand in for the blocks that a kernel lacks."""
    blocks = estimates.model.computed.values()
    heaviest = sorted(blocks, key=lambda block: -math.prod(estimates.axes(block.name)) * block.op_count)
    rows = [describe(block) for block in heaviest[:_BLOCKS]]
    rows += [[0.0] * len(rows[0])] * (_BLOCKS - len(rows))
    return [float(value) for row in (whole, *rows) for value in row]


def _block_features(estimates: Estimates, block: Block, context: TuneContext) -> list[float]:
    model, name, width = estimates.model, block.name, lanes(context.target, block.type.dtype)
    order = [*model.outer_loops(name), *model.nests[name].running_order]
    loops = [loop for loop in order if estimates.extent(loop) > 1]
    unrolled = [loop for loop in loops if loop.kind == "unroll"]
    rows = math.prod(estimates.extent(loop) for loop in unrolled if model.is_spatial(loop))
    vectors = math.ceil(estimates.marked_points(name, "vectorize") / width)
    rolled = [loop for loop in loops if loop.kind not in ("unroll", "vectorize")]
    tile = estimates.region(name, rolled[-1] if rolled else None)
    jobs = estimates.marked_points(name, "parallel")
    prefetch = max((dict(loop.annotations).get(PREFETCH, 0) for loop in order), key=_as_number, default=0)
    found = [
        estimates.points(name) / math.prod(estimates.axes(name)),
        active_lanes(estimates, block, context) / width,
        vectors,
        rows,
        math.prod(map(estimates.extent, unrolled)) / rows,
        estimates.running_sums(name, width),
        (estimates.running_sums(name, width) + vectors) / context.target.vector_registers,
        rows * vectors / (rows + vectors),
        # The share of tiles that is not padding.
        math.prod(
            n / (math.ceil(n / size) * size) for n, size in zip(estimates.axes(name), tile, strict=True)
        ),
        estimates.extent(rolled[-1]) if rolled else 1,
        jobs,
        jobs / (math.ceil(jobs / context.threads) * context.threads),
        _as_number(prefetch),
        len(loops),
    ]
    for loop in rolled[::-1][:_LOOPS]:
        found += [estimates.extent(loop), model.is_spatial(loop)]
    found += [0] * 2 * (_LOOPS - len(rolled))
    return found + _traffic(estimates, block, rolled, context)


def _as_number(value: object) -> float:
    return value if isinstance(value, int | float) else 0


def _traffic(estimates: Estimates, block: Block, loops: list[Loop], context: TuneContext) -> list[float]:
    """For each cache: how full the largest loop that fits makes it, and the bytes fetched for each point."""
    operands = [(block.axes[: block.type.rank], block.type), *((r.indices, r.type) for r in block.reads)]
    walked = [(_axes_in(block, indices), tensor) for indices, tensor in operands]
    regions = [estimates.axes(block.name), *(estimates.region(block.name, loop) for loop in loops)]
    footprints = [
        [
            min(math.prod(region[k] for k in axes), context.estimate(tensor.size)) * itemsize(tensor.dtype)
            for axes, tensor in walked
        ]
        for region in regions
    ]
    found = []
    for size in context.target.l1_bytes, context.target.l2_bytes:
        level = next((k for k, parts in enumerate(footprints) if sum(parts) <= size), len(footprints) - 1)
        points, above = math.prod(regions[level]), max(level - 1, 0)
        # What the next loop out doesn't move stays in the cache.
        fetched = [
            part / (math.prod(regions[above]) if part == outer else points)
            for part, outer in zip(footprints[level], footprints[above], strict=True)
        ]
        found += [sum(footprints[level]) / size, sum(fetched), *(fetched + [0] * _OPERANDS)[:_OPERANDS]]
    return found


def _axes_in(block: Block, indices: tuple[Dim, ...]) -> list[int]:
    atoms = {leaf.expr for index in indices for leaf in sym.leaves(index)}
    return [k for k, axis in enumerate(block.axes) if axis in atoms]
