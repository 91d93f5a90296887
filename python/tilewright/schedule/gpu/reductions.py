"""The rule for reductions, softmax, norms, pooling and matrix-vector products.

A *row* is one value of the axes that the root and its producers have in common. Rows are independent.
A short row is one thread's. A long one is shared by threads, which meet in shuffles.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block
from tilewright.schedule import tiling
from tilewright.schedule.arrange import axis_of
from tilewright.schedule.gpu.spread import (
    X,
    Y,
    among_threads,
    in_vectors,
    over_grid,
    typical,
    vector_width,
    vectorize_all,
)
from tilewright.schedule.instruction import LoopRV
from tilewright.schedule.legality import reduces_in_lanes
from tilewright.schedule.members import AxisMaps, shared_axes, tile_members
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.targets.gpu import WARP, Gpu
from tilewright.targets.tiles import power_of_two

_THREADS, _MOST_LANES = 128, 512
_SHORT_ROW = 16
# How many vectors of a row each thread takes, when there are rows enough to fill the GPU anyway.
_TURNS = 4
# The most elements of a row that a thread keeps, rather than computing them again.
_KEPT = 32
_LOADS_AHEAD = 8
# So many threads keep a multiprocessor busy.
_BUSY = 512
# A second launch pays if each thread would otherwise take so many steps.
_STEPS_WORTH_A_LAUNCH = 64


@dataclass(frozen=True)
class RowShape:
    """`lanes` threads share a row, in vectors of `width`, and a block has `rows` rows.

    `along` says that a row lies together in memory. If not, neighbouring threads take neighbouring rows.
    """

    lanes: int
    rows: int
    width: int
    along: bool


def schedule_reductions(
    sch: Schedule,
    function: str,
    model: Model,
    root: Block,
    gpu: Gpu,
    choose: Callable[[Model, AxisMaps, Gpu], RowShape] | None = None,
) -> list[str]:
    maps = tile_members(model, root)
    if not any(model.blocks[name].is_reduction for name in maps):
        return []
    if root.is_reduction:
        copy = sch._block(sch.cache_write(sch.get_block(root.name, function), 0, "global"))[2]
        maps = {copy: maps[root.name], **maps}
    model = sch._model(function)
    partials, earlier = [], set[str]()
    for name in maps:
        if name not in earlier and (partial := _factor_out(sch, function, model.blocks[name], gpu)):
            partials.append(partial)
            # Its launch comes before the rows', so the reductions that it reads need launches before that.
            sums = [each for each in _sources(model, name) if model.blocks[each].is_reduction]
            earlier.update(sums, *(_sources(model, each) for each in sums))
    maps = {name: axes for name, axes in maps.items() if name not in earlier}
    schedule_rows(sch, function, maps, (choose or choose_row_shape)(sch._model(function), maps, gpu))
    for name in partials:
        schedule_reductions(
            sch, function, sch._model(function), sch._model(function).blocks[name], gpu, choose
        )
    return list(maps)


def _sources(model: Model, name: str) -> set[str]:
    """The blocks that it reads, directly or not."""
    direct = {read.block for read in model.blocks[name].reads if read.block is not None}
    return direct.union(*(_sources(model, each) for each in direct))


def _is_along(block: Block) -> bool:
    """Whether the terms of a sum lie side by side in the largest operand."""
    k, across = len(block.axes) - 1, tiling.last_axis(block)
    largest = max(block.reads, key=lambda read: typical(*read.type.shape), default=None)
    if across is None or largest is None:
        return True
    return tiling.stride(block, largest, k) == 1 and tiling.stride(block, largest, across) != 1


def _length(block: Block) -> int:
    return typical(*block.extents[block.type.rank :])


def _factor_out(sch: Schedule, function: str, block: Block, gpu: Gpu) -> str | None:
    """A few long rows are cut in parts, which a launch of their own reduces. It returns that block."""
    if not block.is_reduction or not reduces_in_lanes(block) or block.is_empty:
        return None
    along, rows = _is_along(block), typical(*block.type.shape)
    blocks, steps = (
        (rows, _length(block) // _MOST_LANES) if along else (-(-rows // WARP), _length(block) // WARP)
    )
    parts = min(4 * gpu.multiprocessors // blocks, 4 * steps // _STEPS_WORTH_A_LAUNCH)
    if steps < _STEPS_WORTH_A_LAUNCH or parts < 4 or "_rf" in block.name:
        return None
    size = power_of_two(_length(block) / parts)
    # Better still is a thread for each part of a vector of rows, if that leaves each enough to do.
    share = _length(block) * rows // (4 * gpu.multiprocessors * _BUSY)
    size = power_of_two(share) if not along and share >= _STEPS_WORTH_A_LAUNCH // 2 else size
    terms = sch.fuse(*sch.get_loops(sch.get_block(block.name, function))[block.type.rank :])
    return sch._block(sch.rfactor(sch.split(terms, [None, size])[0], 0))[2]


def choose_row_shape(model: Model, maps: AxisMaps, gpu: Gpu) -> RowShape:
    root, *_ = blocks = [model.blocks[name] for name in maps]
    reductions, axes = [block for block in blocks if block.is_reduction], shared_axes(maps)
    longest = max(reductions, key=_length)
    length, rows, along = _length(longest), typical(*(root.extents[k] for k in axes)), _is_along(longest)
    plenty, is_plain = gpu.multiprocessors * _BUSY, not any(block.has_inner_loops for block in blocks)
    if length <= _SHORT_ROW or (not along and rows >= plenty // 2):
        last = tiling.last_axis(root)
        has_vectors = is_plain and len(blocks) == 2 and not along and last in axes and rows >= 2 * plenty
        width = vector_width(root.extents[last], *blocks) if has_vectors and last is not None else 1
        return RowShape(1, _THREADS, width, False)
    if not along:
        lanes = min(power_of_two(plenty / max(rows, 1)), power_of_two(length / 4), WARP)
        return RowShape(lanes, min(WARP, power_of_two(rows)), 1, False)
    width = vector_width(longest.extents[-1], *blocks) if is_plain else 1
    turns = _TURNS if rows * length >= plenty * width * _TURNS else 1
    lanes = min(
        max(power_of_two(length / width / turns), min(WARP, power_of_two(length / width))), _MOST_LANES
    )
    return RowShape(lanes, max(_THREADS // lanes, 1) if rows > gpu.multiprocessors else 1, width, True)


def schedule_rows(sch: Schedule, function: str, maps: AxisMaps, shape: RowShape) -> None:
    model, (root, *producers), axes = sch._model(function), maps, shared_axes(maps)
    loops = sch.get_loops(sch.get_block(root, function))
    outer, inner = [loops[k] for k in axes], [x for k, x in enumerate(loops) if k not in axes]
    home, lanes = None, list[LoopRV]()
    if outer:
        sch.reorder(*outer, *inner)
        fused, lanes = in_vectors(sch, outer, -1, 1 if shape.along else shape.width)
        home = over_grid(sch, fused, shape.rows, Y if shape.along else X)
    vectorize_all(sch, lanes)
    _share(sch, model.blocks[root], inner, shape)
    for name in producers:
        block, handle = model.blocks[name], sch.get_block(name, function)
        if not block.is_reduction and not _is_kept(block, maps[name], shape):
            sch.compute_inline(handle)
            continue
        if home is not None:
            sch.compute_at(handle, home)
        own = sch.get_loops(handle)[0 if home is None else 2 :]
        if lanes:
            sch.reorder(*own[1:], own[0])
            sch.vectorize(own.pop(0))
        _share(sch, block, own, shape)


def _is_kept(block: Block, row_axes: dict[int, int], shape: RowShape) -> bool:
    size = sym.product(n for k, n in enumerate(block.extents) if k not in row_axes.values())
    return isinstance(size, int) and size <= _KEPT * shape.lanes


def _share(sch: Schedule, block: Block, loops: list[LoopRV], shape: RowShape) -> None:
    """The row's threads take the block's terms if it is a reduction that allows it, and else its elements."""
    axes = [axis_of(sch, loop) for loop in loops]
    terms = [k for k in axes if k >= block.type.rank]
    if shape.lanes == 1:
        count = sym.product(block.extents[k] for k in axes)
        if isinstance(count, int) and count <= _KEPT:
            for loop in loops:
                sch.unroll(loop)
        elif terms and sym.mod(block.extents[axes[-1]], _LOADS_AHEAD) == 0:
            sch.unroll(sch.split(loops[-1], [None, _LOADS_AHEAD])[1])
        return
    shared = terms if reduces_in_lanes(block) else [k for k in axes if k < block.type.rank]
    if not (shared := [k for k in shared if block.extents[k] != 1]):
        return
    chosen = [loops[axes.index(k)] for k in shared]
    others = [loop for loop in loops if loop not in chosen]
    sch.reorder(*([*others, *chosen] if shared[0] in terms else [*chosen, *others]))
    is_innermost = shared[0] in terms or not terms
    width = shape.width if is_innermost and sym.mod(block.extents[shared[-1]], shape.width) == 0 else 1
    fused, lanes = in_vectors(sch, chosen, -1, width)
    among_threads(sch, fused, {X if shape.along else Y: shape.lanes}, _KEPT // width)
    vectorize_all(sch, lanes)
