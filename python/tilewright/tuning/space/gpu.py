"""The space on a GPU: the default rules, with other tiles, other shapes of rows and other blocks."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from tilewright.dialects.context import mlir_context
from tilewright.dialects.loop.analysis import Block
from tilewright.dialects.loop.ops import STAGES
from tilewright.errors import Error, ScheduleError
from tilewright.schedule import Schedule, Trace, tiling
from tilewright.schedule.gpu import spread
from tilewright.schedule.gpu.defaults import RULES
from tilewright.schedule.gpu.elementwise import schedule_elementwise
from tilewright.schedule.gpu.product_tiles import ProductSizes, ProductTile, choose_tile, fitting_tiles
from tilewright.schedule.gpu.products import find_product, schedule_product
from tilewright.schedule.gpu.reductions import RowShape, choose_row_shape, schedule_reductions
from tilewright.schedule.members import AxisMaps
from tilewright.schedule.model import Model
from tilewright.schedule.rules import Rule, apply_rules
from tilewright.targets.gpu import MAX_THREADS, Gpu
from tilewright.tuning.context import Postproc, TuneContext
from tilewright.tuning.space.around_default import sampled
from tilewright.tuning.space.estimates import model_of

# Each costs a whole scheduling of the kernel.
_MOST_TILES = 24
_STAGES, _THREADS, _TURNS = (1, 2, 3, 4, 5), (64, 128, 256, 512), (1, 2, 4, 8)
# By how much the lanes of a row, and the rows of a block, are multiplied.
_ROW_CHANGES = list(itertools.product((1, 0.5, 2, 0.25, 4), (1, 0.5, 2, 4)))


class GpuSpace:
    """Products get other tiles and numbers of stages, and reductions other numbers of threads and of rows.

    Elementwise blocks get other numbers of threads, and of vectors for each thread.
    """

    postprocs: Sequence[Postproc] = ()

    def generate_design_space(self, context: TuneContext) -> list[Schedule]:
        if (gpu := context.target.gpu) is None:
            raise Error(f"GpuSpace is for a GPU, and the target is {context.target.name}")
        spaces: dict[str, Schedule] = {}
        for changes, stages in _variants(model_of(context.new_schedule()), gpu, context):
            if context.is_late:
                break
            rules = [{schedule_elementwise: _sample_elementwise, **changes}.get(rule, rule) for rule in RULES]
            try:
                with mlir_context():
                    apply_rules(draft := context.new_schedule(), "main", gpu, rules)
                if (steps := repr(draft.trace.as_json()[0])) not in spaces:
                    _with_stages_sampled(draft.trace, stages).apply_to_schedule(sch := context.new_schedule())
                    spaces[steps] = sch
            except ScheduleError:
                continue
        return list(spaces.values())


def _variants(
    model: Model, gpu: Gpu, context: TuneContext
) -> Iterator[tuple[dict[Rule[Gpu], Rule[Gpu]], Sequence[int]]]:
    """The rules to replace, and the numbers of stages that shared memory has room for."""
    product = next(filter(None, (find_product(model, block) for block in model.blocks.values())), None)
    if product is not None:
        sizes = product.sizes
        for tile in _tiles(sizes, gpu, context):
            fits = [n for n in _STAGES if _fits(replace(tile, stages=n), sizes, gpu)]
            rule = partial(schedule_product, choose=partial(_given, tile))
            yield {schedule_product: rule}, [n for n in fits if n <= max(-(-sizes.depth // tile.depth), 2)]
    elif any(block.is_reduction for block in model.blocks.values()):
        for change in _ROW_CHANGES:
            yield (
                {schedule_reductions: partial(schedule_reductions, choose=partial(_scaled, *change))},
                (1, 2),
            )
    else:
        yield {}, ()


def _tiles(sizes: ProductSizes, gpu: Gpu, context: TuneContext) -> list[ProductTile]:
    """The default rules' own come first. Each has two stages, which stand for any number."""
    default, least = choose_tile(sizes, gpu), 16 if sizes.has_tensor_cores else 8
    listed = list(fitting_tiles(sizes, gpu))
    others = [
        replace(tile, depth=depth, workers=workers)
        for tile in listed
        for depth in (tile.depth // 2, tile.depth, tile.depth * 2)
        for workers in _workers(tile)
        if least <= depth <= max(2 * sizes.depth, least)
    ]
    context.random.shuffle(others)
    tiles = dict.fromkeys(replace(tile, stages=2) for tile in (default, *listed, *others))
    return [tile for tile in tiles if _fits(tile, sizes, gpu)][:_MOST_TILES]


def _workers(tile: ProductTile) -> list[tuple[int, int]]:
    """Its own, and twice as many either way if the tile divides among them."""
    (down, across), side, threads = tile.workers, *((16, 32) if tile.on_tensor_cores else (1, 1))
    return [
        (rows, columns)
        for rows, columns in ((down, across), (2 * down, across), (down, 2 * across))
        if rows * side <= tile.rows and columns * side <= tile.columns
        if rows * columns * threads <= MAX_THREADS // 4
    ]


def _fits(tile: ProductTile, sizes: ProductSizes, gpu: Gpu) -> bool:
    return tile.shared_bytes(sizes.operand_bytes) <= gpu.shared_bytes


def _given(tile: ProductTile, sizes: ProductSizes, gpu: Gpu) -> ProductTile:
    return tile if tile.on_tensor_cores == sizes.has_tensor_cores else choose_tile(sizes, gpu)


def _scaled(lanes: float, rows: float, model: Model, maps: AxisMaps, gpu: Gpu) -> RowShape:
    shape = choose_row_shape(model, maps, gpu)
    # A thread that has a row to itself may have a vector of them, which threads can't share.
    lanes = lanes if shape.along or shape.width == 1 else 1
    scaled = replace(shape, lanes=math.ceil(shape.lanes * lanes), rows=math.ceil(shape.rows * rows))
    return scaled if scaled.lanes * scaled.rows <= MAX_THREADS else shape


def _sample_elementwise(sch: Schedule, function: str, _: Model, block: Block, gpu: Gpu) -> list[str]:
    if (last := tiling.last_axis(block)) is not None:
        width = 1 if block.has_inner_loops else spread.vector_width(block.extents[last], block)
        fused, lanes = spread.in_vectors(sch, sch.get_loops(sch.get_block(block.name, function)), last, width)
        counts = [sch.sample_categorical(each, [1 / len(each)] * len(each)) for each in (_TURNS, _THREADS)]
        blocks, turns, threads = sch.split(fused, [None, *counts])
        sch.bind(blocks, spread.BLOCKS)
        sch.unroll(turns)
        sch.bind(threads, spread.X)
        spread.vectorize_all(sch, lanes)
    return [block.name]


def _with_stages_sampled(original: Trace, stages: Sequence[int]) -> Trace:
    trace = Trace()
    for inst in original.insts:
        decision = original.get_decision(inst)
        if inst.kind.name == "Annotate" and inst.attrs == [STAGES] and inst.inputs[1] in stages:
            inst = replace(inst, inputs=[inst.inputs[0], sampled(trace, inst.inputs[1], stages)])
        trace.append(inst, decision)
    return trace
