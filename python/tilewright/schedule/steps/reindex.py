"""Gives one operand of a block a tensor of its own, indexed by just the block's axes."""

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Read, tensor_name
from tilewright.dialects.loop.ops import begin_block, end_block
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import ancestors, body, clone, create, is_unused, nested, operations, producer
from tilewright.errors import ScheduleError
from tilewright.schedule.editor import Editor, loads_of
from tilewright.schedule.model import Model
from tilewright.schedule.steps.caching import read_tensor
from tilewright.tensor_type import TensorType


def reindex(model: Model, name: str, index: int) -> tuple[Model, str]:
    """It takes the tensor's first read, with the tests around that, such as for a convolution's padding."""
    model.expect_whole(name, "reindex it")
    if model.nests[name].at is not None:
        raise ScheduleError(f'reindex block "{name}" before compute_at')
    block, editor = model.blocks[name], Editor(model)
    op, source = editor.block(name), read_tensor(editor, name, index)
    load = loads_of(op, source)[0]
    operand = [load, *ancestors(load)][list(ancestors(load)).index(op)]
    if len(operand.results) != 1 or operand.result.type != load.result.type:
        raise ScheduleError(f'block "{name}" must use {tensor_name(source)} as it is read')
    steps, arguments = _steps_to(operand, op), list(body(op).arguments)
    used = {value for step in steps for inner in nested(step) for value in inner.operands}
    if block.is_reduction and arguments[-1] in used:
        raise ScheduleError(f'where block "{name}" reads {tensor_name(source)} depends on its running value')
    read = block.reads[nested(op, "loop.load").index(load)]
    axes = sorted(
        (k for k in range(len(block.axes)) if arguments[k] in used), key=lambda k: _depth(block.axes[k], read)
    )
    result = TensorType(tuple(block.extents[k] for k in axes), type_of(source).dtype)
    new_name = editor.fresh_name(f"{tensor_name(source)}_reindex")
    with ir.InsertionPoint(op):
        new = begin_block(new_name, result, [block.axis_names[k] for k in axes])
    mapping = dict(zip((arguments[k] for k in axes), body(new).arguments, strict=True))
    with ir.InsertionPoint(body(new)):
        for step in steps:
            clone(step, mapping)
        end_block(mapping[operand.result])
    with ir.InsertionPoint(operand):
        element = create("loop.load", load.result.type, [new.result, *(arguments[k] for k in axes)])
    operand.result.replace_all_uses_with(element)
    for step in reversed(steps):
        if is_unused(step):
            step.erase()
    return editor.finish(), new_name


def _steps_to(last: ir.Operation, block: ir.Operation) -> list[ir.Operation]:
    """The ops of the block's body that this one needs, and itself, in order."""
    needed, steps = {last}, []
    for op in reversed(operations(body(block))):
        if op in needed:
            steps.append(op)
            sources = (producer(value) for inner in nested(op) for value in inner.operands)
            needed.update(source for source in sources if source is not None)
    return steps[::-1]


def _depth(axis: sym.Expr, read: Read) -> int:
    """The last dimension that an axis moves along, so that what lay side by side still does."""
    return max((d for d, at in enumerate(read.indices) if sym.leaves(axis) <= sym.leaves(at)), default=-1)
