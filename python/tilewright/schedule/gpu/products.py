"""The rule for matrix products and convolutions: tiles of both operands in shared memory, sums in registers.

The operands, the sums and the epilogue are first padded to whole tiles. Every loop then has a constant
extent, and the only tests are where global memory is read and written.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block, Read
from tilewright.dialects.loop.ops import STAGES
from tilewright.errors import ScheduleError
from tilewright.passes.kernel.warp_products import SIDE, WarpProduct
from tilewright.schedule import tiling
from tilewright.schedule.gpu.product_tiles import ProductSizes, ProductTile, choose_tile
from tilewright.schedule.gpu.spread import BLOCKS, X, Y, Z, fetch, typical
from tilewright.schedule.instruction import BlockRV, LoopRV
from tilewright.schedule.members import last_in_step, tile_members
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.targets.gpu import VECTOR_BYTES, WARP, Gpu
from tilewright.tensor_type import HALVES, itemsize

# So many rows of tiles run side by side, and share their columns in the L2 cache.
_BAND = 8


@dataclass(frozen=True)
class Product:
    """`sums` runs along i for rows, j for columns and k last. `root` is its epilogue, or itself."""

    root: Block
    sums: Block
    i: int
    j: int

    @property
    def k(self) -> int:
        return len(self.sums.axes) - 1

    @property
    def sizes(self) -> ProductSizes:
        sums, (a, b) = self.sums, self.sums.reads
        batch = [n for k, n in enumerate(sums.type.shape) if k not in (self.i, self.j)]
        is_half = a.type.dtype == b.type.dtype and a.type.dtype in HALVES and _uses(sums, a, self.i)
        return ProductSizes(
            rows=typical(sums.extents[self.i]),
            columns=typical(sums.extents[self.j]),
            depth=typical(sums.extents[self.k]),
            batch=math.prod(n for n in batch if isinstance(n, int)),
            operand_bytes=max(itemsize(a.type.dtype), itemsize(b.type.dtype)),
            sum_bytes=itemsize(sums.type.dtype),
            has_tensor_cores=is_half and sums.type.dtype == "float32",
            is_gathered=any(_is_gathered(sums, read) for read in (a, b)),
        )


def _is_gathered(block: Block, read: Read) -> bool:
    """A convolution's patches are, unless they are made of whole vectors of channels."""
    last, length = read.indices[-1], read.type.shape[-1]
    if last in block.axes or isinstance(last, int):
        return False
    has_vectors = sym.mod(length * itemsize(read.type.dtype), VECTOR_BYTES) == 0
    return not (has_vectors and last == sym.mod(block.axes[-1], length))


def _uses(block: Block, read: Read, axis: int) -> bool:
    return sym.leaves(block.axes[axis]) <= sym.leaves(*read.indices)


def find_product(model: Model, root: Block) -> Product | None:
    sums = last_in_step(model, maps := tile_members(model, root))
    if sums is None or len(maps) != 2 - root.is_reduction or not (root.is_output and sums.is_reduction):
        return None
    if len(sums.reads) != 2 or sums.is_empty or (j := tiling.last_axis(sums)) is None:
        return None
    left, right = sorted(sums.reads, key=lambda read: _uses(sums, read, j))
    rows = [k for k in range(j) if _uses(sums, left, k) and not _uses(sums, right, k)]
    if not rows or _uses(sums, left, j) or not _uses(sums, right, j):
        return None
    return Product(root, sums, rows[-1], j)


def schedule_product(
    sch: Schedule,
    function: str,
    model: Model,
    root: Block,
    gpu: Gpu,
    choose: Callable[[ProductSizes, Gpu], ProductTile] = choose_tile,
) -> list[str]:
    if (product := find_product(model, root)) is None:
        return []
    for sizes in dict.fromkeys([product.sizes, product.sizes.without_tensor_cores()]):
        try:
            with sch._all_or_nothing():
                tile_product(sch, function, product, choose(sizes, gpu))
            return [root.name, product.sums.name]
        except ScheduleError:  # It looked like a product, but a step finds that it is something else.
            continue
    return []


def tile_product(sch: Schedule, function: str, product: Product, tile: ProductTile) -> None:
    sums = sch.get_block(product.sums.name, function)
    root = sch.get_block(product.root.name, function)
    root = sch.cache_write(sums, 0, "local") if product.root.is_reduction else root
    operands = _pad(sch, product, tile, root, sums)
    outer = sch.get_loops(root)
    outer[product.i], rows = sch.split(outer[product.i], [None, tile.rows])
    outer[product.j], columns = sch.split(outer[product.j], [None, tile.columns])
    count = sym.ceildiv(product.sums.extents[product.i], tile.rows)
    if sym.mod(count, _BAND) == 0 and count != _BAND:
        outer[product.i], band = sch.split(outer[product.i], [None, _BAND])
        outer.append(band)
    sch.reorder(*outer, rows, columns)
    sch.bind(grid := sch.fuse(*outer), BLOCKS)
    sch.compute_at(sums, grid)
    own = sch.get_loops(sums)[1:]
    steps, depth = sch.split(own[-1], [None, tile.depth])
    sch.reorder(*own[2:-1], steps, depth, *own[:2])

    # For each operand, whether its tile lies in memory along k.
    along_k = [_last_axis_read(sch, sums, k) == product.k for k in range(2)]
    along_k = along_k if _uses(product.sums, product.sums.reads[0], product.i) else along_k[::-1]
    if tile.on_tensor_cores:
        name = WarpProduct(product.sums.reads[0].type.dtype, not along_k[0], along_k[1]).name
        _on_tensor_cores(sch, tile, [depth, *own[:2]], [rows, columns], name)
        threads = {Z: tile.workers[0], Y: tile.workers[1], X: WARP}
    else:
        _in_threads(sch, tile, depth, [own[:2], [rows, columns]], along_k, product.sizes.operand_bytes)
        threads = {Y: tile.workers[0], X: tile.workers[1]}
    for operand in operands:
        fetch(sch, operand, steps, threads)
    if tile.stages > 1:
        sch.annotate(steps, STAGES, tile.stages)


def _pad(sch: Schedule, product: Product, tile: ProductTile, root: BlockRV, sums: BlockRV) -> list[BlockRV]:
    """It returns the operands' copies in shared memory, which are all that is left between them."""
    before = set(sch._block(sums)[1].blocks)
    for index in range(2):
        sch.reindex(sums, ("read", index))
    multiples = {product.i: tile.rows, product.j: tile.columns, product.k: tile.depth}
    padding = [multiples.get(k, 1) for k in range(product.k + 1)]
    sch.pad_einsum(sums, padding)
    function, model, _ = sch._block(sums)
    operands = [sch.cache_read(sums, index, "shared") for index in range(2)]
    for name in model.blocks:
        if name not in before:
            sch.compute_inline(sch.get_block(name, function))
    sch.pad_loops(root, padding[: product.sums.type.rank])
    return operands


def _last_axis_read(sch: Schedule, sums: BlockRV, operand: int) -> int | None:
    _, model, name = sch._block(sums)
    return (model.blocks[name].reads[operand].projection or (None,))[-1]


def _on_tensor_cores(
    sch: Schedule, tile: ProductTile, loops: Sequence[LoopRV], epilogue: Sequence[LoopRV], intrinsic: str
) -> None:
    """The epilogue gives each lane the elements that `mma.sync` leaves in it, so they stay in registers."""
    down, across = (
        n // count // SIDE for n, count in zip((tile.rows, tile.columns), tile.workers, strict=True)
    )
    k, k_tile = sch.split(loops[0], [None, SIDE])
    (z, i, i_tile), (y, j, j_tile) = (
        sch.split(loops[1], [None, down, SIDE]),
        sch.split(loops[2], [None, across, SIDE]),
    )
    sch.reorder(z, y, k, i, j, i_tile, j_tile, k_tile)
    _mark(sch, {Z: z, Y: y}, [k, i, j])
    sch.tensorize(i_tile, intrinsic)

    (z, i, row), (y, j, pair, lane) = (
        sch.split(epilogue[0], [None, 2 * down, 8]),
        sch.split(epilogue[1], [None, 2 * across, 4, 2]),
    )
    sch.reorder(z, y, i, j, row, pair, lane)
    _mark(sch, {Z: z, Y: y, X: sch.fuse(row, pair)}, [i, j])
    sch.vectorize(lane)


def _in_threads(
    sch: Schedule,
    tile: ProductTile,
    depth: LoopRV,
    nests: Sequence[Sequence[LoopRV]],
    along_k: Sequence[bool],
    operand_bytes: int,
) -> None:
    """Neighbouring threads take neighbouring vectors of an operand, or rows if it lies along k."""
    widths = [
        1 if is_along else min(VECTOR_BYTES // operand_bytes, size // count)
        for is_along, size, count in zip(along_k, (tile.rows, tile.columns), tile.workers, strict=True)
    ]
    for loops in nests:
        (i, y, row), (j, x, lane) = (
            sch.split(loop, [None, count, width])
            for loop, count, width in zip(loops, tile.workers, widths, strict=True)
        )
        sch.reorder(i, j, y, x, row, lane)
        _mark(sch, {Y: y, X: x}, [i, j, row])
        sch.vectorize(lane)
    sch.unroll(depth)


def _mark(sch: Schedule, bound: dict[str, LoopRV], unrolled: Sequence[LoopRV]) -> None:
    for axis, loop in bound.items():
        sch.bind(loop, axis)
    for loop in unrolled:
        sch.unroll(loop)
