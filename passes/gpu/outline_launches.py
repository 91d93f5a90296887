"""Makes each launch a `gpu.func` on raw pointers, and says how to launch them. See `launch_plan.py`."""

from mlir import ir
from mlir.dialects import arith, llvm

from tilewright import symbolic as sym
from tilewright.dialects import pointers
from tilewright.dialects.attributes import STRING
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import function_name
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.analysis import kernel_symbols
from tilewright.dialects.loop.ops import MAX_UNROLL, STAGES, annotation, loop_kind
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import body, clone, create, nested, operations
from tilewright.launch_plan import PLAN, Launch, LaunchPlan
from tilewright.passes.gpu.launches import (
    GRID_AXES,
    THREAD_AXES,
    bound_loops,
    launches_in,
    lengthen,
    most_trips,
)
from tilewright.passes.gpu.raw_memory import GLOBAL, SHARED, use_pointers
from tilewright.passes.kernel.buffers import shape_of
from tilewright.passes.kernel.kernel_abi import report_out_of_range
from tilewright.passes.registry import register
from tilewright.targets.gpu import MAX_GRID, REGISTERS_A_THREAD, VECTOR_BYTES

_SHARED_POOL = "shared_memory"


@register("outline-launches")
def outline_launches(module: Module) -> None:
    """Replace the module's one kernel by a gpu.module of its launches, and a plan for them."""
    kernels = lowered_kernels(module)
    if len(kernels) != 1 or len(operations(module.mlir.body)) != 1:
        raise error_at(module.mlir.operation.location, "outline-launches needs a module of just one kernel")
    kernel, reader = kernels[0], IndexReader()
    with ir.InsertionPoint(module.mlir.body), kernel.location:
        device = ir.Operation.create(
            "gpu.module", attributes={"sym_name": STRING.encode("device")}, regions=1
        )
        with ir.InsertionPoint(ir.Block.create_at_start(device.regions[0])):
            _declare_shared_pool()
            launches = [_outline(kernel, each, number) for number, each in enumerate(launches_in(kernel))]
    pools = [op for op in operations(body(kernel)) if op.name == "memref.alloc"]
    scratch = sum(shape_of(pool.result, reader)[0] for pool in pools)
    plan = LaunchPlan(tuple(kernel_symbols(kernel)), scratch, tuple(launches))
    module.mlir.operation.attributes[PLAN] = STRING.encode(plan.to_json())
    kernel.erase()


def _declare_shared_pool() -> None:
    llvm.GlobalOp(
        ir.Type.parse("!llvm.array<0 x i8>"),
        _SHARED_POOL,
        ir.Attribute.parse("#llvm.linkage<external>"),
        addr_space=SHARED,
        alignment=VECTOR_BYTES,
    )


def _outline(kernel: ir.Operation, launch: ir.Operation, number: int) -> Launch:
    reader, loops = IndexReader(), bound_loops(launch, GRID_AXES + THREAD_AXES)
    if len(loops) != 6:
        raise error_at(launch.location, "outline-launches needs a kernel that has been through map-threads")
    extents = [reader.trip_count(loop) for loop in loops]
    block = tuple(sym.evaluate(extent, {}) for extent in extents[3:])
    name, buffers, symbols = (
        f"{function_name(kernel)}_{number}",
        body(kernel).arguments,
        kernel_symbols(kernel),
    )
    function = _new_function(name, len(buffers) + 1, len(symbols), block)
    parameters = list(body(function).arguments)
    (scratch, *sizes, state), mapping = parameters[len(buffers) :], {}
    addresses, shared_bytes = dict(zip(buffers, parameters, strict=False)), 0
    with ir.InsertionPoint(body(function)):
        for op in operations(body(kernel))[:-1]:
            if op.name == "loop.symbol":
                mapping[op.result] = _size(sizes[symbols.index(op.attributes["name"].value)])
            elif op.name != "scf.execute_region":
                clone(op, mapping)
            if op.name == "memref.alloc":
                addresses[mapping[op.result]] = scratch
        for axis, (loop, extent) in enumerate(zip(loops, extents, strict=True)):
            mapping[body(loop).arguments[0]] = _counter(axis, extent)
        _unroll_marked(launch)
        for op in operations(body(loops[-1]))[:-1]:
            clone(op, mapping)
            if op.name == "memref.alloc":
                symbol, shared_bytes = ir.FlatSymbolRefAttr.get(_SHARED_POOL), op.result.type.shape[0]
                pool = create("llvm.mlir.addressof", llvm.PointerType.get(SHARED), global_name=symbol)
                addresses[mapping[op.result]] = pool
        create("gpu.return", None)
    for failure in nested(function, "loop.out_of_range"):
        with ir.InsertionPoint(failure):
            report_out_of_range(failure, create("llvm.addrspacecast", pointers.pointer(), [state]))
    use_pointers(function, addresses)
    return Launch(name, tuple(extents[:3]), block, shared_bytes)


def _new_function(name: str, buffers: int, symbols: int, block: tuple[int, ...]) -> ir.Operation:
    types = (
        [llvm.PointerType.get(GLOBAL)] * buffers
        + [pointers.word()] * symbols
        + [llvm.PointerType.get(GLOBAL)]
    )
    promise = {
        "llvm.noalias": ir.UnitAttr.get(),
        "llvm.align": ir.IntegerAttr.get(pointers.word(), VECTOR_BYTES),
    }
    attributes = {
        "sym_name": STRING.encode(name),
        "function_type": ir.TypeAttr.get(ir.FunctionType.get(types, [])),
        "arg_attrs": ir.ArrayAttr.get(
            [ir.DictAttr.get(promise if k < buffers else {}) for k in range(len(types))]
        ),
        "gpu.kernel": ir.UnitAttr.get(),
        # Or ptxas would rather spill registers than let a multiprocessor hold fewer blocks.
        "nvvm.minctasm": ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 1),
        "known_block_size": ir.DenseI32ArrayAttr.get(list(block)),
    }
    function = ir.Operation.create("gpu.func", attributes=attributes, regions=1)
    ir.Block.create_at_start(function.regions[0], types)
    return function.operation


def _size(word: ir.Value) -> ir.Value:
    return arith.index_cast(ir.IndexType.get(), word)


def _counter(axis: int, extent: sym.Dim) -> ir.Value:
    """Its bound lets LLVM divide in 32 bits."""
    if extent == 1:
        return index_constant(0)
    most = int(min(max(sym.interval(extent)[1], 1), MAX_GRID[0]))
    dimension = ir.Attribute.parse(f"#gpu<dim {'xyz'[axis % 3]}>")
    bound = ir.IntegerAttr.get(ir.IndexType.get(), most)
    name = "gpu.block_id" if axis < 3 else "gpu.thread_id"
    return create(name, ir.IndexType.get(), dimension=dimension, upper_bound=bound)


def _unroll_marked(launch: ir.Operation) -> None:
    """LLVM does it, far faster than we could. It needs a constant extent, so a ragged one becomes a test."""
    reader = IndexReader()
    marked = [(x, most_trips(x, reader)) for x in nested(launch, "scf.for") if loop_kind(x) == "unroll"]
    for loop, most in marked:
        if most <= max(MAX_UNROLL, REGISTERS_A_THREAD):
            if reader.trip_count(loop) != most:
                with ir.InsertionPoint(loop):
                    lengthen(loop, index_constant(int(most)))
            _advise(loop, "full")
    for loop in nested(launch, "scf.for"):
        # ptxas would unroll a short one, and then run out of registers.
        if annotation(loop, STAGES) is not None and not loop_kind(loop):
            _advise(loop, "disable")


def _advise(loop: ir.Operation, unrolling: str) -> None:
    advice = f"#llvm.loop_annotation<unroll = <{unrolling} = true>>"
    loop.attributes["loop_annotation"] = ir.Attribute.parse(advice)
