"""Turns a planned module's graph functions into native code that runs the program. See `runtime/abi.py`."""

from mlir import ir

from tilewright.dialects import pointers
from tilewright.dialects.attributes import DIM, STRINGS
from tilewright.dialects.diagnostics import error_at, errors_at
from tilewright.dialects.functions import function_name, input_names
from tilewright.dialects.graph import structure
from tilewright.dialects.module import Module, main_function
from tilewright.dialects.types import scalar_type
from tilewright.dialects.value_types import as_one, data_types, returned_types, value_type
from tilewright.dialects.walk import body, create, nested, operations
from tilewright.passes.lowering.aliases import direct_results, main_symbols, viewed
from tilewright.passes.lowering.host.frame import Frame
from tilewright.passes.lowering.host.function import FunctionWriter, Shared, native_name
from tilewright.passes.lowering.host.gpu import GpuFunctionWriter
from tilewright.passes.lowering.host.values import Held, child, object_sizes, release, retain
from tilewright.passes.lowering.plan_memory import OFFSET, is_planned
from tilewright.passes.lowering.program import (
    called_functions,
    checked_by_caller,
    fallible_kernels,
    launched_kernels,
    table_entries,
)
from tilewright.passes.registry import register
from tilewright.runtime import abi
from tilewright.targets import Target
from tilewright.value_types import is_direct

# On the module that results: the place and the text of each way that it can fail.
FAILURES = "tw.failures"


@register("emit-host")
def emit_host(module: Module, target: Target) -> None:
    """Replace the module by its host code, with the kernels as external declarations."""
    main, graphs, old = main_function(module), called_functions(module), operations(module.mlir.body)
    if not is_planned(main) or any(nested(function, "func.call") for function in (main, *graphs)):
        raise error_at(main.location, "emit-host needs a main that has been through plan-memory")
    kernels = {name: len(returned_types(kernel)) for name, kernel in launched_kernels(module).items()}
    table = {op: k for k, op in enumerate(table_entries(module))}
    shared = Shared(data_types(module.mlir.operation), table, kernels, fallible_kernels(module))
    kind = FunctionWriter if target.gpu is None else GpuFunctionWriter
    host = ir.Module.create()
    with ir.InsertionPoint(host.body):
        _write_entry(main, shared, kind)
        for function in graphs:
            _write_function(function, shared, kind)
    for op in old:
        op.erase()
    for op in operations(host.body):
        module.mlir.body.append(op)
    module.mlir.operation.attributes[FAILURES] = ir.ArrayAttr.get(
        [STRINGS.encode(each) for each in shared.failures]
    )


def _begin(name: str, signature: str, count: int, linkage: str) -> ir.Block:
    attributes = {
        "sym_name": ir.StringAttr.get(name),
        "function_type": ir.TypeAttr.get(ir.Type.parse(f"!llvm.func<{signature}>")),
        "linkage": ir.Attribute.parse(f"#llvm.linkage<{linkage}>"),
    }
    function = ir.Operation.create("llvm.func", attributes=attributes, regions=1)
    return ir.Block.create_at_start(function.regions[0], [pointers.pointer()] * count)


def _write_entry(main: ir.Operation, shared: Shared, kind: type[FunctionWriter]) -> None:
    block, (*steps, end) = (
        _begin(abi.ENTRY, "void (ptr, ptr, ptr, ptr)", 4, "external"),
        operations(body(main)),
    )
    (buffers, table, sizes, state), inputs = block.arguments, list(body(main).arguments)
    symbols, direct = main_symbols(main), direct_results(main)
    frame = Frame(block, state, False, shared.failures)
    with frame.place, main.location, errors_at(main.location):
        pointers.store(table, state, abi.CONSTANTS)
        frame.symbols |= {name: pointers.load(pointers.word(), sizes, k) for k, name in enumerate(symbols)}
        *given, arena = (
            pointers.load(pointers.pointer(), buffers, k) for k in range(len(inputs) + len(end.operands) + 1)
        )
        placed = _place_in_arena(main, frame, arena) | {
            viewed(value): given[len(inputs) + k] for k, value in direct.items()
        }
        writer = kind(frame, shared, [*steps, end], placed)
        objects = {
            value: address
            for value, address in zip(inputs, given, strict=False)
            if not is_direct(value_type(value), symbols)
        }
        writer.values.held |= {value: Held(address) for value, address in zip(inputs, given, strict=False)}
        _receive_all(
            writer,
            frame,
            ", ".join(n for n, value in zip(input_names(main), inputs, strict=True) if value in objects),
            objects,
        )
        skipped = set(checked_by_caller(main))
        for op in steps:
            if op not in skipped:
                writer.write(op)
        for position, value in enumerate(end.operands):
            if position not in direct:
                pointers.store(writer.values.as_object(value), buffers, len(inputs) + position)
            elif writer.values.address(value) != given[len(inputs) + position]:
                raise error_at(
                    end.location, "emit-host needs results that fuse has given memory of their own"
                )
        create("llvm.return", None)
    frame.finish()


def _place_in_arena(main: ir.Operation, frame: Frame, arena: ir.Value) -> dict[ir.Value, ir.Value]:
    return {
        op.result: pointers.offset(scalar_type("int8"), arena, frame.size(DIM.decode(op.attributes[OFFSET])))
        for op in operations(body(main))
        if OFFSET in op.attributes
    }


def _receive_all(writer: FunctionWriter, frame: Frame, what: str, objects: dict[ir.Value, ir.Value]) -> None:
    """Together, since one may give the symbols that another's sizes are made of."""
    kinds = [value_type(value) for value in objects]
    sizes = [
        size
        for kind, target in zip(kinds, objects.values(), strict=True)
        for size in object_sizes(target, kind)
    ]
    frame.arrive(what, as_one(tuple(kinds)), sizes)
    for value, target in objects.items():
        writer.values.adopt(value, retain(target))
        writer.drop_if_unused(value)


def _write_function(function: ir.Operation, shared: Shared, kind: type[FunctionWriter]) -> None:
    name, (*steps, end) = function_name(function), operations(body(function))
    block = _begin(native_name(name), "ptr (ptr, ptr)", 2, "internal")
    state, arguments = block.arguments
    is_tail = bool(steps) and steps[-1].name in structure.CALLS and list(end.operands) == [steps[-1].result]
    frame = Frame(block, state, True, shared.failures)
    with frame.place, function.location, errors_at(function.location):
        writer = kind(frame, shared, [*steps, end], {})
        objects = {value: child(arguments, k) for k, value in enumerate(body(function).arguments)}
        _receive_all(writer, frame, f"what @{name} is given", objects)
        release(arguments)
        for op in steps[: len(steps) - is_tail]:
            writer.write(op)
        if is_tail:
            writer.write_tail_call(steps[-1])
        else:
            results = [writer.values.as_object(value) for value in end.operands]
            result = results[0] if len(results) == 1 else writer.values.new(results)
            for value in list(writer.values.held):
                writer.values.drop(value)
            create("llvm.return", None, [result])
    frame.finish()
