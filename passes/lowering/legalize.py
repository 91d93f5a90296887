"""Replaces the graph ops of each fused kernel by their loop definitions."""

from mlir import ir

from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import end_function
from tilewright.dialects.graph import constants, ops
from tilewright.dialects.loop import scalar
from tilewright.dialects.loop.emit import emit_blocks
from tilewright.dialects.loop.ops import CHECKED
from tilewright.dialects.loop.tensors import Computed, Reduction, Tensor, compute, inlined
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, erase_body, operations
from tilewright.passes.lowering.fuse import KERNEL
from tilewright.passes.registry import register


@register("legalize")
def legalize(module: Module) -> None:
    """Lower fused kernels to the loop dialect, with all but their reductions inlined."""
    for function in functions(module).values():
        if KERNEL in function.attributes:
            with function.location:
                _legalize(function)


def _legalize(function: ir.Operation) -> None:
    block = body(function)
    inputs = [Tensor(type_of(argument), "input") for argument in block.arguments]
    tensors = dict(zip(block.arguments, inputs, strict=True))
    readable = dict(tensors)
    *steps, end = operations(block)
    for op in steps:
        tensor = _define(op, [readable[operand] for operand in op.operands])
        tensors[op.result], readable[op.result] = tensor, inlined(tensor)
    outputs = [_with_final_copy(tensors[value]) for value in end.operands]
    erase_body(block)
    end_function(function, emit_blocks(function, inputs, outputs))
    del function.attributes[KERNEL]
    function.attributes[CHECKED] = ir.UnitAttr.get()


def _define(op: ir.Operation, operands: list[Tensor]) -> Tensor:
    if (declared := ops.declaration(op)) is not None:
        return declared.definition(*operands, **ops.attributes(op))
    number = constants.scalar_value(op.result) if op.name == "graph.constant" else None
    if number is None:
        raise error_at(op.location, "a fused kernel can only hold graph ops that compute, and scalars")
    result = type_of(op.result)
    return compute(result.shape, lambda *_: scalar.constant(number, result.dtype), "constant")


def _with_final_copy(tensor: Tensor) -> Tensor:
    """Sums build up in a block of their own, which a schedule can keep in registers."""
    if isinstance(tensor, Computed) and isinstance(tensor.value, Reduction):
        return compute(tensor.shape, lambda *i: tensor[i], "result")
    return tensor
