"""What a schedule knows about one loop function. It is immutable, so a refused step changes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block, Read
from tilewright.symbolic import Dim

_identities = count()


@dataclass(frozen=True)
class Loop:
    """Walks one axis of a block, `step` points at a time. The last step may be cut short."""

    identity: int
    block: str
    axis: int
    step: int
    extent: Dim
    kind: str = ""


def new_loop(block: str, axis: int, step: int, extent: Dim) -> Loop:
    return Loop(next(_identities), block, axis, step, extent)


@dataclass(frozen=True)
class Nest:
    """A block's own loops, outermost first, and the identity of the loop that it is computed at."""

    loops: tuple[Loop, ...]
    at: int | None = None


@dataclass(frozen=True)
class Model:
    blocks: Mapping[str, Block]  # Producers first.
    nests: Mapping[str, Nest]

    @staticmethod
    def unscheduled(blocks: Sequence[Block]) -> Model:
        nests = {
            b.name: Nest(tuple(new_loop(b.name, k, 1, n) for k, n in enumerate(b.extents))) for b in blocks
        }
        return Model({block.name: block for block in blocks}, nests)

    def with_loops(self, block: str, loops: Sequence[Loop]) -> Model:
        return self.with_nest(block, replace(self.nests[block], loops=tuple(loops)))

    def with_nest(self, block: str, nest: Nest) -> Model:
        return replace(self, nests={**self.nests, block: nest})

    def find_loop(self, identity: int | None) -> Loop | None:
        return next(
            (loop for nest in self.nests.values() for loop in nest.loops if loop.identity == identity), None
        )

    def is_reduction(self, loop: Loop) -> bool:
        return loop.axis >= self.blocks[loop.block].type.rank

    def outer_loops(self, block: str) -> list[Loop]:
        """The loops of other blocks that enclose this one, outermost first."""
        home = self.find_loop(self.nests[block].at)
        if home is None:
            return []
        own = self.nests[home.block].loops
        return [*self.outer_loops(home.block), *own[: own.index(home) + 1]]

    def all_loops(self, block: str) -> list[Loop]:
        return [*self.outer_loops(block), *self.nests[block].loops]

    def reads_of(self, block: str) -> Iterator[tuple[str, Read]]:
        """Each read of a block, with the block that makes it."""
        return (
            (other.name, read)
            for other in self.blocks.values()
            for read in other.reads
            if read.block == block
        )

    def region(self, block: str, loop: Loop) -> list[Dim]:
        """The most of each axis of a block that one iteration of a loop around it covers."""
        sizes = list(self.blocks[block].extents)
        own, home = self.nests[block].loops, self.find_loop(self.nests[block].at)
        if home is not None:
            needs: list[list[Dim]] = [[] for _ in range(self.blocks[block].type.rank)]
            for consumer, read in self.reads_of(block):
                covered = self.region(consumer, home if loop in own else loop)
                for need, axis in zip(needs, read.projection or (), strict=True):
                    need.append(1 if axis is None else covered[axis])
            sizes[: len(needs)] = [sym.maximum(*need) for need in needs]
        for outer in own[: own.index(loop) + 1] if loop in own else ():
            size = sizes[outer.axis]
            sizes[outer.axis] = min(size, outer.step) if isinstance(size, int) else outer.step
        return sizes
