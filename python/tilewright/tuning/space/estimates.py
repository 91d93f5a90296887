"""Numbers read off a schedule, with each symbol at its largest sample."""

import math

from tilewright.dialects.context import mlir_context
from tilewright.schedule import BlockRV, LoopRV, Schedule
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Loop
from tilewright.tuning.context import TuneContext


def model_of(sch: Schedule) -> Model:
    if "main" not in sch._state.models:
        with mlir_context():
            sch._model("main")
    return sch._state.models["main"]


def name_of(sch: Schedule, block: BlockRV) -> str:
    return sch._block(block)[2]


def loop_of(sch: Schedule, loop: LoopRV) -> Loop:
    return sch._loop(loop)[2]


def own_loops(sch: Schedule, block: BlockRV) -> list[LoopRV]:
    return sch.get_loops(block)[len(model_of(sch).outer_loops(name_of(sch, block))) :]


class Estimates:
    def __init__(self, sch: Schedule, context: TuneContext):
        self.model, self._estimate = model_of(sch), context.estimate
        self._extents: dict[int, int] = {}

    def extent(self, loop: Loop) -> int:
        if loop.identity not in self._extents:
            found = self.model.extents(self.model.owner(loop))
            self._extents |= {identity: max(self._estimate(size), 1) for identity, size in found.items()}
        return self._extents[loop.identity]

    def axes(self, block: str) -> list[int]:
        return [max(self._estimate(size), 1) for size in self.model.blocks[block].extents]

    def region(self, block: str, loop: Loop | None = None) -> list[int]:
        """The most of each axis that one iteration of the loop covers, or else one visit of the block."""
        sizes = zip(self.model.region(block, loop), self.axes(block), strict=True)
        return [min(max(self._estimate(size), 1), whole) for size, whole in sizes]

    def points(self, block: str) -> float:
        """How often the block's body runs, counting what is computed more than once."""
        if (home := self.model.home(block)) is None:
            return math.prod(self.axes(block))
        return self.iterations(home) * math.prod(self.region(block))

    def iterations(self, loop: Loop) -> float:
        """How often the loop's body runs. A partial tile counts as its fraction."""
        owner = self.model.owner(loop)
        return self.points(owner) / math.prod(self.region(owner, loop))

    def marked(self, block: str, kind: str) -> list[Loop]:
        return [loop for loop in self.model.all_loops(block) if loop.kind == kind]

    def marked_points(self, block: str, kind: str) -> int:
        return math.prod(map(self.extent, self.marked(block, kind)))

    def running_sums(self, block: str, lanes: int) -> int:
        """The vectors of results that a reduction updates in each of its steps, if they are unrolled."""
        nest, count = self.model.nests[block], 1
        for loop in reversed(nest.running_order):
            if not (self.model.is_spatial(loop) and (loop.kind or self.extent(loop) == 1)):
                break
            count *= -(-self.extent(loop) // lanes) if loop.kind == "vectorize" else self.extent(loop)
        return count
