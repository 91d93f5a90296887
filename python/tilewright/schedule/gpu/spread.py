"""What the GPU rules share: sizes to go by, and the steps that deal loops out to threads."""

import math
from collections.abc import Sequence

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block
from tilewright.schedule.instruction import BlockRV, LoopRV
from tilewright.schedule.schedule import Schedule
from tilewright.symbolic import Dim
from tilewright.targets.gpu import VECTOR_BYTES
from tilewright.tensor_type import itemsize

BLOCKS = "blockIdx.x"
X, Y, Z = "threadIdx.x", "threadIdx.y", "threadIdx.z"

_TYPICAL_SYMBOL, _LEAST_SYMBOLIC = 16, 128
_MAX_LANES = 8


def typical(*sizes: Dim) -> int:
    """Their product. A symbolic one is taken to be small: large tiles could leave most of a GPU idle."""
    known = math.prod(size for size in sizes if isinstance(size, int))
    rest = sym.product(size for size in sizes if not isinstance(size, int))
    if isinstance(rest, int):
        return known
    guess = sym.evaluate(rest, dict.fromkeys(sym.symbol_names(rest), _TYPICAL_SYMBOL))
    return known * max(guess, _LEAST_SYMBOLIC)


def vector_width(extent: Dim, *blocks: Block) -> int:
    """The most lanes that divide the extent, and that one access to the blocks' narrowest tensor holds."""
    types = [each for block in blocks for each in (block.type, *(read.type for read in block.reads))]
    sizes = [max(itemsize(each.dtype), 1) for each in types if each.size != 1]
    width = min(VECTOR_BYTES // min(sizes, default=VECTOR_BYTES), _MAX_LANES)
    while sym.mod(extent, width) != 0:
        width //= 2
    return width


def in_vectors(sch: Schedule, loops: Sequence[LoopRV], at: int, width: int) -> tuple[LoopRV, list[LoopRV]]:
    """Fuse the loops, but for `width` iterations of the one at `at`. Those are returned second, if any."""
    outer, lanes = list(loops), []
    if width > 1:
        outer[at], *lanes = sch.split(outer[at], [None, width])
        sch.reorder(*outer, *lanes)
    return sch.fuse(*outer), lanes


def among_threads(sch: Schedule, loop: LoopRV, threads: dict[str, int], most_unrolled: int = 16) -> LoopRV:
    """Neighbouring iterations go to neighbouring threads, in turns. It returns the last threads' loop."""
    turns, *parts = sch.split(loop, [None, *threads.values()])
    _, model, found = sch._loop(turns)
    if isinstance(count := model.extent(found), int) and count <= most_unrolled:
        sch.unroll(turns)
    for part, axis in zip(parts, threads, strict=True):
        sch.bind(part, axis)
    return parts[-1]


def over_grid(sch: Schedule, loop: LoopRV, threads: int, axis: str = X, turns: int = 1) -> LoopRV:
    """An iteration for each thread of the grid, or a few. It returns the threads' loop."""
    blocks, *each, thread = sch.split(loop, [None, *([turns] if turns > 1 else []), threads])
    sch.bind(blocks, BLOCKS)
    for turn in each:
        sch.unroll(turn)
    sch.bind(thread, axis)
    return thread


def vectorize_all(sch: Schedule, lanes: Sequence[LoopRV]) -> None:
    for loop in lanes:
        sch.vectorize(loop)


def fetch(sch: Schedule, operand: BlockRV, home: LoopRV, threads: dict[str, int]) -> None:
    """A tile in shared memory. Its rows are an odd number of vectors apart, to avoid bank conflicts."""
    sch.compute_at(operand, home)
    _, model, name = sch._block(operand)
    width, loops = VECTOR_BYTES // itemsize(model.blocks[name].type.dtype), sch.get_loops(operand)[-2:]
    sch.storage_align(operand, 0, -2, 2 * width, width)
    fused, lanes = in_vectors(sch, loops, -1, min(width, _MAX_LANES))
    among_threads(sch, fused, threads)
    vectorize_all(sch, lanes)
