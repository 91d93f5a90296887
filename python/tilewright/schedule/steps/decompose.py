"""Gives a reduction's initialisation loops of its own."""

from dataclasses import replace

from tilewright.dialects.loop.analysis import AxisKind
from tilewright.errors import ScheduleError
from tilewright.schedule.editor import Editor
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Loop, Nest, joined
from tilewright.schedule.steps.caching import add_copy_after
from tilewright.schedule.steps.placement import reverse_compute_at


def decompose_reduction(model: Model, name: str, loop: Loop) -> tuple[Model, str, str]:
    """Return the model, and the names of the init block and the update block.

    Upstream can't fuse an initialisation into its own block's loops. So where there are loops outside `loop`,
    a copy takes those over under the block's old name, and each tile is reduced in a buffer of its own.
    """
    model.expect_whole(name, "do it once")
    nest = model.nests[name]
    if not model.blocks[name].is_reduction:
        raise ScheduleError(f'block "{name}" is not a reduction')
    if loop not in nest.loops:
        raise ScheduleError(f'{loop.name} is not one of the loops of block "{name}" that are its own')
    outer = nest.loops[: nest.loops.index(loop)]
    for each in outer:
        if not model.is_spatial(each):
            raise ScheduleError(
                f"{each.name} is a reduction loop outside {loop.name}, so the sums start before it"
            )
    editor = Editor(model)
    init, update = editor.fresh_name(f"{name}_init"), editor.fresh_name(f"{name}_update")
    editor.rename(editor.block(name), update)
    if outer:
        add_copy_after(editor, update, name)
    model = editor.finish({update: nest, name: Nest(at=nest.at)})
    if outer:
        model = reverse_compute_at(model, name, outer[-1], keep_unit_loops=False)
        model = _with_last_loop_like(model, name, update)
    model = replace(model, inits={**model.inits, update: init})
    return model.with_nest(init, initialising_nest(model, update).copied("_init")), init, update


def _with_last_loop_like(model: Model, copy: str, update: str) -> Model:
    """The copy is ours, not the user's, so it gets what keeps a tile in registers."""
    marks = {loop.kind for loop in model.nests[update].loops if model.is_spatial(loop)}
    own = model.nests[copy].loops[len(model.outer_loops(update)) - len(model.outer_loops(copy)) :]
    for loop in own:
        extent = model.extent(loop)
        if loop == own[-1]:
            model = model.with_loop(replace(loop, kind="vectorize"))
        elif "unroll" in marks and isinstance(extent, int) and extent <= 16:
            model = model.with_loop(replace(loop, kind="unroll"))
    return model


def initialising_nest(model: Model, name: str) -> Nest:
    """The loops that set a reduction's result to its first value: the spatial ones, marked alike."""
    block, nest = model.blocks[name], model.nests[name]
    spatial = [loop for loop in nest.loops if model.is_spatial(loop)]
    separable = all(loop in spatial or AxisKind.SPATIAL not in model.kinds(loop) for loop in nest.loops)
    result = replace(nest.only(spatial if separable else []), annotations=(), intrinsic=None)
    last_steps = {tile.axis: tile.step for tile in result.tiles}
    left = [
        k for k, n in enumerate(model.region(name)[: block.type.rank]) if n != 1 and last_steps.get(k) != 1
    ]
    inner = Nest().with_axes({k: block.axis_names[k] for k in left})
    # What is left is an intrinsic's tile, or else all of the block.
    kinds = ["unroll" if nest.intrinsic else ""] * (len(left) - 1) + ["vectorize"]
    marked = tuple(replace(loop, kind=kind) for loop, kind in zip(inner.loops, kinds, strict=False))
    return replace(joined(result, replace(inner, loops=marked)), at=nest.at)
