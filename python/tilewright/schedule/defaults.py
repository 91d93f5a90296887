"""The default rules: a schedule for any loop function, from its access patterns and the target alone.

Each block that can't be computed inside another is tiled, and its producers move into the tile.

    products, convolutions     a tile of sums in registers, unrolled along rows and vectorized along columns
    fused attention            one tile of queries at a time (attention.py)
    Winograd's transforms      two stages, each unrolled along its own direction (separable.py)
    depthwise, pooling         a vector of channels at a few positions, unrolled (sliding.py)
    outer reductions           a few vectors of results at a time
    softmax, norms, row sums   one row at a time, with vectors along it
    elementwise, copies        vectors along the last axis
"""

from tilewright.dialects.loop.analysis import AxisKind, Block
from tilewright.schedule import tiling
from tilewright.schedule.arrange import schedule_tile
from tilewright.schedule.attention import schedule_attention
from tilewright.schedule.gpu.defaults import RULES as GPU_RULES
from tilewright.schedule.grouped_products import schedule_grouped_product
from tilewright.schedule.legality import runs_in_order
from tilewright.schedule.matvec import schedule_matvec
from tilewright.schedule.members import AxisMaps, last_in_step, shared_axes, tile_members
from tilewright.schedule.model import Model
from tilewright.schedule.rules import Rule, apply_rules
from tilewright.schedule.schedule import Schedule
from tilewright.schedule.separable import schedule_separable
from tilewright.schedule.sliding import schedule_sliding
from tilewright.schedule.tiling import Tiling
from tilewright.targets import Target


def apply_default_rules(sch: Schedule, function: str, target: Target) -> None:
    if target.gpu is not None:
        apply_rules(sch, function, target.gpu, GPU_RULES)
    else:
        apply_rules(sch, function, target, RULES)


def _schedule_in_order(sch: Schedule, function: str, _: Model, block: Block, target: Target) -> list[str]:
    """Loops that carry a dependence stay as written. Independent loops around them are parallel."""
    if not runs_in_order(block):
        return []
    for loop, kind in zip(sch.get_loops(sch.get_block(block.name, function)), block.kinds, strict=True):
        if kind is not AxisKind.SPATIAL:
            break
        sch.parallel(loop)
    return [block.name]


def _schedule_any(sch: Schedule, function: str, model: Model, root: Block, target: Target) -> list[str]:
    maps = tile_members(model, root)
    schedule_tile(sch, function, model, maps, _choose_tiling(model, maps, target), target)
    return list(maps)


def _schedule_bare_product(sch: Schedule, function: str, _: Model, block: Block, target: Target) -> list[str]:
    """With no block to take its sums as they are finished, a product would add them up in memory."""
    if not block.is_reduction or block.is_empty or tiling.reduces_along_rows(block, target):
        return []
    if tiling.tile_product(block, target) is None:
        return []
    copy = sch.cache_write(sch.get_block(block.name, function), 0, "local")
    model, name = sch._block(copy)[1:]
    maps = {
        key: axes
        for key, axes in tile_members(model, model.blocks[name]).items()
        if key in (name, block.name)
    }
    schedule_tile(sch, function, model, maps, _choose_tiling(model, maps, target), target)
    return list(maps)


def _choose_tiling(model: Model, maps: AxisMaps, target: Target) -> Tiling:
    root, *_ = blocks = [model.blocks[name] for name in maps]
    reductions = [block for block in blocks if block.is_reduction]
    if len(blocks) == 1 and not reductions:
        return tiling.tile_elementwise(root, target)
    along_rows = any(tiling.reduces_along_rows(block, target) for block in reductions)
    last = blocks[-1]
    is_product = len(blocks) <= 2 and reductions == [last] and last_in_step(model, maps) and not along_rows
    if is_product and (tile := tiling.tile_product(last, target)):
        return tile
    return tiling.tile_rows_apart(root, shared_axes(maps), not along_rows, target)


# The first that applies is taken, and the last always does.
RULES: list[Rule[Target]] = [
    _schedule_in_order,
    schedule_attention,
    schedule_grouped_product,
    schedule_separable,
    schedule_sliding,
    schedule_matvec,
    _schedule_bare_product,
    _schedule_any,
]
