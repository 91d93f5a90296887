"""Steps that merge a block into its neighbours."""

from mlir import ir

from tilewright.dialects import walk
from tilewright.errors import ScheduleError
from tilewright.schedule.editor import Editor, instantiate, loads_of
from tilewright.schedule.model import Model
from tilewright.schedule.steps.placement import matching_axes

# Inlining a chain of stencils multiplies the code at every link.
_MAX_OPS = 20_000


def compute_inline(model: Model, block: str) -> Model:
    _expect_elementwise(model, block)
    if model.blocks[block].is_output:
        raise ScheduleError(f'block "{block}" is an output, so it has to be stored')
    model.expect_no_guests(block)
    return _inline(model, block).finish()


def reverse_compute_inline(model: Model, block: str) -> Model:
    """The producer keeps its name and its loops, and computes the consumer's values."""
    _expect_elementwise(model, block)
    if len(producers := model.producers(block)) != 1:
        raise ScheduleError(f'block "{block}" must read exactly one other block, not {len(producers)}')
    (producer,) = producers
    _expect_elementwise(model, producer)
    if model.blocks[producer].is_output or model.consumers(producer) != [block]:
        raise ScheduleError(f'block "{producer}" is also needed outside block "{block}"')
    axes = matching_axes(model, producer, block)
    if len(axes) != model.blocks[block].type.rank:
        raise ScheduleError(f'block "{block}" has axes that block "{producer}" lacks')
    if model.nests[producer].at != model.nests[block].at:
        raise ScheduleError(f'blocks "{block}" and "{producer}" are computed at different loops')
    model.expect_no_guests(block)
    editor = _inline(model, producer)
    editor.rename(editor.block(block), producer)
    return editor.finish({producer: model.nests[producer].renumbered(axes)})


def _expect_elementwise(model: Model, block: str) -> None:
    model.expect_whole(block, "inline it")
    if model.blocks[block].is_reduction:
        raise ScheduleError(f'block "{block}" is a reduction, so its elements are not single expressions')


def _inline(model: Model, name: str) -> Editor:
    if len(model.reads_of(name)) * model.blocks[name].op_count > _MAX_OPS:
        raise ScheduleError(f'the copies of block "{name}" would be over {_MAX_OPS} operations')
    for consumer in model.consumers(name):
        if model.nests[consumer].intrinsic is not None:
            raise ScheduleError(f'block "{consumer}" is tensorized; inline before that')
    editor = Editor(model)
    block = editor.block(name)
    for load in loads_of(editor.function, block.result):
        with ir.InsertionPoint(load):
            walk.replace(load, instantiate(block, list(load.operands)[1:]))
    block.erase()
    return editor
