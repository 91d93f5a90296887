"""For a candidate on a GPU: the figures that bear on its speed, and a first guess at its time."""

import math

from tilewright.dialects.loop.analysis import Block
from tilewright.dialects.loop.ops import STAGES
from tilewright.targets.gpu import WARP, Gpu
from tilewright.tensor_type import itemsize
from tilewright.tuning.search.features import with_heaviest_blocks
from tilewright.tuning.space.estimates import Estimates

# In ops of a block's body: an element's trip through memory, and a step of a sum on tensor cores.
_MOVED, _ON_TENSOR_CORES = 16, 1 / 8


def gpu_features(estimates: Estimates, gpu: Gpu) -> list[float]:
    """Those of the whole kernel, and then of the blocks that do the most work."""
    model = estimates.model
    blocks = model.computed.values()
    kept = sum(
        math.prod(estimates.region(block.name)[: block.type.rank]) * itemsize(block.type.dtype)
        for block in blocks
        if model.home(block.name) is not None
    )
    return with_heaviest_blocks([len(blocks), kept], estimates, lambda b: _block_features(estimates, b, gpu))


def guessed_gpu_time(estimates: Estimates, gpu: Gpu) -> float:
    """What the busiest multiprocessor does, with padding and every fetch of a tile counted."""
    total = 0.0
    for name, block in estimates.model.computed.items():
        each: float = block.op_count if block.is_reduction else block.op_count + _MOVED
        each *= 1 if estimates.model.nests[name].intrinsic is None else _ON_TENSOR_CORES
        grid = _bound(estimates, block, "blockIdx")
        total += estimates.points(name) * each * math.ceil(grid / gpu.multiprocessors) / grid
    return total or 1.0


def _bound(estimates: Estimates, block: Block, axis: str) -> int:
    loops = estimates.model.all_loops(block.name)
    return math.prod(estimates.extent(loop) for loop in loops if loop.thread.startswith(axis))


def _block_features(estimates: Estimates, block: Block, gpu: Gpu) -> list[float]:
    model, name = estimates.model, block.name
    loops, on_tensor_cores = model.all_loops(name), model.nests[name].intrinsic is not None
    grid = _bound(estimates, block, "blockIdx")
    threads = _bound(estimates, block, "threadIdx") * (WARP if on_tensor_cores else 1)
    unrolled = estimates.marked(name, "unroll")
    stages = [dict(loop.annotations).get(STAGES) for loop in loops]
    tile = [1, 1, *estimates.region(name)[: block.type.rank]]
    return [
        *(grid, grid / (math.ceil(grid / gpu.multiprocessors) * gpu.multiprocessors)),
        *(
            threads,
            grid * threads / gpu.multiprocessors,
            *(_bound(estimates, block, f"threadIdx.{a}") for a in "xy"),
        ),
        estimates.points(name) / (grid * threads),
        math.prod(estimates.extent(loop) for loop in unrolled if model.is_spatial(loop)),
        math.prod(estimates.extent(loop) for loop in unrolled if not model.is_spatial(loop)),
        estimates.marked_points(name, "vectorize"),
        max((count for count in stages if isinstance(count, int)), default=1),
        *(on_tensor_cores, *tile[-2:]),
    ]
