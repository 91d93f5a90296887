"""Raw memory in the llvm dialect, for the edges where compiled code meets the runtime."""

from mlir import ir
from mlir.dialects import func, llvm

from tilewright.dialects.walk import ancestors, body, constant, create

_DYNAMIC_INDEX = -(2**31)


def pointer() -> ir.Type:
    return llvm.PointerType.get()


def word() -> ir.Type:
    return ir.IntegerType.get_signless(64)


def offset(element: ir.Type, base: ir.Value, position: ir.Value | int) -> ir.Value:
    """The address of `base[position]`, where `base` points to elements of this type."""
    index = constant(word(), position) if isinstance(position, int) else position
    return llvm.getelementptr(pointer(), base, [index], [_DYNAMIC_INDEX], element, None)


def load(element: ir.Type, base: ir.Value, position: ir.Value | int) -> ir.Value:
    return llvm.load(element, offset(element, base, position))


def store(value: ir.Value, base: ir.Value, position: int) -> None:
    llvm.store(value, offset(value.type, base, position))


def cast(value: ir.Value, result: ir.Type) -> ir.Value:
    return create("builtin.unrealized_conversion_cast", result, [value])


def as_buffer(address: ir.Value, buffer: ir.Type) -> ir.Value:
    """A one-dimensional memref at an address. Only the address is filled in: accesses need no more."""
    descriptor = ir.Type.parse("!llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>")
    filled = llvm.insertvalue(create("llvm.mlir.zero", descriptor), address, [1])
    return cast(filled, buffer)


def address_of(buffer: ir.Value) -> ir.Value:
    index = create("memref.extract_aligned_pointer_as_index", ir.IndexType.get(), [buffer])
    return create("llvm.inttoptr", pointer(), [create("arith.index_cast", word(), [index])])


def call_external(name: str, result: ir.Type | None, *arguments: ir.Value) -> ir.Value:
    """Call a function that the linker will find, and declare it in the module if it is new there."""
    call = create("func.call", result, arguments, callee=ir.FlatSymbolRefAttr.get(name))
    *_, module = ancestors(call if result is None else call.owner.operation)
    if name not in ir.SymbolTable(module):
        signature = [argument.type for argument in arguments], [] if result is None else [result]
        func.FuncOp(name, signature, visibility="private", ip=ir.InsertionPoint(body(module)))
    return call
