"""One block's loops, and how they come from what upstream tiling can make.

A *tile* is one `tile_using_for`: it walks an axis, `step` points at a time. Most loops are simply tiles.
Fusing, splitting what was fused, and putting the parts of a split out of order make loops that are not.
Those form a *band*: its tiles are made as usual, and `remap-loops` then runs through them in the new way.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

from tilewright import symbolic as sym
from tilewright.dialects.loop.ops import SCOPE
from tilewright.symbolic import Dim

if TYPE_CHECKING:
    from tilewright.schedule.intrinsics import TensorIntrin

Annotations: TypeAlias = tuple[tuple[str, Any], ...]
new_identity = count().__next__


@dataclass(frozen=True)
class Tile:
    identity: int
    axis: int
    step: int

    def narrow(self, size: Dim) -> int:
        """The most that one iteration covers of `size` points."""
        return min(size, self.step) if isinstance(size, int) else self.step


@dataclass(frozen=True)
class Loop:
    """`kind` is "parallel", "vectorize", "unroll", "reduce" or "". `thread` is what it is bound to."""

    identity: int
    name: str
    kind: str = ""
    thread: str = ""
    annotations: Annotations = ()


@dataclass(frozen=True)
class Digits:
    """The counter of `whole` is a number whose digits are those of `parts`.

    With `factors` the whole was split, and the None among them takes the rest. Without, the parts were fused.
    """

    whole: int
    parts: tuple[int, ...]
    factors: tuple[int | None, ...] | None = None


@dataclass(frozen=True)
class Band:
    loops: tuple[Loop, ...]
    tiles: tuple[Tile, ...]

    @property
    def is_plain(self) -> bool:
        return [loop.identity for loop in self.loops] == [self.tiles[0].identity] and len(self.tiles) == 1


@dataclass(frozen=True)
class Nest:
    """`loops` are outermost first, and `tiles` go axis by axis. `at` is the loop that the block is inside."""

    loops: tuple[Loop, ...] = ()
    tiles: tuple[Tile, ...] = ()
    history: tuple[Digits, ...] = ()
    at: int | None = None
    annotations: Annotations = ()
    intrinsic: TensorIntrin | None = None

    @property
    def is_shared(self) -> bool:
        return str(dict(self.annotations).get(SCOPE)).startswith("shared")

    def with_axes(self, axes: Mapping[int, str]) -> Nest:
        """Add a loop for each of these axes, around the rest."""
        tiles = [Tile(new_identity(), axis, 1) for axis in axes]
        loops = [Loop(tile.identity, axes[tile.axis]) for tile in tiles]
        return replace(self, loops=(*loops, *self.loops), tiles=by_axis([*self.tiles, *tiles]))

    def only(self, loops: Collection[Loop]) -> Nest:
        """Just these loops, which must share no tile with the others."""
        tiles = {tile for loop in loops for tile in self.sources[loop.identity]}
        return replace(
            self,
            loops=tuple(loop for loop in self.loops if loop in loops),
            tiles=tuple(tile for tile in self.tiles if tile in tiles),
            history=tuple(entry for entry in self.history if self.sources[entry.whole] <= tiles),
        )

    def renumbered(self, axes: Mapping[int, int]) -> Nest:
        return replace(self, tiles=by_axis([replace(tile, axis=axes[tile.axis]) for tile in self.tiles]))

    def copied(self, suffix: str) -> Nest:
        """The same loops, for another block."""
        fresh = {identity: new_identity() for identity in self.sources}
        return replace(
            self,
            loops=tuple(
                replace(loop, identity=fresh[loop.identity], name=loop.name + suffix) for loop in self.loops
            ),
            tiles=tuple(replace(tile, identity=fresh[tile.identity]) for tile in self.tiles),
            history=tuple(
                Digits(fresh[e.whole], tuple(fresh[p] for p in e.parts), e.factors) for e in self.history
            ),
        )

    @cached_property
    def sources(self) -> dict[int, frozenset[Tile]]:
        """The tiles that each loop, present or past, moves through."""
        found = {tile.identity: frozenset([tile]) for tile in self.tiles}
        for entry in self.history:
            if entry.factors is None:
                found[entry.whole] = frozenset().union(*(found[part] for part in entry.parts))
            else:
                found |= dict.fromkeys(entry.parts, found[entry.whole])
        return found

    @cached_property
    def running_order(self) -> tuple[Loop, ...]:
        """The lanes of a vector go through the inner loops together, so a vectorized loop runs innermost."""
        return tuple(sorted(self.loops, key=lambda loop: loop.kind == "vectorize"))

    @cached_property
    def bands(self) -> list[Band]:
        """The loops cut wherever those before and after share no tile, and keep each axis in order."""
        bands, waiting = [], list[Loop]()
        for position, loop in enumerate(self.running_order):
            waiting.append(loop)
            used = {tile for each in waiting for tile in self.sources[each.identity]}
            later = {
                tile for each in self.running_order[position + 1 :] for tile in self.sources[each.identity]
            }
            if not any(self._encloses(a, b) for a in later for b in used):
                bands.append(Band(tuple(waiting), tuple(tile for tile in self.tiles if tile in used)))
                waiting = []
        return bands

    def _encloses(self, a: Tile, b: Tile) -> bool:
        return a.axis == b.axis and self.tiles.index(a) <= self.tiles.index(b)

    def extents(self, tile_extents: Mapping[int, Dim]) -> dict[int, Dim]:
        """Of every loop that comes from these tiles."""
        found = dict(tile_extents)
        for entry in self.history:
            if entry.factors is None and entry.parts[0] in found:
                found[entry.whole] = sym.product(found[part] for part in entry.parts)
            elif entry.factors is not None and entry.whole in found:
                rest = sym.ceildiv(found[entry.whole], sym.product(filter(None, entry.factors)))
                found.update(zip(entry.parts, (factor or rest for factor in entry.factors), strict=True))
        return found

    def extents_over(self, region: Sequence[Dim]) -> dict[int, Dim]:
        """The most iterations of each loop, when the block's axes have these sizes."""
        sizes, found = list(region), {}
        for tile in self.tiles:
            found[tile.identity] = sym.ceildiv(sizes[tile.axis], tile.step)
            sizes[tile.axis] = tile.narrow(sizes[tile.axis])
        return self.extents(found)

    def offsets(self, region: Sequence[Dim], loops: Mapping[int, Dim]) -> tuple[list[Dim], list[Dim]]:
        """How far the counters of some whole bands have come along each axis, and margins that are
        negative where they have overshot."""
        counters, margins = self.counters(self.extents_over(region), loops)
        offsets = []
        for axis, size in enumerate(region):
            tiles = [tile for tile in self.tiles if tile.axis == axis and tile.identity in counters]
            steps = [tile.step * counters[tile.identity] for tile in tiles]
            # Each tile has to stay inside the one around it, as well as inside the axis.
            rooms = [size, *(tile.step for tile in tiles)][: len(tiles)]
            margins += [sym.recombine(room - 1 - sum(steps[level:])) for level, room in enumerate(rooms)]
            offsets.append(sym.recombine(sum(steps)))
        return offsets, [margin for margin in margins if not sym.prove_nonnegative(margin)]

    def counters(
        self, extents: Mapping[int, Dim], loops: Mapping[int, Dim]
    ) -> tuple[dict[int, Dim], list[Dim]]:
        """Each tile's counter from the loops', and margins that are negative where a split overshoots."""
        found, margins = dict(loops), []
        for entry in reversed(self.history):
            if entry.factors is None and entry.whole in found:
                sizes = tuple(extents[part] for part in entry.parts)
                found.update(zip(entry.parts, sym.digits(found[entry.whole], sizes), strict=True))
            elif entry.factors is not None and entry.parts[0] in found:
                total: Dim = 0
                for part in entry.parts:
                    total = total * extents[part] + found[part]
                found[entry.whole] = total
                margins.append(extents[entry.whole] - 1 - total)
        return found, margins


def by_axis(tiles: Sequence[Tile]) -> tuple[Tile, ...]:
    return tuple(sorted(tiles, key=lambda tile: tile.axis))


def joined(outer: Nest, inner: Nest) -> Nest:
    """`inner`, with the loops of `outer` around its own."""
    loops, history = (*outer.loops, *inner.loops), (*outer.history, *inner.history)
    return replace(inner, loops=loops, tiles=by_axis([*outer.tiles, *inner.tiles]), history=history)
