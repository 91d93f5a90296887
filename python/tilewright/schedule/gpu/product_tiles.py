"""The sizes of a product's tiles on a GPU."""

import math
from dataclasses import dataclass, replace

from tilewright.targets.gpu import VECTOR_BYTES, WARP, Gpu


@dataclass(frozen=True)
class ProductSizes:
    rows: int
    columns: int
    depth: int
    batch: int
    operand_bytes: int
    sum_bytes: int
    has_tensor_cores: bool
    # An operand is fetched element by element, from places that take some working out.
    is_gathered: bool

    def without_tensor_cores(self) -> "ProductSizes":
        return replace(self, has_tensor_cores=False)


@dataclass(frozen=True)
class ProductTile:
    """A block's tile. `workers` are its warps down and across on tensor cores, and else its threads."""

    rows: int
    columns: int
    depth: int
    workers: tuple[int, int]
    stages: int
    on_tensor_cores: bool

    def shared_bytes(self, operand_bytes: int) -> int:
        """At most, whichever way the operands lie."""
        padding = VECTOR_BYTES * (max(self.rows, self.depth) + max(self.columns, self.depth))
        return self.stages * ((self.rows + self.columns) * self.depth * operand_bytes + padding)


# From the largest down, each with its speed when the GPU is full, relative to the first.
_TENSOR_TILES = {
    ProductTile(128, 256, 64, (2, 4), 3, True): 1.0,
    ProductTile(128, 128, 32, (2, 2), 4, True): 0.9,
    ProductTile(64, 128, 32, (2, 2), 4, True): 0.7,
    ProductTile(128, 64, 32, (2, 2), 4, True): 0.7,
    ProductTile(64, 64, 64, (2, 2), 3, True): 0.55,
    ProductTile(32, 64, 64, (2, 2), 4, True): 0.35,
    ProductTile(32, 32, 64, (2, 2), 4, True): 0.25,
    ProductTile(16, 32, 128, (1, 2), 4, True): 0.15,
}
_THREAD_TILES = {
    ProductTile(128, 128, 16, (16, 16), 3, False): 1.0,
    ProductTile(128, 64, 16, (16, 8), 3, False): 0.9,
    ProductTile(64, 64, 16, (8, 16), 3, False): 0.8,
    ProductTile(32, 64, 32, (8, 16), 3, False): 0.6,
    ProductTile(32, 32, 32, (16, 8), 3, False): 0.4,
    ProductTile(16, 32, 32, (16, 8), 4, False): 0.25,
    ProductTile(32, 8, 32, (32, 2), 3, False): 0.15,
}
# The most bytes of sums that a thread keeps.
_SUM_BYTES = 256
# The most elements that a thread gathers in a step. Each keeps registers for its address and its tests.
_GATHERED = 8


def fitting_tiles(sizes: ProductSizes, gpu: Gpu) -> dict[ProductTile, float]:
    tiles = _TENSOR_TILES if sizes.has_tensor_cores else _THREAD_TILES
    return {
        tile: speed
        for tile, speed in tiles.items()
        if tile.shared_bytes(sizes.operand_bytes) <= gpu.shared_bytes
        and _most_depth(tile, sizes) >= (16 if tile.on_tensor_cores else 8)
        and (
            tile.on_tensor_cores
            or tile.rows * tile.columns * max(sizes.sum_bytes, 4) <= _SUM_BYTES * math.prod(tile.workers)
        )
    }


def _most_depth(tile: ProductTile, sizes: ProductSizes) -> int:
    threads = math.prod(tile.workers) * (WARP if tile.on_tensor_cores else 1)
    return _GATHERED * threads // max(tile.rows, tile.columns) if sizes.is_gathered else tile.depth


def choose_tile(sizes: ProductSizes, gpu: Gpu) -> ProductTile:
    """The one that gives the busiest multiprocessor the least to do."""
    tiles = fitting_tiles(sizes, gpu)

    def time(tile: ProductTile) -> float:
        count = sizes.batch * -(-sizes.rows // tile.rows) * -(-sizes.columns // tile.columns)
        return -(-count // gpu.multiprocessors) * tile.rows * tile.columns / tiles[tile]

    tile = min(tiles, key=time)
    depth, least = tile.depth, 16 if tile.on_tensor_cores else 8
    while depth > least and (depth >= 2 * sizes.depth or depth > _most_depth(tile, sizes)):
        depth //= 2
    return replace(tile, depth=depth, stages=min(tile.stages, -(-sizes.depth // depth)))
