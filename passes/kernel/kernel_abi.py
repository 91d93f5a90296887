"""Gives kernels the calling convention of `runtime/abi.py`, and makes their heap buffers safe to fail."""

from mlir import ir
from mlir.dialects import arith, llvm, scf

from tilewright import symbolic as sym
from tilewright.dialects import pointers
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import set_signature
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.analysis import kernel_symbols
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import body, constant, create, nested, operations, replace
from tilewright.passes.kernel.buffers import element_bytes, shape_of
from tilewright.passes.registry import register
from tilewright.runtime import abi


@register("kernel-abi")
def kernel_abi(module: Module) -> None:
    """Make kernels take raw pointers, the sizes of their symbols, and the state of the call."""
    for kernel in lowered_kernels(module):
        entry = body(kernel)
        if not all(isinstance(argument.type, ir.MemRefType) for argument in entry.arguments):
            raise error_at(
                kernel.location, "kernel-abi needs a kernel that has been through bufferize-kernels"
            )
        count = len(entry.arguments)
        types = (
            [pointers.pointer()] * count
            + [pointers.word()] * len(kernel_symbols(kernel))
            + [pointers.pointer()]
        )
        *arguments, state = (entry.add_argument(each, kernel.location) for each in types)
        for allocation in nested(kernel, "memref.alloc"):
            with ir.InsertionPoint(allocation), allocation.location:
                _allocate_on_heap(allocation, state)
        for failure in nested(kernel, "loop.out_of_range"):
            with ir.InsertionPoint(failure), failure.location:
                report_out_of_range(failure, state)
        with ir.InsertionPoint.at_block_begin(entry), kernel.location:
            _use_arguments(kernel, arguments[:count], arguments[count:])
        set_signature(kernel, [])


def _use_arguments(kernel: ir.Operation, addresses: list[ir.Value], words: list[ir.Value]) -> None:
    entry = body(kernel)
    sizes = {
        name: arith.index_cast(ir.IndexType.get(), word)
        for name, word in zip(kernel_symbols(kernel), words, strict=True)
    }
    for address in addresses:
        entry.arguments[0].replace_all_uses_with(pointers.as_buffer(address, entry.arguments[0].type))
        entry.erase_argument(0)
    for op in nested(kernel, "loop.symbol"):
        replace(op, sizes[op.attributes["name"].value])


def report_out_of_range(failure: ir.Operation, state: ir.Value) -> None:
    pointers.store(constant(pointers.word(), abi.OUT_OF_RANGE_IN_KERNEL), state, abi.FAILURE)
    for value, field in zip(failure.operands, (abi.FIRST_DETAIL, abi.SECOND_DETAIL), strict=True):
        pointers.store(arith.index_cast(pointers.word(), value), state, field)
    failure.erase()


def _allocate_on_heap(allocation: ir.Operation, state: ir.Value) -> None:
    """The rest of the block runs only if there was memory. Otherwise the call is marked as failed."""
    siblings, reader, buffer = operations(allocation.block), IndexReader(), allocation.result
    (size,) = shape_of(buffer, reader)
    address = _allocate(size * element_bytes(buffer.type.element_type), reader)
    found = llvm.icmp(llvm.ICmpPredicate.ne, address, create("llvm.mlir.zero", pointers.pointer()))
    branch = scf.IfOp(found, has_else=True)
    with ir.InsertionPoint(branch.then_block):
        buffer.replace_all_uses_with(pointers.as_buffer(address, buffer.type))
        for op in siblings[siblings.index(allocation) + 1 : -1]:
            branch.then_block.append(op)
        pointers.call_external("free", None, address)
        scf.yield_([])
    with ir.InsertionPoint(branch.else_block):
        pointers.store(constant(pointers.word(), abi.OUT_OF_MEMORY), state, abi.FAILURE)
        scf.yield_([])
    allocation.erase()


def _allocate(size: sym.Dim, reader: IndexReader) -> ir.Value:
    """Aligning takes longer, and only pays for rows of whole vectors. Asking for nothing may give null."""
    request = arith.index_cast(pointers.word(), reader.emit(size + abi.ALIGNMENT))
    if sym.mod(size, abi.ALIGNMENT) != 0:
        return pointers.call_external("malloc", pointers.pointer(), request)
    alignment = constant(pointers.word(), abi.ALIGNMENT)
    return pointers.call_external("aligned_alloc", pointers.pointer(), alignment, request)
