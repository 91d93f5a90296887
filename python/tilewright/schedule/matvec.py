"""The default rule for products that use each number of a matrix only a few times. Memory is their limit.

The matrix is read once, where it lies, in long runs, and each vector of it meets all the rows in registers.

    contiguous along the sum         a tile of dot products, each a vector of partial sums
    in panels, or a few vectors wide a tile of sums, down a few stretches of panel at once
    contiguous along a wide result   a strip of sums in the nearest cache, under a few rows at a time
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block, Read
from tilewright.dialects.loop.ops import PREFETCH
from tilewright.schedule.arrange import place
from tilewright.schedule.instruction import BlockRV, LoopRV
from tilewright.schedule.members import last_in_step, tile_members
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.schedule.tiling import estimate, last_axis, panel_width, stride
from tilewright.targets import Target
from tilewright.targets.tiles import lanes, tile_rows
from tilewright.tensor_type import itemsize

# Up to so many rows, packing a matrix costs more than the product.
FEW_ROWS = 8
# So many runs of memory are read side by side, which is about what prefetchers follow best.
_STREAMS = 4
_PREFETCH_BYTES = 4096
_STRIP_BYTES = 16 << 10
# A wide result is cut into at least so many strips, for threads to share.
_MIN_STRIPS = 4


@dataclass(frozen=True)
class _Product:
    """The matrix moves along the axis `long` of the sums, and not along `few`, which is short."""

    root: Block
    sums: Block
    matrix: Read
    long: int
    few: int | None

    @property
    def rows(self) -> int:
        return 1 if self.few is None else estimate(self.sums.extents[self.few])

    @property
    def depth(self) -> int:
        """The axis of the sum."""
        return self.sums.type.rank

    @property
    def width(self) -> sym.Dim:
        """Of a panel, or of the whole matrix if it is not in panels."""
        is_plain = stride(self.sums, self.matrix, self.long) == 1
        return self.sums.extents[self.long] if is_plain else self.matrix.type.shape[-1]


def is_few(rows: sym.Dim) -> bool:
    return sym.prove_nonnegative(FEW_ROWS - rows)


def schedule_matvec(sch: Schedule, function: str, model: Model, root: Block, target: Target) -> list[str]:
    for product in _readings(model, root):
        if (form := _choose_form(product, target)) is not None:
            form(_Steps(sch, function, product, target))
            return [root.name, product.sums.name]
    return []


def _readings(model: Model, root: Block) -> list[_Product]:
    """Of a sum along one axis of two inputs, either may be the matrix. The longer one comes first."""
    maps = tile_members(model, root)
    if len(maps) != 2 or (sums := last_in_step(model, maps)) is None:
        return []
    if sums.combiner != "arith.addf" or len(sums.axes) != sums.type.rank + 1 or sums.is_empty:
        return []
    if len(sums.reads) != 2 or any(read.block is not None or not read.type.rank for read in sums.reads):
        return []
    found = []
    for other, matrix in sums.reads, sums.reads[::-1]:
        moving = [k for k in maps[root.name] if stride(sums, matrix, k) != 0 == stride(sums, other, k)]
        still = [k for k in maps[root.name] if stride(sums, matrix, k) == 0]
        few = [k for k in still if is_few(sums.extents[k])]
        few.sort(key=lambda k: isinstance(sums.extents[k], int))
        found += [_Product(root, sums, matrix, k, few[-1] if few else None) for k in moving[-1:]]
    return sorted(found, key=lambda each: -estimate(sums.extents[each.long]))


def _choose_form(product: _Product, target: Target) -> Callable[[_Steps], None] | None:
    sums, matrix, dtype = product.sums, product.matrix, product.sums.type.dtype
    if all(stride(sums, read, product.depth) == 1 for read in sums.reads):
        return None if sym.prove_less(sums.extents[product.depth], lanes(target, dtype)) else _Steps.dots
    if product.long != last_axis(sums):
        return None
    uses = sym.product(n for k, n in enumerate(sums.type.shape) if stride(sums, matrix, k) == 0)
    is_all = uses == (1 if product.few is None else sums.extents[product.few])
    is_plain, width = stride(sums, matrix, product.long) == 1, product.width
    fits = width in range(8 * lanes(target, dtype) + 1) and product.rows <= tile_rows(
        target, dtype, estimate(width)
    )
    if not is_plain:
        is_packed = fits and panel_width(sums, matrix, product.long) is not None
        return _Steps.panels if is_packed and is_all else None
    # Where the other rows are symbolic, as in attention, the few are all that is sure to be there.
    if is_all or (product.few is not None and not isinstance(uses, int)):
        return _Steps.panels if fits else _Steps.strips
    return None


class _Steps:
    def __init__(self, sch: Schedule, function: str, product: _Product, target: Target):
        self._sch, self._function, self._product, self._target = sch, function, product, target
        self._lanes = lanes(target, product.sums.type.dtype)

    def panels(self) -> None:
        sch, product, width = self._sch, self._product, estimate(self._product.width)
        panels, parts = self._panel_streams()
        loops = place(sch, self._block(product.sums), self._tile_root(panels * width))
        depth, streams = loops.pop(product.depth), []
        if parts > 1:
            part, depth = sch.split(depth, [parts, None])
            streams.append(part)
        if panels > 1:
            panel, loops[product.long] = sch.split(loops[product.long], [None, width])
            streams.append(panel)
        sch.reorder(depth, *streams, *self._tile(loops))
        for loop in streams:
            sch.unroll(loop)
        self._mark(loops)
        size = itemsize(product.matrix.type.dtype)
        # A loop that does little but read memory is slower for asking ahead.
        if size < 4 or (product.rows > 1 and not streams):
            sch.annotate(depth, PREFETCH, max(_PREFETCH_BYTES // (panels * parts * width * size), 1))

    def _panel_streams(self) -> tuple[int, int]:
        """How many panels are read side by side, and in how many parts each of them is.

        With panels, each stream has sums of its own. With parts, there are more tiles for threads to share.
        """
        product, width = self._product, estimate(self._product.width)
        if product.rows > 2:
            return 1, 1  # Each part of each row would take an address register, and a line of the cache.
        columns, depth = product.sums.extents[product.long], product.sums.extents[product.depth]
        sums = product.rows * -(-width // self._lanes)
        panels = max(_STREAMS // sums, 1)
        if sym.mod(columns, panels * width) != 0:
            panels = 1
        parts = _STREAMS // panels
        if not isinstance(depth, int):
            return panels, 1
        size = depth * width * itemsize(product.matrix.type.dtype)
        return panels, math.gcd(depth, parts) if size >= parts * _PREFETCH_BYTES else 1

    def strips(self) -> None:
        sch, product, tile = self._sch, self._product, 2 * self._lanes
        strip = _STRIP_BYTES // (product.rows * itemsize(product.sums.type.dtype))
        if isinstance(width := product.width, int):
            strip = -(-width // max(-(-width // strip), _MIN_STRIPS))
        loops = place(sch, self._block(product.sums), self._tile_root(-(-strip // tile) * tile))
        count = _STREAMS if product.rows == 1 else _STREAMS // 2
        passes, streams = sch.split(loops.pop(product.depth), [None, count])
        across, loops[product.long] = sch.split(loops[product.long], [None, tile])
        sch.reorder(passes, across, streams, *self._tile(loops))
        sch.unroll(streams)
        # With one row there is so little else in the loop that the hardware does better on its own.
        if isinstance(step := stride(product.sums, product.matrix, product.depth), int) and product.rows > 1:
            sch.annotate(across, PREFETCH, count * step // tile)  # The same columns, in the next pass.
        self._mark(loops)

    def dots(self) -> None:
        sch, product = self._sch, self._product
        sums, partial = self._block(product.sums), None
        if sym.mod(product.sums.extents[product.depth], self._lanes) == 0:
            partial = sch.rfactor(sch.split(sch.get_loops(sums)[-1], [None, self._lanes])[1], -1)
        loops = place(sch, sums, self._tile_root(self._lanes))
        # Half the registers hold sums.
        count = min(max(self._target.vector_registers // 2 // product.rows, 1), _STREAMS)
        count = 1 << count.bit_length() - 1
        home, loops[product.long] = sch.split(loops[product.long], [None, count])
        depth = loops.pop(product.depth)
        sch.reorder(home, *self._tile(loops), depth)
        sch.vectorize(depth)
        if partial is not None:
            for loop in loops.values():
                sch.unroll(loop)
            loops = place(sch, partial, home)
            vector, depth = loops.pop(product.depth), loops.pop(product.depth + 1)
            sch.reorder(depth, *self._tile(loops), vector)
            for loop in loops.values():
                sch.unroll(loop)
            sch.vectorize(vector)
            if steps := self._steps_ahead(count):
                sch.annotate(depth, PREFETCH, steps)

    def _steps_ahead(self, streams: int) -> int:
        """Along rows of the matrix. Short ones lie one after another, so reach into a later tile of them."""
        size = itemsize(self._product.matrix.type.dtype)
        tile = streams * estimate(self._product.sums.extents[-1]) * size
        if tile > _STRIP_BYTES and self._product.rows == 1:
            return 0
        ahead = _PREFETCH_BYTES // streams if tile > _STRIP_BYTES else -(-_PREFETCH_BYTES // tile) * tile
        return ahead // (self._lanes * size)

    def _block(self, block: Block) -> BlockRV:
        return self._sch.get_block(block.name, self._function)

    def _tile_root(self, width: int) -> LoopRV:
        """Return the loop over tiles. A tile has all the few rows."""
        sch, product = self._sch, self._product
        outer = dict(enumerate(sch.get_loops(self._block(product.root))))
        inner = {k: outer.pop(k) for k in (product.few, product.long) if k is not None}
        tiles, inner[product.long] = sch.split(inner[product.long], [None, width])
        sch.reorder(*outer.values(), tiles, *self._tile(inner))
        for loop in *outer.values(), tiles:
            sch.parallel(loop)
        self._mark(inner)
        return tiles

    def _tile(self, loops: dict[int, LoopRV]) -> list[LoopRV]:
        return [loops[k] for k in sorted(loops, key=lambda k: k == self._product.long)]

    def _mark(self, loops: dict[int, LoopRV]) -> None:
        for axis, loop in loops.items():
            (self._sch.vectorize if axis == self._product.long else self._sch.unroll)(loop)
