"""Takes scheduled kernels from tensors to scalar loops over memory."""

from mlir import ir
from mlir.dialects import arith, bufferization, linalg, memref

from tilewright.dialects.attributes import INT
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import callee_name, function_name, input_types, result_types, set_signature
from tilewright.dialects.indices import IndexEmitter, IndexReader
from tilewright.dialects.loop.emit_scalar import Symbols
from tilewright.dialects.loop.ops import INTRINSIC, LAYOUT, PADDED, ROW_ALIGNMENT, SCOPE
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.types import storage_type, to_storage
from tilewright.dialects.walk import (
    body,
    create,
    defining_op,
    erase_unused_arithmetic,
    erase_unused_results,
    nested,
    operations,
    producer,
    replace,
    terminator,
)
from tilewright.passes.kernel.buffers import base_buffer, flat_type, origin_of, reshaped, shape_of
from tilewright.passes.kernel.crops import forward_stores, is_crop, skip_whole_copies
from tilewright.passes.kernel.guards import fold_known_guards
from tilewright.passes.kernel.intrinsics import apply_intrinsic
from tilewright.passes.manager import run_upstream
from tilewright.passes.registry import register
from tilewright.targets import Target
from tilewright.tensor_type import TensorType

_CAST = "builtin.unrealized_conversion_cast"
_OF_THE_BUFFER = (LAYOUT, PADDED, f"user.{SCOPE}", f"user.{ROW_ALIGNMENT}")


@register("bufferize-kernels")
def bufferize_kernels(module: Module, target: Target) -> None:
    """Give kernels a buffer for each input and result, and turn their linalg ops into loops."""
    root, kernels = module.mlir.operation, lowered_kernels(module)
    for call in nested(root, "func.call"):
        if callee_name(call) in map(function_name, kernels):
            raise error_at(
                call.location, "bufferize-kernels changes signatures, so it needs kernels with no caller"
            )
    for kernel in kernels:
        if result_types(kernel):
            with kernel.location:
                erase_unused_results(kernel)
                _make_scratch_private(kernel)
                _take_buffers(kernel)
    run_upstream(root, "one-shot-bufferize", "canonicalize", "cse", "canonicalize")
    for tile in nested(root, "linalg.generic"):
        buffer = origin_of(list(tile.operands)[-1])
        for key in _OF_THE_BUFFER if buffer.name == "memref.alloc" else ():
            if key in tile.attributes:
                buffer.attributes[key] = tile.attributes[key]
        if INTRINSIC in tile.attributes:
            apply_intrinsic(tile, target)
    skip_whole_copies(root)
    for copy in nested(root, "memref.copy"):
        if is_crop(copy):
            continue
        # This would become a call into a runtime library that we don't have.
        with ir.InsertionPoint(copy), copy.location:
            linalg.copy(copy.operands[0], outs=[copy.operands[1]])
        copy.erase()
    run_upstream(root, "func.func(convert-linalg-to-loops,canonicalize,fold-memref-alias-ops,canonicalize)")
    for op in nested(root, "memref.dim", "loop.neighbor"):
        with ir.InsertionPoint(op), op.location:
            replace(op, _size(op) if op.name == "memref.dim" else _neighbor(op))
    erase_unused_arithmetic(root)
    for copy in nested(root, "memref.copy"):
        forward_stores(copy)
    # That a padded tile is whole is easiest to prove now, before loops are fused.
    for kernel in lowered_kernels(module) if target.gpu else ():
        fold_known_guards(kernel)


def _size(dim: ir.Operation) -> ir.Value:
    """Upstream doesn't fold this one, and kernels' memrefs carry no sizes at run time."""
    buffer, axis = dim.operands
    reader = IndexReader()
    return reader.emit(
        shape_of(base_buffer(dim, buffer), reader)[defining_op(axis).attributes["value"].value]
    )


def _neighbor(op: ir.Operation) -> ir.Value:
    element, *offsets = op.operands
    buffer, *indices = defining_op(element).operands
    return memref.load(buffer, [arith.addi(a, b) for a, b in zip(indices, offsets, strict=True)])


def _make_scratch_private(kernel: ir.Operation) -> None:
    """Bufferization takes loops to be serial, and would let their iterations share a buffer made outside."""
    for empty in nested(kernel, "tensor.empty"):
        for user, position in [(use.owner, use.operand_number) for use in empty.result.uses]:
            user.operands[position] = empty.clone(ir.InsertionPoint(user)).result
        empty.erase()


def _take_buffers(kernel: ir.Operation) -> None:
    entry, inputs, results = body(kernel), input_types(kernel), result_types(kernel)
    symbols = Symbols(kernel)
    sizes = IndexEmitter(lambda atom: symbols[atom.name])
    with ir.InsertionPoint(
        next(op for op in operations(entry) if op.name not in ("loop.symbol", "arith.constant"))
    ):
        buffers = [_add_buffer(entry, tensor, sizes) for tensor in inputs + results]
        tensors = [
            bufferization.to_tensor(
                to_storage(tensor), buffer, restrict=True, writable=position >= len(inputs)
            )
            for position, (tensor, buffer) in enumerate(zip(inputs + results, buffers, strict=True))
        ]
    for tensor in tensors[: len(inputs)]:
        entry.arguments[0].replace_all_uses_with(tensor)
        entry.erase_argument(0)
    filled = set()
    for op in nested(kernel, "loop.output"):
        position, is_buffer = (
            len(inputs) + INT.decode(op.attributes["index"]),
            isinstance(op.result.type, ir.MemRefType),
        )
        filled |= {position} if is_buffer else set()
        replace(op, (buffers if is_buffer else tensors)[position])
    end = terminator(entry)
    with ir.InsertionPoint(end):
        for position, value in enumerate(end.operands, len(inputs)):
            if position not in filled:
                bufferization.materialize_in_destination(
                    None, _uncast(value), buffers[position], writable=True
                )
        create("func.return", None)
    end.erase()
    for op in nested(kernel, _CAST):
        replace(op, op.operands[0])
    for key in "arg_attrs", "res_attrs":
        if key in kernel.attributes:
            del kernel.attributes[key]
    set_signature(kernel, [])


def _uncast(value: ir.Value) -> ir.Value:
    op = producer(value)
    return op.operands[0] if op is not None and op.name == _CAST else value


def _add_buffer(entry: ir.Block, tensor: TensorType, sizes: IndexEmitter) -> ir.Value:
    flat = entry.add_argument(flat_type(storage_type(tensor.dtype), None), ir.Location.current)
    return reshaped(flat, tensor.shape, sizes)
