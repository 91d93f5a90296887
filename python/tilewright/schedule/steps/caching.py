"""Steps that add copies of tensors, or change how they lie in memory."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mlir import ir

from tilewright.dialects.attributes import DIMS
from tilewright.dialects.loop.analysis import tensor_name
from tilewright.dialects.loop.layouts import check_layout
from tilewright.dialects.loop.ops import LAYOUT, ROW_ALIGNMENT, SCOPE
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import nested, producer
from tilewright.errors import Error, ScheduleError
from tilewright.schedule.editor import Editor, everything_after, redirect
from tilewright.schedule.model import Model
from tilewright.symbolic import Shape

_SCOPE = re.compile(r"(global|local|shared)(\.\w+)?")
_MAX_ALIGNMENT = 1024


def read_tensors(block: ir.Operation) -> list[ir.Value]:
    """What `read_buffer_index` counts: the tensors that a block reads, in the order that it first does."""
    return list(dict.fromkeys(load.operands[0] for load in nested(block, "loop.load")))


def read_tensor(editor: Editor, block: str, index: int) -> ir.Value:
    tensors = read_tensors(editor.block(block))
    if type(index) is not int or not 0 <= index < len(tensors):
        listed = (
            ", ".join(f"{k} is {tensor_name(tensor)}" for k, tensor in enumerate(tensors)) or "it reads none"
        )
        raise ScheduleError(f'block "{block}" has no read buffer {index}: {listed}')
    return tensors[index]


def _check_scope(scope: str) -> None:
    if not isinstance(scope, str) or not _SCOPE.fullmatch(scope):
        raise ScheduleError('the storage scope must be "global", "local" or "shared"')


def _noted(model: Model, block: str, key: str, value: object) -> Model:
    nest = model.nests[block]
    others = tuple(entry for entry in nest.annotations if entry[0] != key)
    return model.with_nest(block, replace(nest, annotations=(*others, (key, value))))


def _scoped(model: Model, block: str, scope: str) -> Model:
    return _noted(model, block, SCOPE, scope)


def storage_align(model: Model, block: str, index: int, axis: int, factor: int, offset: int) -> Model:
    if index != 0 or block not in model.computed or model.blocks[block].is_output:
        raise ScheduleError(f'only buffer 0 of a block that is no output can be aligned, not "{block}"')
    rank = model.blocks[block].type.rank
    if type(axis) is not int or rank < 2 or axis not in (-2, rank - 2):
        raise ScheduleError("the axis must be the last but one, whose stride is the length of a row")
    if type(factor) is not int or type(offset) is not int or not 0 <= offset < factor <= _MAX_ALIGNMENT:
        raise ScheduleError(f"it must hold that 0 <= offset < factor <= {_MAX_ALIGNMENT}")
    return _noted(model, block, ROW_ALIGNMENT, (factor, offset))


def cache_read(model: Model, block: str, index: int, scope: str, readers: Sequence[str]) -> tuple[Model, str]:
    """`readers` take the copy. If there are none, just `block` does."""
    _check_scope(scope)
    if block not in model.computed:
        raise ScheduleError(f'block "{block}" reads nothing')
    editor = Editor(model)
    source = read_tensor(editor, block, index)
    name = editor.fresh_name(f"{tensor_name(source)}_{scope}")
    users = [editor.block(each) for each in model.computed if each in (readers or [block])]
    for reader in readers:
        if reader not in model.computed or source not in read_tensors(editor.block(reader)):
            raise ScheduleError(f'block "{reader}" does not read {tensor_name(source)}')
    redirect(source, editor.add_block(name, source, ir.InsertionPoint(users[0])), users)
    home = None if producer(source) is None else model.nests[tensor_name(source)].at
    return _scoped(editor.finish(homes={name: home}), name, scope), name


def cache_write(
    model: Model, block: str, index: int, scope: str, readers: Sequence[str]
) -> tuple[Model, str]:
    """The block keeps its name and loops, and the new one copies its result. `readers` skip the copy."""
    _check_scope(scope)
    if index != 0:
        raise ScheduleError(f'block "{block}" has one write buffer, whose index is 0')
    if block not in model.computed or model.blocks[block].is_padded:
        model.expect_whole(block, "cache it")
    editor = Editor(model)
    name = add_copy_after(editor, block, editor.fresh_name(f"{block}_{scope}"))
    for reader in readers:
        if reader not in model.consumers(block):
            raise ScheduleError(f'block "{reader}" does not read block "{block}"')
        redirect(editor.block(name).result, editor.block(block).result, [editor.block(reader)])
    return _scoped(editor.finish(homes={name: model.nests[block].at}), block, scope), name


def add_copy_after(editor: Editor, block: str, name: str) -> str:
    """The block's users read the copy instead."""
    op = editor.block(block)
    users = everything_after(op)
    redirect(op.result, editor.add_block(name, op.result, ir.InsertionPoint.after(op)), users)
    return name


def buffer_rank(model: Model, block: str, side: str, index: int) -> int:
    if side == "write" or block not in model.computed:
        return model.blocks[block].type.rank
    editor = Editor(model)  # Its ops live only as long as it does.
    return type_of(read_tensor(editor, block, index)).rank


def transform_layout(model: Model, block: str, side: str, index: int, layout: Shape) -> Model:
    """The function's inputs and outputs keep their layout, so for one of those a copy is added."""
    if block not in model.computed:
        model.expect_whole(block, "change its layout")
    if side == "read":
        editor = Editor(model)
        source = read_tensor(editor, block, index)
        if producer(source) is None or model.blocks[tensor_name(source)].is_output:
            model, block = cache_read(model, block, index, "global", [])
        else:
            block = tensor_name(source)
    elif index != 0:
        raise ScheduleError(f'block "{block}" has one write buffer, whose index is 0')
    if model.blocks[block].is_explicit:
        model.expect_whole(block, "change its layout")
    if model.blocks[block].is_output:
        model, _ = cache_write(model, block, 0, "global", [])
    editor = Editor(model)
    op = editor.block(block)
    if LAYOUT in op.attributes:
        raise ScheduleError(f'block "{block}" has a layout already; give the whole map in one step')
    try:
        check_layout(layout, model.blocks[block].type.shape)
    except Error as error:
        raise ScheduleError(f'as a layout of block "{block}": {error}') from None
    op.attributes[LAYOUT] = DIMS.encode(layout)
    return editor.finish()
