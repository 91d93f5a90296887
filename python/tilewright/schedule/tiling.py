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
# With fewer rows than this for each pass over the panels, fetching them would be the limit.
_MIN_BAND_TILES = 8


@dataclass
class Tiling:
    """The loops outside the tile, in order, as (axis, step). An axis with none stays whole."""

    outer: list[tuple[int, int]] = field(default_factory=list)
    # The axis along which the tile is unrolled, if its sums are kept in registers.
    rows: int | None = None
    # Whether the panels come from memory rather than from a cache.
    prefetch: bool = False


def last_axis(block: Block) -> int | None:
    """The spatial axis that is contiguous in the block's result."""
    return next((k for k in reversed(range(block.type.rank)) if block.extents[k] != 1), None)


def stride(block: Block, read: Read, axis: int) -> Dim | None:
    split = sym.linear_split(read.address, block.axes[axis])
    return None if split is None else split[0]


def reduces_in_lanes(block: Block) -> bool:
    return block.combiner is not None and block.type.dtype != "bool"


def reduces_along_rows(block: Block, target: Target) -> bool:
    """Whether vectors should run along the last reduction axis rather than across results."""
    if not block.is_reduction:
        return False
    k, across = len(block.axes) - 1, last_axis(block)
    if across is None:
        return True
    short = sym.prove_less(block.extents[k], lanes(target, block.type.dtype))
    return not short and all(stride(block, read, k) in (0, 1) for read in block.reads)


def _estimate(size: Dim) -> int:
    return sym.evaluate(size, dict.fromkeys(sym.symbol_names(size), _TYPICAL_SIZE))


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
    if across and not sym.prove_nonnegative(line - block.extents[inner]):
        # A transpose: keep to a few lines of the operand, and use each of them up before moving on.
        tiling.outer = [entry for entry in tiling.outer if entry[0] != across[0]] + [
            (inner, line),
            (across[0], 1),
        ]
    elif _estimate(block.extents[inner]) > _CHUNK or all(block.extents[k] == 1 for k, _ in tiling.outer):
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
        width = read.type.shape[-1]
        is_packed = read.indices[-1] == sym.mod(block.axes[axis], width) and width != block.extents[axis]
        if is_packed and isinstance(width, int) and width <= 8 * lanes(target, block.type.dtype):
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
    i, _ = choices[-1]
    rows = tile_rows(target, dtype, columns)
    outer = [(k, 1) for k in spatial if k != i]
    depth_bytes = _estimate(sym.product(block.extents[block.type.rank :])) * itemsize(dtype)
    if depth_bytes * _estimate(block.extents[j]) <= target.l2_bytes // 2:
        # All the panels stay in cache, so rows can stream past them once.
        return Tiling(
            [
                *outer,
                (i, rows),
                (j, columns),
            ],
            rows=i,
        )
    # Otherwise a band of rows stays in cache while the panels stream past it.
    band = max(target.l2_bytes // 2 // depth_bytes // rows, _MIN_BAND_TILES) * rows
    return Tiling([*outer, (i, band), (j, columns), (i, rows)], rows=i, prefetch=True)
