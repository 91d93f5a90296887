"""Replaces a block's innermost loops by an intrinsic."""

from dataclasses import replace

from tilewright.dialects.loop.ops import block_name
from tilewright.dialects.types import storage_type
from tilewright.dialects.walk import nested
from tilewright.errors import ScheduleError
from tilewright.schedule.intrinsics import TensorIntrin, formula, operands
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Loop
from tilewright.symbolic import Dim, format_shape


def tensorize(model: Model, name: str, loop: Loop | None, intrinsic: TensorIntrin) -> Model:
    """`loop` and those inside it go, or with None all of the block's own."""
    nest = model.nests[name]
    if name not in model.computed or nest.intrinsic is not None:
        raise ScheduleError(f'block "{name}" is an initialisation, or is tensorized already')
    outer = nest.loops[: 0 if loop is None else nest.loops.index(loop)]
    for inner in nest.loops[len(outer) :]:
        if inner.kind or inner.thread or model.guests(inner):
            raise ScheduleError(f"{inner.name} is marked, or has a block computed at it")
    if outer and all(outer[-1] != band.loops[-1] for band in nest.bands):
        raise ScheduleError(f"an iteration of {outer[-1].name} covers no rectangle")
    return model.with_nest(name, replace(nest.only(outer), intrinsic=intrinsic))


def tile_sizes(model: Model, name: str) -> list[Dim]:
    """What a block's loops leave of each axis."""
    loops = model.nests[name].running_order
    return model.region(name, loops[-1] if loops else None)


def check_tensorized(model: Model, name: str) -> None:
    intrinsic, block, sizes = model.nests[name].intrinsic, model.blocks[name], tile_sizes(model, name)
    assert intrinsic is not None
    op, wanted = (
        next(op for op in nested(model.function, "loop.block") if block_name(op) == name),
        intrinsic.block,
    )
    for loop in model.all_loops(name) if intrinsic.is_warp_wide else ():
        if loop.thread == "threadIdx.x":
            raise ScheduleError(f'"{intrinsic.name}" takes threadIdx.x itself; bind {loop.name} to y or z')
    found = formula(op, block)
    if found != intrinsic.formula or "?" in found or len(operands(block)) != len(operands(wanted)):
        raise ScheduleError(
            f'block "{name}" computes {found}, but "{intrinsic.name}" computes {intrinsic.formula}'
        )
    own, other = ([k for k, size in enumerate(row) if size != 1] for row in (sizes, wanted.extents))
    if [(sizes[k], block.kinds[k]) for k in own] != [(wanted.extents[k], wanted.kinds[k]) for k in other]:
        raise ScheduleError(
            f'the tile of block "{name}" is {format_shape(sizes)} along {format_shape(block.axis_names)}, '
            f'but "{intrinsic.name}" takes {format_shape(wanted.extents)}'
        )
    for number, (a, b) in enumerate(zip(operands(block), operands(wanted), strict=True)):
        if storage_type(a.type.dtype) != storage_type(b.type.dtype):
            raise ScheduleError(
                f'operand {number} of block "{name}" is {a.type.dtype}, '
                f'but "{intrinsic.name}" takes {b.type.dtype}'
            )
        if a.projection is None or _walk(a.projection, own) != _walk(b.projection or (), other):
            raise ScheduleError(
                f'block "{name}" indexes operand {number} in another way than "{intrinsic.name}"'
            )


def _walk(projection: tuple[int | None, ...], axes: list[int]) -> list[int]:
    return [axes.index(axis) for axis in projection if axis is not None and axis in axes]
