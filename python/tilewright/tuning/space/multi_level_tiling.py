"""The rule for products and convolutions: tiles for the threads, for a cache and for the registers."""

from dataclasses import dataclass

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block, Read
from tilewright.dialects.loop.ops import PREFETCH, PREFETCH_NEXT
from tilewright.schedule import BlockRV, ExprRV, LoopRV, Schedule
from tilewright.schedule.arrange import pack_panel
from tilewright.schedule.tiling import last_axis, panel_width, reduces_along_rows, stride
from tilewright.targets.tiles import lanes
from tilewright.tuning.context import TuneContext
from tilewright.tuning.space.estimates import model_of, own_loops
from tilewright.tuning.space.rules import is_untouched, sample, untouched_block, up_to

_TILE_COUNTS = (1, 2, 4, 8, 16, 32, 64, 256, 4096)
_ROWS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14)
_VECTORS = (1, 2, 3, 4, 6, 8)
_DEPTHS = (16, 32, 64, 128, 192, 256, 384, 512, 1024)
_PREFETCH_STEPS = (4, 8, 16, 32, 64)


@dataclass(frozen=True)
class _Product:
    """The `panel` varies along `column`, and is the same all along each of the axes `rows`."""

    block: Block
    column: int
    rows: tuple[int, ...]
    panel: Read


@dataclass(frozen=True)
class _Sketch:
    columns_outside: bool
    prefetches: bool = False
    packs: bool = False
    # Whether the sums of a whole cache tile are built up in steps along the reduction.
    blocks_depth: bool = False


class MultiLevelTiling:
    """Splits the result's axes in up to three levels, with the sums of the innermost in registers.

    Its variants differ in the order of the middle level, in whether the reduction is cut for the cache, and
    in whether the panel is copied or prefetched.
    """

    def apply(self, sch: Schedule, block: BlockRV, context: TuneContext) -> list[Schedule]:
        found = untouched_block(sch, block)
        if found is None or (product := _as_product(found, context)) is None:
            return [sch]
        result = _epilogue(sch, block, found)
        sketches = [_Sketch(True), _Sketch(True, prefetches=True)]
        if product.rows:
            sketches += [_Sketch(False), _Sketch(True, blocks_depth=True)]
            if product.panel.projection is not None and product.panel.block is None:
                sketches += [_Sketch(True, packs=True)]
        variants = [sch.copy() for _ in sketches]
        for variant, sketch in zip(variants, sketches, strict=True):
            _Tiler(variant, product, sketch, context).tile(block, result)
        return variants


def _as_product(block: Block, context: TuneContext) -> _Product | None:
    column = last_axis(block)
    if column is None or not block.is_reduction or reduces_along_rows(block, context.target):
        return None
    spatial = [k for k in range(column) if block.extents[k] != 1]
    products = [
        _Product(block, column, tuple(k for k in spatial if stride(block, read, k) == 0), read)
        for read in block.reads
        if stride(block, read, column) != 0
    ]
    return max(products, key=lambda product: len(product.rows), default=None)


def _epilogue(sch: Schedule, handle: BlockRV, block: Block) -> BlockRV:
    """The elementwise block that takes each sum as it is finished, if need be a new copy."""
    model = model_of(sch)
    if len(consumers := model.consumers(block.name)) == 1 and not block.is_output:
        consumer = model.blocks[consumers[0]]
        straight = all(
            read.projection is not None and all(axis in (k, None) for k, axis in enumerate(read.projection))
            for _, read in model.reads_of(block.name)
        )
        if straight and consumer.extents == block.type.shape and is_untouched(model, consumer.name):
            return sch.get_block(consumer.name)
    return sch.cache_write(handle, 0, "local")


class _Tiler:
    def __init__(self, sch: Schedule, product: _Product, sketch: _Sketch, context: TuneContext):
        self._sch, self._product, self._sketch = sch, product, sketch
        self._block, self._rank = product.block, product.block.type.rank
        self._extents = list(map(context.estimate, product.block.extents))
        self._lanes = lanes(context.target, product.block.type.dtype)

    def tile(self, sums: BlockRV, result: BlockRV) -> None:
        sch, column = self._sch, self._product.column
        registers = {axis: sample(sch, self._register_sizes(axis)) for axis in self._product.rows[-1:]}
        registers[column] = sample(sch, self._register_sizes(column))
        outer, middle, inner = own_loops(sch, result), dict[int, LoopRV](), list[LoopRV]()
        for axis in self._middle_order():
            tiles = -(-self._extents[axis] // (self._lanes if axis == column else 1))
            factors = [sample(sch, up_to(_TILE_COUNTS, tiles)), *filter(None, [registers.get(axis)])]
            outer[axis], middle[axis], *last = sch.split(outer[axis], [None, *factors])
            inner = [*inner, *last] if axis == column else [*last, *inner]
        sch.reorder(*outer, *middle.values(), *inner)
        self._mark_tile(inner)
        home = outer[-1] if self._sketch.blocks_depth else list(middle.values())[-1]
        sch.compute_at(sums, home, preserve_unit_loops=True)
        self._order_sums(sums, registers)
        if self._sketch.packs:
            pack_panel(sch, sums, self._block, self._product.panel, middle[column])

    def _middle_order(self) -> list[int]:
        rows, column = self._product.rows[-2:], self._product.column
        return [column, *rows] if self._sketch.columns_outside else [*rows, column]

    def _register_sizes(self, axis: int) -> list[int]:
        if axis != self._product.column:
            return up_to(_ROWS, self._extents[axis])
        widths = [self._lanes * count for count in _VECTORS]
        width = panel_width(self._block, self._product.panel, axis)
        if width and width != self._block.extents[axis]:
            # A tile that straddled two packed panels would have to gather.
            widths = [n for n in widths if width % n == 0] or [width]
        return up_to(widths, self._extents[axis])

    def _order_sums(self, sums: BlockRV, registers: dict[int, ExprRV]) -> None:
        sch, loops = self._sch, own_loops(self._sch, sums)
        spatial, steps, depth = dict(enumerate(loops[: self._rank])), loops[self._rank :], []
        if self._sketch.blocks_depth:
            longest = max(range(len(steps)), key=lambda k: self._extents[self._rank + k])
            sizes = up_to(_DEPTHS, self._extents[self._rank + longest])
            part, steps[longest] = sch.split(steps[longest], [None, sample(sch, sizes)])
            depth, tile = [part], []
            for axis, size in registers.items():
                spatial[axis], part = sch.split(spatial[axis], [None, size])
                tile.append(part)
        else:
            tile = [spatial.pop(axis) for axis in registers]
        order = self._middle_order()
        between = sorted(spatial, key=lambda axis: order.index(axis) if axis in order else -1)
        # Unrolling seldom gains much, and multiplies the time of a build.
        factors = self._unroll_factors()
        steps[-1], unrolled = sch.split(
            steps[-1], [None, sch.sample_categorical(factors, [n**-2 for n in factors])]
        )
        sch.reorder(*depth, *(spatial[axis] for axis in between), *steps, unrolled, *tile)
        sch.unroll(unrolled)
        self._mark_tile(tile)
        if self._sketch.prefetches:
            sch.annotate(steps[-1], PREFETCH, sample(sch, _PREFETCH_STEPS))
            sch.annotate(steps[-1], PREFETCH_NEXT, 1)

    def _unroll_factors(self) -> list[int]:
        extent = self._block.extents[-1]
        factors = (1, 2) if self._sketch.blocks_depth else (1, 2, 3, 4)
        return [n for n in factors if sym.mod(extent, n) == 0]

    def _mark_tile(self, loops: list[LoopRV]) -> None:
        for rows in loops[:-1]:
            self._sch.unroll(rows)
        self._sch.vectorize(loops[-1])
