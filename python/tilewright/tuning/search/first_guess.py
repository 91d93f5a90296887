"""What can be told of a candidate's time with no measurement: how well it fills the vector units.

Caches are left to the cost model, which learns how far off this is.
"""

import math

from tilewright.dialects.loop.analysis import Block
from tilewright.targets.tiles import SUMS_IN_FLIGHT, lanes
from tilewright.tuning.context import TuneContext
from tilewright.tuning.space.estimates import Estimates

# So many times slower is a loop that keeps its sums in memory.
_SPILLED = 1.5
# What it costs to take a vector through memory, in ops of a block's body.
_STORED = 32


def guessed_time(estimates: Estimates, context: TuneContext) -> float:
    """In no unit: only the ratio of two candidates of one kernel means anything."""
    blocks = estimates.model.computed.values()
    return sum(_block_time(estimates, block, context) for block in blocks) or 1.0


def active_lanes(estimates: Estimates, block: Block, context: TuneContext) -> float:
    extent = estimates.marked_points(block.name, "vectorize")
    return extent / math.ceil(extent / lanes(context.target, block.type.dtype))


def _block_time(estimates: Estimates, block: Block, context: TuneContext) -> float:
    jobs = estimates.marked_points(block.name, "parallel")
    vectors = estimates.points(block.name) / active_lanes(estimates, block, context)
    ops = block.op_count
    each = ops * _stalls(estimates, block, context) if block.is_reduction else ops + _STORED
    return vectors * each * math.ceil(jobs / context.threads) / jobs


def _stalls(estimates: Estimates, block: Block, context: TuneContext) -> float:
    """A step of a reduction waits for the one before it, and for a load for each row and each vector."""
    width = lanes(context.target, block.type.dtype)
    sums = estimates.running_sums(block.name, width)
    vectors = min(math.ceil(estimates.marked_points(block.name, "vectorize") / width), sums)
    fits = sums + vectors < context.target.vector_registers
    steps = max(sums, SUMS_IN_FLIGHT, vectors + sums // vectors)
    return steps / sums * (1 if fits else _SPILLED)
