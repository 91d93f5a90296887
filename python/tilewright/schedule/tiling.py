"""How the default rules cut up a block and its producers: the decisions, apart from the steps."""

from dataclasses import dataclass, field

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block, Read
from tilewright.symbolic import Dim
from tilewright.targets import Target
from tilewright.targets.tiles import lanes, tile_columns, tile_rows
from tilewright.tensor_type import itemsize

# Stands in for a symbolic size when a footprint is weighed against a cache.
_TYPICAL_SIZE = 128
# A long innermost axis is cut into pieces of this many elements, for threads to share.
_CHUNK = 4096
# With fewer rows than these for each pass over the panels, fetching them would be the limit: from the last
# cache, and from memory with all cores at work.
_SHORT_BAND_ROWS, _LONG_BAND_ROWS = 64, 192
_LAST_CACHE_IN_L2S = 16
# What it costs to begin and end a tile, in rows.
_TILE_OVERHEAD = 0.25
# A matrix up to this size stays in the nearest cache, wherever its rows fall.
_NEAREST_CACHE_BYTES = 32 << 10


@dataclass
class Tiling:
    """The loops outside the tile, in order, as (axis, step). An axis with none stays whole."""

    outer: list[tuple[int, int]] = field(default_factory=list)
    # The axis along which the tile is unrolled, if its sums are kept in registers.
    rows: int | None = None
    # Whether the panels come from memory rather than from a cache.
    prefetch: bool = False
    # If a whole panel would not stay in cache, the tile is a band, and is summed in several passes:
    # so many steps of the first reduction axis in each, and so many rows at a time.
    passes: tuple[int, int] | None = None
    # A panel that is copied into one piece, and the position in `outer` of the loop that copies it.
    packs: tuple[Read, int] | None = None


def last_axis(block: Block) -> int | None:
    """The spatial axis that is contiguous in the block's result."""
    return next((k for k in reversed(range(block.type.rank)) if block.extents[k] != 1), None)


def stride(block: Block, read: Read, axis: int) -> Dim | None:
    split = sym.linear_split(read.address, block.axes[axis])
    return None if split is None else split[0]


def panel_width(block: Block, read: Read, axis: int) -> int | None:
    """If the read is of panels, along whose last axis this one of the block's wraps around."""
    width = read.type.shape[-1] if read.type.rank else 0
    if isinstance(width, int) and width and read.indices[-1] == sym.mod(block.axes[axis], width):
        return width
    return None


def reduces_along_rows(block: Block, target: Target) -> bool:
    """Whether vectors should run along the last reduction axis rather than across results."""
    if not block.is_reduction:
        return False
    k, across = len(block.axes) - 1, last_axis(block)
    if across is None:
        return True
    short = sym.prove_less(block.extents[k], lanes(target, block.type.dtype))
    return not short and all(stride(block, read, k) in (0, 1) for read in block.reads)


def estimate(size: Dim) -> int:
    """A formula such as `n // 320` is not taken to be empty, since rules divide by sizes."""
    if isinstance(size, int):
        return size
    return max(sym.evaluate(size, dict.fromkeys(sym.symbol_names(size), _TYPICAL_SIZE)), 1)


def tile_elementwise(block: Block, target: Target) -> Tiling:
    inner = last_axis(block)
    tiling = Tiling([(k, 1) for k in range(block.type.rank) if k != inner])
    if inner is None:
        return tiling
    across = [
        k
        for read in block.reads
        for k, _ in tiling.outer
        if stride(block, read, k) == 1 and stride(block, read, inner) not in (0, 1, None)
    ]
    line = 64 // itemsize(block.type.dtype)
    if across:
        # A transpose: a tile is a vector from each of a few rows of the operand, turned over in registers.
        tiling.outer = [entry for entry in tiling.outer if entry[0] != across[0]] + [
            (inner, line),
            (across[0], min(lanes(target, block.type.dtype), 16)),
        ]
    elif estimate(block.extents[inner]) > _CHUNK or all(block.extents[k] == 1 for k, _ in tiling.outer):
        tiling.outer.append((inner, _CHUNK))
    return tiling


def tile_rows_apart(block: Block, shared: list[int], vector_across: bool, target: Target) -> Tiling:
    """One row at a time, for softmax, norms and reductions. Rows that lie side by side share vectors."""
    inner = last_axis(block)
    width = 4 * lanes(target, block.type.dtype)
    return Tiling([(k, width if k == inner and vector_across else 1) for k in shared])


def _packed_width(block: Block, panels: list[Read], axis: int, target: Target) -> int | None:
    """If the panel is packed, a tile has to match it."""
    for read in panels:
        width = panel_width(block, read, axis)
        if width and width != block.extents[axis] and width <= 8 * lanes(target, block.type.dtype):
            return width
    return None


def tile_product(block: Block, target: Target) -> Tiling | None:
    """A register tile, if some operand (the panel) is the same for all of its rows."""
    j = last_axis(block)
    panels = [read for read in block.reads if j is not None and stride(block, read, j) != 0]
    spatial = [k for k in range(block.type.rank) if k != j]
    choices = [(k, p) for k in spatial for p in panels if block.extents[k] != 1 and stride(block, p, k) == 0]
    if j is None or len(block.reads) < 2 or not panels:
        return None
    dtype = block.type.dtype
    columns = _packed_width(block, panels, j, target) or tile_columns(
        target, dtype, block.extents[j], not choices
    )
    if not choices or tile_rows(target, dtype, columns) == 1:
        return Tiling([*((k, 1) for k in spatial), (j, columns)])
    tile = block, *choices[-1], j, columns, target
    return _tile_around_copy(*tile) or _tile_for_caches(*tile)


def _tile_around_copy(
    block: Block, i: int, panel: Read, j: int, columns: int, target: Target
) -> Tiling | None:
    """An unpacked panel's rows lie far apart, on few of a cache's sets. Many uses pay for a copy."""
    is_plain = panel.block is None and panel.projection is not None
    is_read_once = sum((read.block, read.argument) == (None, panel.argument) for read in block.reads) == 1
    depth, size = sym.product(block.extents[block.type.rank :]), itemsize(panel.type.dtype)
    if not (
        is_plain and is_read_once and isinstance(depth, int) and sym.prove_less(columns, block.extents[j])
    ):
        return None
    spatial = [k for k in range(block.type.rank) if k != j]
    first, *others = uses = [k for k in spatial if block.extents[k] != 1 and stride(block, panel, k) == 0]
    if (
        depth * size * columns > target.l2_bytes // 2
        or depth * size * estimate(block.extents[j]) <= _NEAREST_CACHE_BYTES
        or not sym.prove_nonnegative(sym.product(block.extents[k] for k in uses) - _SHORT_BAND_ROWS)
    ):
        return None
    rows = even_rows(block.extents[i], tile_rows(target, block.type.dtype, columns))
    # Bands are cut along the first axis of rows. Each makes its own copies, so threads can share them out.
    extent, step = estimate(block.extents[first]), 1 if others else rows
    bands = max(extent * estimate(sym.product(block.extents[k] for k in others)) // _LONG_BAND_ROWS, 1)
    band = -(-extent // (bands * step)) * step
    outside = [*((k, 1) for k in spatial if k not in uses), (first, band), (j, columns)]
    inside = [(k, 1) for k in uses if k != i and (k != first or band > 1)]
    return Tiling([*outside, *inside, (i, rows)], rows=i, packs=(panel, len(outside) - 1))


def _tile_for_caches(block: Block, i: int, panel: Read, j: int, columns: int, target: Target) -> Tiling:
    """The order of the tiles, whose rows lie along axis i and whose columns lie along j."""
    dtype, extent, room = block.type.dtype, block.extents[i], target.l2_bytes // 4
    rows = even_rows(extent, tile_rows(target, dtype, columns))
    batches = [(k, 1) for k in range(i)]
    # The groups of a convolution lie side by side in each row.
    groups = [(k, 1) for k in range(i + 1, block.type.rank) if k != j]
    depth_bytes = max(estimate(sym.product(block.extents[block.type.rank :])), 1) * itemsize(dtype)
    count = max(estimate(sym.product(block.extents[k] for k, _ in groups)), 1)
    panel_bytes = estimate(panel.type.nbytes)
    if panel_bytes <= room:
        # All the panels stay in cache, so rows can stream past them once.
        return Tiling([*batches, (i, rows), *groups, (j, columns)], rows=i)
    # Otherwise a band of rows stays in cache while the panels stream past it.
    # If they come from the last cache, it is short: each thread then keeps its own rows from layer to layer.
    band = _SHORT_BAND_ROWS
    if panel_bytes > _LAST_CACHE_IN_L2S * target.l2_bytes:
        band = max(2 * room // (depth_bytes * count), _LONG_BAND_ROWS)
    if isinstance(extent, int):
        band = -(-max(extent, 1) // max(round(extent / band), 1))
    band = -(-band // rows) * rows
    outer = [*batches, *([] if sym.prove_nonnegative(band - extent) else [(i, band)]), *groups, (j, columns)]
    passes = -(-depth_bytes * columns // room)
    if passes > 1 and not sym.prove_nonnegative(rows - extent):
        depth = -(-estimate(block.extents[block.type.rank]) // passes)
        return Tiling(outer, rows=i, prefetch=True, passes=(depth, rows))
    return Tiling([*outer, (i, rows)], rows=i, prefetch=True)


def even_rows(extent: Dim, most: int) -> int:
    """A last tile of very few rows would wait for its sums and its panel, so the others may give it some."""
    if not isinstance(extent, int):
        return most
    enough = -(-2 * most // 3)

    def cost(rows: int) -> float:
        full, rest = divmod(extent, rows)
        return full * (rows + _TILE_OVERHEAD) + (rest and max(rest, enough) + _TILE_OVERHEAD)

    return min(range(most, enough - 1, -1), key=cost)
