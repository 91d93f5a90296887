"""What a schedule knows about one loop function. It is immutable, so a refused step changes nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import AxisKind, Block, Read, read_blocks
from tilewright.dialects.walk import operations
from tilewright.errors import ScheduleError
from tilewright.schedule.nest import Loop, Nest, Tile
from tilewright.symbolic import Dim


@dataclass(frozen=True)
class Model:
    # Holds the function alone, as the block steps have left it. A step that changes it works on a copy.
    source: ir.Module
    computed: Mapping[str, Block]
    nests: Mapping[str, Nest]
    # For each decomposed reduction, the name of the block that stands for its initialisation.
    inits: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def unscheduled(function: ir.Operation) -> Model:
        source = ir.Module.create()
        function.clone(ir.InsertionPoint(source.body))
        blocks = {block.name: block for block in read_blocks(function)}
        return Model(source, blocks, {name: all_axes(block) for name, block in blocks.items()})

    @property
    def function(self) -> ir.Operation:
        return operations(self.source.body)[0]

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """Producers first."""
        found = {}
        for name, block in self.computed.items():
            if name in self.inits:
                spatial = [
                    row[: block.type.rank]
                    for row in (block.axes, block.axis_names, block.extents, block.kinds)
                ]
                found[self.inits[name]] = Block(self.inits[name], block.type, *spatial)  # type: ignore[arg-type]
            found[name] = block
        return found

    @cached_property
    def as_run(self) -> Model:
        """With the loops of a GPU's threads inside the blocks in shared memory."""
        if not any(loop.thread for nest in self.nests.values() for loop in nest.loops):
            return self
        # That takes steps, which are built on this module.
        from tilewright.schedule.cooperation import with_threads_inside

        return with_threads_inside(self)

    def with_nest(self, block: str, nest: Nest) -> Model:
        return replace(self, nests={**self.nests, block: nest})

    def with_loop(self, loop: Loop) -> Model:
        owner = self.owner(loop)
        loops = tuple(loop if each.identity == loop.identity else each for each in self.nests[owner].loops)
        return self.with_nest(owner, replace(self.nests[owner], loops=loops))

    def with_guests_moved(self, moves: Mapping[int | None, int]) -> Model:
        """What is computed at one loop goes to another."""
        moved = {
            name: replace(nest, at=moves[nest.at]) for name, nest in self.nests.items() if nest.at in moves
        }
        return replace(self, nests={**self.nests, **moved})

    @cached_property
    def _loops(self) -> dict[int | None, tuple[str, Loop]]:
        return {loop.identity: (name, loop) for name, nest in self.nests.items() for loop in nest.loops}

    def find_loop(self, identity: int | None) -> Loop | None:
        return self._loops[identity][1] if identity in self._loops else None

    def owner(self, loop: Loop) -> str:
        return self._loops[loop.identity][0]

    def home(self, block: str) -> Loop | None:
        """The loop that the block is computed at."""
        return self.find_loop(self.nests[block].at)

    def guests(self, loop: Loop) -> list[str]:
        """The blocks that are computed at the loop."""
        return [name for name in self.blocks if self.nests[name].at == loop.identity]

    def outer_loops(self, block: str) -> list[Loop]:
        """The loops of other blocks that enclose this one, outermost first."""
        if (home := self.home(block)) is None:
            return []
        own = self.nests[self.owner(home)].loops
        return [*self.outer_loops(self.owner(home)), *own[: own.index(home) + 1]]

    def all_loops(self, block: str) -> list[Loop]:
        return [*self.outer_loops(block), *self.nests[block].loops]

    def reads_of(self, block: str) -> list[tuple[str, Read]]:
        """Each read of a block, with the block that makes it."""
        return [
            (other.name, read)
            for other in self.computed.values()
            for read in other.reads
            if read.block == block
        ]

    def consumers(self, block: str) -> list[str]:
        return list(dict.fromkeys(consumer for consumer, _ in self.reads_of(block)))

    def producers(self, block: str) -> list[str]:
        return list(dict.fromkeys(read.block for read in self.blocks[block].reads if read.block is not None))

    def tiles(self, loop: Loop) -> frozenset[Tile]:
        return self.nests[self.owner(loop)].sources[loop.identity]

    def kinds(self, loop: Loop) -> set[AxisKind]:
        return {self.blocks[self.owner(loop)].kinds[tile.axis] for tile in self.tiles(loop)}

    def is_spatial(self, loop: Loop) -> bool:
        return self.kinds(loop) == {AxisKind.SPATIAL}

    def extent(self, loop: Loop) -> Dim:
        """The most iterations that the loop can have."""
        return self.extents(self.owner(loop))[loop.identity]

    def extents(self, block: str) -> dict[int, Dim]:
        return self.nests[block].extents_over(self.region(block))

    def region(self, block: str, loop: Loop | None = None) -> list[Dim]:
        """The most of each axis that one iteration of a loop around the block covers, or else one visit."""
        key = block, None if loop is None else loop.identity
        if key not in self._regions:
            self._regions[key] = self._find_region(block, loop)
        return list(self._regions[key])

    @cached_property
    def _regions(self) -> dict[tuple[str, int | None], list[Dim]]:
        return {}

    def _find_region(self, name: str, loop: Loop | None) -> list[Dim]:
        block, nest = self.blocks[name], self.nests[name]
        if loop in nest.loops:
            sizes = self.region(name)
            for band in nest.bands:
                for tile in band.tiles:
                    sizes[tile.axis] = tile.narrow(sizes[tile.axis])
                if loop in band.loops:
                    return sizes
        if name not in self.computed:
            update = next(key for key, init in self.inits.items() if init == name)
            return self.region(update, loop)[: block.type.rank]
        if loop is None and nest.is_shared and self.as_run is not self:
            return self.as_run.region(name)
        sizes = list(block.extents)
        if (around := loop or self.home(name)) is not None:
            needs = [self._needed(consumer, read, around) for consumer, read in self.reads_of(name)]
            sizes[: block.type.rank] = [sym.maximum(*along) for along in zip(*needs, strict=True)]
        return sizes

    def _needed(self, consumer: str, read: Read, loop: Loop) -> list[Dim]:
        assert read.window is not None
        last = {
            a: n - 1 for a, n in zip(self.blocks[consumer].axes, self.region(consumer, loop), strict=True)
        }
        edges = zip(read.window, read.type.shape, strict=True)
        return [size if edge is None else sym.substitute(edge, last) + 1 for edge, size in edges]

    def expect_whole(self, block: str, doing: str) -> None:
        """For the steps that need a block that `compute` defined, as it was."""
        if block in self.inits or block not in self.computed:
            raise ScheduleError(
                f'block "{block}" is part of a decomposed reduction; {doing} before decomposing'
            )
        if self.blocks[block].is_explicit:
            raise ScheduleError(
                f'block "{block}" has explicit loops and stores, so only its loops can change'
            )
        if self.blocks[block].is_padded:
            raise ScheduleError(f'the loops of block "{block}" are padded; {doing} before that')
        if self.nests[block].intrinsic is not None:
            raise ScheduleError(f'block "{block}" is tensorized; {doing} before that')

    def expect_no_guests(self, block: str) -> None:
        for loop in self.nests[block].loops:
            for guest in self.guests(loop):
                raise ScheduleError(f'block "{guest}" is computed at {loop.name}, a loop of block "{block}"')


def all_axes(block: Block) -> Nest:
    return Nest().with_axes(dict(enumerate(block.axis_names)))
