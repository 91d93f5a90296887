"""Postprocessors that spare the builder candidates that can't be fast."""

import math

from tilewright.schedule import Schedule
from tilewright.targets.tiles import lanes
from tilewright.tuning.context import TuneContext
from tilewright.tuning.space.estimates import Estimates

_MOST_GROWTH = 2
_MOST_COPIES = 56
# The most vectors that a vectorized loop is written out as.
_UNROLLED_VECTORS = 8


class LimitRecomputation:
    """Rejects a candidate whose placement of blocks more than doubles the kernel's work."""

    def apply(self, sch: Schedule, context: TuneContext) -> bool:
        estimates = Estimates(sch, context)
        blocks = estimates.model.computed
        needed = sum(math.prod(estimates.axes(name)) * block.op_count for name, block in blocks.items())
        done = sum(estimates.points(name) * block.op_count for name, block in blocks.items())
        return done <= _MOST_GROWTH * needed


class FitRegisters:
    """Rejects a candidate whose unrolled sums are more than the vector registers."""

    def apply(self, sch: Schedule, context: TuneContext) -> bool:
        estimates = Estimates(sch, context)
        return all(
            estimates.running_sums(name, lanes(context.target, block.type.dtype))
            < context.target.vector_registers
            for name, block in estimates.model.computed.items()
            if block.is_reduction and any(map(estimates.model.is_spatial, estimates.marked(name, "unroll")))
        )


class LimitCodeSize:
    """Rejects a candidate that unrolls a block into so many vectors that it would be slow to build."""

    def apply(self, sch: Schedule, context: TuneContext) -> bool:
        estimates = Estimates(sch, context)
        for name, block in estimates.model.computed.items():
            vectors = -(
                -estimates.marked_points(name, "vectorize") // lanes(context.target, block.type.dtype)
            )
            copies = estimates.marked_points(name, "unroll") * (
                vectors if vectors <= _UNROLLED_VECTORS else 2
            )
            if copies > _MOST_COPIES:
                return False
        return True
