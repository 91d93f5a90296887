"""Replaces a device function's flat buffers by pointers, each in its own address space."""

from collections.abc import Mapping

from mlir import ir
from mlir.dialects import arith, llvm

from tilewright.dialects import pointers
from tilewright.dialects.types import scalar_type
from tilewright.dialects.walk import body, constant, defining_op, erase_unused_arithmetic, nested, replace
from tilewright.passes.gpu.launches import ACCESSES, buffer_of, offset_of
from tilewright.passes.kernel.buffers import element_bytes

GLOBAL, SHARED = 1, 3
_DYNAMIC_INDEX = -(2**31)


def use_pointers(function: ir.Operation, addresses: Mapping[ir.Value, ir.Value]) -> None:
    """`addresses` has the start of each argument and each pool."""
    known = dict(addresses)
    for op in nested(function, "memref.alloca", "memref.reinterpret_cast", "memref.cast", "memref.view"):
        if op.name == "memref.alloca":
            # Only in the entry block does it become registers.
            with ir.InsertionPoint.at_block_begin(body(function)):
                count = constant(pointers.word(), op.result.type.shape[0])
                known[op.result] = llvm.alloca(pointers.pointer(), count, op.result.type.element_type)
        elif op.name == "memref.view":
            with ir.InsertionPoint(op):
                known[op.result] = _element(known[op.operands[0]], scalar_type("int8"), op.operands[1])
        else:
            known[op.result] = known[op.operands[0]]

    def address(access: ir.Operation) -> ir.Value:
        return _element(known[buffer_of(access)], buffer_of(access).type.element_type, offset_of(access))

    for op in nested(function, "loop.address"):
        with ir.InsertionPoint(op):
            replace(op, address(defining_op(op.operands[0])))
    for op in nested(function, *ACCESSES):
        with ir.InsertionPoint(op):
            if op.name.endswith("load"):
                replace(op, llvm.load(op.result.type, address(op), alignment=_alignment(op)))
            else:
                llvm.store(op.operands[0], address(op), alignment=_alignment(op))
                op.erase()
    erase_unused_arithmetic(function)


def _element(start: ir.Value, element: ir.Type, offset: ir.Value) -> ir.Value:
    index = arith.index_cast(pointers.word(), offset)
    return llvm.getelementptr(start.type, start, [index], [_DYNAMIC_INDEX], element, None)


def _alignment(access: ir.Operation) -> int:
    given = access.attributes.get("alignment")
    return element_bytes(buffer_of(access).type.element_type) if given is None else int(given.value)
