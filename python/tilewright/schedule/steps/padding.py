"""Steps that round a block's axes up, so that its tiles come out whole."""

import functools
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIMS
from tilewright.dialects.indices import IndexEmitter
from tilewright.dialects.loop import scalar
from tilewright.dialects.loop.analysis import Block, tensor_name
from tilewright.dialects.loop.emit_scalar import Symbols
from tilewright.dialects.loop.ops import LAYOUT, PADDED
from tilewright.dialects.loop.reducers import split_reduction
from tilewright.dialects.loop.scalar import Scalar
from tilewright.dialects.loop.tensors import Tensor
from tilewright.dialects.types import to_mlir
from tilewright.dialects.walk import body, constant, nested, operations, producer
from tilewright.errors import ScheduleError
from tilewright.schedule.editor import Editor
from tilewright.schedule.model import Model
from tilewright.schedule.steps.caching import add_copy_after
from tilewright.symbolic import Shape
from tilewright.tensor_type import TensorType

# Each of these gives 0 when its operands are 0.
_KEEPS_ZERO = ("arith.mul", "arith.ext", "arith.trunc", "arith.sitofp", "arith.uitofp", "arith.bitcast")
_MAX_MULTIPLE = 2**16


def pad_einsum(model: Model, name: str, padding: Sequence[int]) -> Model:
    model.expect_whole(name, "pad it")
    block = model.blocks[name]
    extents = _rounded_up(block, padding)
    grown = {k for k, extent in enumerate(extents) if extent != block.extents[k]}
    editor, rank = Editor(model), block.type.rank
    op = editor.block(name)
    _expect_einsum(model, op, name, {axis for axis in grown if axis >= rank})
    if model.nests[name].at is not None or LAYOUT in op.attributes:
        raise ScheduleError(f'pad block "{name}" before compute_at and transform_layout')
    for load, read in zip(nested(op, "loop.load"), block.reads, strict=True):
        assert read.projection is not None
        if not grown.isdisjoint(read.projection):
            source, shape = load.operands[0], tuple(1 if k is None else extents[k] for k in read.projection)
            stem = editor.fresh_name(f"{tensor_name(source)}_pad")
            load.operands[0] = editor.add_block(stem, source, ir.InsertionPoint(op), shape, _zero_outside)
    op.attributes["reduce"] = DIMS.encode(extents[rank:])
    if extents[:rank] != block.type.shape:
        add_copy_after(editor, name, editor.fresh_name(f"{name}_pad"))
        op.result.set_type(to_mlir(TensorType(extents[:rank], block.type.dtype)))
    return editor.finish()


def pad_loops(model: Model, name: str, padding: Sequence[int]) -> Model:
    model.expect_whole(name, "pad it")
    block, editor = model.blocks[name], Editor(model)
    if not block.is_output or block.is_reduction or model.consumers(name) or block.is_empty:
        raise ScheduleError(f'block "{name}" must be an output with elements, no reduction and no reader')
    extents, op = _rounded_up(block, padding), editor.block(name)
    if extents == block.extents:
        return model
    op.attributes[PADDED] = DIMS.encode(extents)
    *steps, end = operations(body(op))
    symbols = Symbols(editor.function)
    emit = IndexEmitter(lambda atom: symbols[atom.name])
    with ir.InsertionPoint.at_block_begin(body(op)):
        tests = [
            arith.cmpi(arith.CmpIPredicate.sge, emit(size - 1), axis)
            for axis, size, extent in zip(body(op).arguments, block.extents, extents, strict=True)
            if size != extent
        ]
        branch = scf.IfOp(functools.reduce(arith.andi, tests), [end.operands[0].type], has_else=True)
    for step in steps:
        branch.then_block.append(step)
    scf.YieldOp([end.operands[0]], ip=ir.InsertionPoint(branch.then_block))
    with ir.InsertionPoint(branch.else_block):
        scf.yield_([constant(branch.result.type, 0)])
    end.operands[0] = branch.result
    return editor.finish()


def _rounded_up(block: Block, padding: Sequence[int]) -> Shape:
    if not isinstance(padding, list | tuple) or len(padding) != len(block.axes):
        raise ScheduleError(f'block "{block.name}" has {len(block.axes)} axes, and needs a multiple for each')
    if not all(type(multiple) is int and 0 < multiple <= _MAX_MULTIPLE for multiple in padding):
        raise ScheduleError(f"each multiple must be an integer from 1 to {_MAX_MULTIPLE}")
    return tuple(
        sym.ceildiv(n, multiple) * multiple for n, multiple in zip(block.extents, padding, strict=True)
    )


def _zero_outside(tensor: Tensor, indices: Shape) -> Scalar:
    margins = [size - 1 - index for size, index in zip(tensor.shape, indices, strict=True)]
    return scalar.guarded(margins, lambda: tensor[indices], lambda: scalar.constant(0, tensor.dtype))


def _expect_einsum(model: Model, op: ir.Operation, name: str, grown_reductions: set[int]) -> None:
    block = model.blocks[name]
    parts = split_reduction(op) if block.combiner in ("arith.addf", "arith.addi") else None
    if (
        parts is None
        or not _is_product_of_loads(parts.term)
        or any(r.projection is None for r in block.reads)
    ):
        raise ScheduleError(f'block "{name}" is not a sum of products of elements at plain axes')
    for read in block.reads:
        # The padding would be multiplied by a real element, which may be infinite.
        if not grown_reductions <= set(read.projection or ()):
            raise ScheduleError(f'each factor in block "{name}" must have every padded reduction axis')


def _is_product_of_loads(value: ir.Value) -> bool:
    op = producer(value)
    if op is None or op.name == "loop.load":
        return op is not None
    if op.name == "arith.shli":  # That is how a bfloat16 is widened.
        return _is_product_of_loads(op.operands[0])
    return op.name.startswith(_KEEPS_ZERO) and all(map(_is_product_of_loads, op.operands))
