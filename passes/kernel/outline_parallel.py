"""Hands parallel loops to the runtime's thread pool. Run `kernel-abi` first."""

from mlir import ir
from mlir.dialects import arith, func, llvm, scf

from tilewright import symbolic as sym
from tilewright.dialects import pointers
from tilewright.dialects.attributes import DIM
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import function_name
from tilewright.dialects.indices import IndexEmitter, IndexReader, index_constant, index_op
from tilewright.dialects.loop.analysis import kernel_symbols
from tilewright.dialects.loop.ops import KIND, WORK, loop_kind, marked_loops, parallel_ancestors
from tilewright.dialects.module import Module, functions, lowered_kernels
from tilewright.dialects.walk import body, clone, constant, create, defining_op, nested, operations, producer
from tilewright.passes.registry import register
from tilewright.runtime import abi

# In scalar operations: a few microseconds. Less is done sooner than it is shared out.
_MIN_PARALLEL_WORK = 200_000


@register("outline-parallel")
def outline_parallel(module: Module) -> None:
    """Turn each nest of parallel loops into one task function and one call to the thread pool."""
    for kernel in lowered_kernels(module):
        if [argument.type for argument in body(kernel).arguments][-1:] != [pointers.pointer()]:
            raise error_at(
                kernel.location, "outline-parallel needs a kernel that has been through kernel-abi"
            )
        outermost = [loop for loop in marked_loops(kernel, "parallel") if not parallel_ancestors(loop)]
        for number, loop in enumerate(outermost):
            with loop.location:
                _outline(kernel, loop, f"{function_name(kernel)}.task{number}")
    for function in functions(module).values():
        # Only in the entry block does a stack buffer have a fixed place, and can it move to registers.
        for op in nested(function, "memref.alloca", "llvm.alloca"):
            for moved in op, *map(defining_op, op.operands):
                if moved != body(function).operations[0].operation:
                    moved.move_before(body(function).operations[0])


def _outline(kernel: ir.Operation, loop: ir.Operation, name: str) -> None:
    reader = IndexReader()
    nest, bounds = _shared_nest(loop, reader)
    with ir.InsertionPoint(loop):
        extents = [reader.emit(sym.maximum(bound, 0)) for bound in bounds]
        captured = list(dict.fromkeys([*extents, *_used_from_outside(loop)]))
        passed = [value for value in captured if not _is_constant(value)]
        closure = llvm.alloca(pointers.pointer(), constant(pointers.word(), len(passed)), pointers.word())
        for position, value in enumerate(passed):
            llvm.store(_packed(value), pointers.offset(pointers.word(), closure, position))
        count = extents[0]
        for extent in extents[1:]:
            count = arith.muli(count, extent)
        task = _define_task(kernel, name, nest, extents, captured)
        address = create("func.constant", task.type, value=ir.FlatSymbolRefAttr.get(name))
        pointers.call_external(abi.PARALLEL_FOR, None, _threads(kernel), address, closure, _packed(count))
    loop.erase()


def _shared_nest(loop: ir.Operation, reader: IndexReader) -> tuple[list[ir.Operation], list[sym.Dim]]:
    """`loop` and the parallel loops directly inside it, with extents that are known outside it.

    The last may be ragged, if it is never longer than in the first iteration of the others.
    """
    nest, bounds = [loop], [reader.trip_count(loop)]
    inner_values = {result for op in nested(loop) for result in op.results}
    while True:
        inner_values.add(body(nest[-1]).arguments[0])
        rest = [op for op in operations(body(nest[-1]))[:-1] if not op.name.startswith("arith.")]
        if len(rest) != 1 or loop_kind(rest[0]) != "parallel":
            return nest, bounds
        trips = reader.trip_count(rest[0])
        inner = [leaf for leaf in sym.leaves(trips) if reader.value_of(leaf) in inner_values]
        if inner:
            first = sym.substitute(trips, {leaf.expr: 0 for leaf in inner})
            is_bounded = all(leaf.kind == "variable" for leaf in inner) and _is_at_most(trips, first)
            return ([*nest, rest[0]], [*bounds, first]) if is_bounded else (nest, bounds)
        nest.append(rest[0])
        bounds.append(trips)


def _is_at_most(a: sym.Dim, b: sym.Dim) -> bool:
    x, y = sym.sole_atom(a), sym.sole_atom(b)
    if x is not None and y is not None and x.kind == y.kind == "//" and x.args[1] == y.args[1]:
        return sym.prove_nonnegative(x.args[1]) and sym.prove_nonnegative(y.args[0] - x.args[0])
    return sym.prove_nonnegative(b - a)


def _used_from_outside(loop: ir.Operation) -> list[ir.Value]:
    inside = nested(loop)
    defined = {result for op in inside for result in op.results}
    defined.update(argument for op in inside if op.name == "scf.for" for argument in body(op).arguments)
    return [value for op in inside[1:] for value in op.operands if value not in defined]


def _is_constant(value: ir.Value) -> bool:
    op = producer(value)
    return op is not None and op.name == "arith.constant"


def _packed(value: ir.Value) -> ir.Value:
    """Something that fits one word of the closure."""
    if isinstance(value.type, ir.MemRefType):
        return pointers.address_of(value)
    return arith.index_cast(pointers.word(), value) if isinstance(value.type, ir.IndexType) else value


def _unpacked(original: ir.Type, address: ir.Value) -> ir.Value:
    if isinstance(original, ir.MemRefType):
        return pointers.as_buffer(llvm.load(pointers.pointer(), address), original)
    if isinstance(original, ir.IndexType):
        return arith.index_cast(original, llvm.load(pointers.word(), address))
    return llvm.load(original, address)


def _threads(kernel: ir.Operation) -> ir.Value:
    names = kernel_symbols(kernel)
    *words, state = list(body(kernel).arguments)[-1 - len(names) :]
    sizes = IndexEmitter(lambda atom: arith.index_cast(ir.IndexType.get(), words[names.index(atom.name)]))
    work = sizes(DIM.decode(kernel.attributes[WORK]))
    worthwhile = arith.cmpi(arith.CmpIPredicate.uge, work, index_constant(_MIN_PARALLEL_WORK))
    return arith.select(
        worthwhile, pointers.load(pointers.word(), state, abi.THREADS), constant(pointers.word(), 1)
    )


def _define_task(
    kernel: ir.Operation,
    name: str,
    nest: list[ir.Operation],
    extents: list[ir.Value],
    captured: list[ir.Value],
) -> func.FuncOp:
    signature = ir.FunctionType.get([pointers.pointer(), *[pointers.word()] * 3], [])
    task = func.FuncOp(name, signature, visibility="private", ip=ir.InsertionPoint.after(kernel))
    task.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    with ir.InsertionPoint(task.add_entry_block()):
        closure, begin, end, _ = task.arguments
        mapping: dict[ir.Value, ir.Value] = {}
        for value in filter(_is_constant, captured):
            clone(producer(value), mapping)
        for position, value in enumerate([value for value in captured if value not in mapping]):
            mapping[value] = _unpacked(value.type, pointers.offset(pointers.word(), closure, position))
        begin, end = (arith.index_cast(ir.IndexType.get(), bound) for bound in (begin, end))
        _run_range(nest, [mapping[extent] for extent in extents], begin, end, mapping)
        func.return_([])
    for loop in marked_loops(task.operation, "parallel"):
        del loop.attributes[KIND]
    return task


def _run_range(
    nest: list[ir.Operation],
    extents: list[ir.Value],
    begin: ir.Value,
    end: ir.Value,
    mapping: dict[ir.Value, ir.Value],
) -> None:
    """Iterations [begin, end) of the flattened nest, a run of the innermost loop at a time."""
    zero, one, run = index_constant(0), index_constant(1), extents[-1]
    rows = scf.ForOp(index_op("divui", begin, run), index_op("ceildivui", end, run), one)
    with ir.InsertionPoint(rows.body):
        rest = rows.induction_variable
        for loop, extent in reversed(list(zip(nest[:-1], extents, strict=False))):
            mapping[body(loop).arguments[0]] = index_op("remui", rest, extent)
            rest = index_op("divui", rest, extent)
        for loop in nest[:-1]:
            for op in operations(body(loop))[:-1]:
                if op not in nest:
                    clone(op, mapping)
        passed = arith.muli(rows.induction_variable, run)
        start, stop = (
            index_op("maxsi", arith.subi(begin, passed), zero),
            index_op("minsi", arith.subi(end, passed), mapping[nest[-1].operands[1]] if nest[1:] else run),
        )
        inner = scf.ForOp(start, stop, one)
        with ir.InsertionPoint(inner.body):
            mapping[body(nest[-1]).arguments[0]] = inner.induction_variable
            for op in operations(body(nest[-1])):
                clone(op, mapping)
        scf.yield_([])
