"""Turns a planned `main` into the native function that runs the whole model. See `runtime/abi.py`."""

from mlir import ir
from mlir.dialects import arith, cf, func, scf

from tilewright import symbolic as sym
from tilewright.dialects import pointers
from tilewright.dialects.attributes import DIMS, INTS
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import callee_name, input_types
from tilewright.dialects.graph import checks, constants
from tilewright.dialects.indices import IndexEmitter, index_constant
from tilewright.dialects.loop.analysis import kernel_symbols
from tilewright.dialects.loop.ops import has_blocks, is_lowered
from tilewright.dialects.module import Module, functions, main_function
from tilewright.dialects.types import scalar_type, type_of
from tilewright.dialects.walk import body, constant, nested, operations, terminator
from tilewright.passes.lowering.fuse import viewed
from tilewright.passes.lowering.plan_memory import CALLERS_MEMORY, SLOTS, is_planned
from tilewright.passes.registry import register
from tilewright.runtime import abi
from tilewright.symbolic import Dim


@register("emit-host")
def emit_host(module: Module) -> None:
    """Replace the module by its host function, with the kernels as external declarations."""
    main = main_function(module)
    if not is_planned(main):
        raise error_at(main.location, "emit-host needs a main that has been through plan-memory")
    symbols = {name: kernel_symbols(kernel) for name, kernel in called_kernels(module).items()}
    for op in operations(module.mlir.body):
        if op != main:
            op.erase()
    with ir.InsertionPoint(module.mlir.body):
        _HostEmitter(main, symbols).emit()
    main.erase()


def called_kernels(module: Module) -> dict[str, ir.Operation]:
    """What main calls, by name."""
    defined, kernels = functions(module), {}
    for call in nested(main_function(module), "func.call"):
        name = callee_name(call)
        if name not in defined or not (has_blocks(defined[name]) or is_lowered(defined[name])):
            raise error_at(call.location, f"@{name} is not a loop function, so main can't call it")
        kernels[name] = defined[name]
    return kernels


def input_symbols(main: ir.Operation) -> list[str]:
    return sorted(sym.symbol_names(*(size for tensor in input_types(main) for size in tensor.shape)))


def has_work(call: ir.Operation) -> bool:
    return any(type_of(result).size != 0 for result in call.results)


class _HostEmitter:
    def __init__(self, main: ir.Operation, symbols: dict[str, list[str]]):
        self._main, self._kernel_symbols = main, symbols
        self._function = func.FuncOp(abi.ENTRY, ([pointers.pointer()] * 4, []))
        self._block = self._function.add_entry_block()
        self._buffers, self._constants, self._sizes, self._state = self._block.arguments
        self._symbols = input_symbols(main)
        self._index = IndexEmitter(self._load_symbol)
        self._addresses: dict[ir.Value, ir.Value] = {}
        self._constant_count = self._check_count = 0

    def emit(self) -> None:
        block = body(self._main)
        external = [*block.arguments, *map(viewed, terminator(block).operands)]
        with ir.InsertionPoint(self._block):
            for position, value in enumerate(external):
                self._addresses[value] = pointers.load(pointers.pointer(), self._buffers, position)
            self._slots = [pointers.load(pointers.pointer(), self._buffers, len(external))]
            for size in abi.aligned(DIMS.decode(self._main.attributes[SLOTS])):
                self._slots.append(pointers.offset(scalar_type("int8"), self._slots[-1], self._word(size)))
        for op in operations(block):
            with ir.InsertionPoint(self._block):
                self._emit_op(op)

    def _emit_op(self, op: ir.Operation) -> None:
        if op.name in constants.NAMES:
            self._addresses[op.result] = pointers.load(
                pointers.pointer(), self._constants, self._constant_count
            )
            self._constant_count += 1
        elif op.name == "func.call":
            self._call(op)
        elif op.name == "graph.check_indices":
            self._check_indices(op)
        elif op.name == "func.return":
            func.return_([])
        elif op.name not in ("graph.reshape", "graph.require"):
            raise error_at(op.location, f"{op.name} can't be compiled in a graph function")

    def _load_symbol(self, symbol: sym.Atom) -> ir.Value:
        if symbol.name not in self._symbols:
            raise error_at(
                self._main.location, f"the size {symbol.name} is not given by the shape of any input"
            )
        word = pointers.load(pointers.word(), self._sizes, self._symbols.index(symbol.name))
        return arith.index_cast(ir.IndexType.get(), word)

    def _word(self, size: Dim) -> ir.Value:
        return arith.index_cast(pointers.word(), self._index(size))

    def _call(self, op: ir.Operation) -> None:
        for result, slot in zip(op.results, INTS.decode(op.attributes[SLOTS]), strict=True):
            if slot != CALLERS_MEMORY:
                self._addresses[result] = self._slots[slot]
        if not has_work(op):
            return
        name = callee_name(op)
        buffers = [self._addresses[viewed(value)] for value in (*op.operands, *op.results)]
        sizes = [self._word(sym.symbol(symbol)) for symbol in self._kernel_symbols[name]]
        pointers.call_external(name, None, *buffers, *sizes, self._state)

    def _check_indices(self, op: ir.Operation) -> None:
        self._check_count += 1
        indices, extents = type_of(op.operands[0]), checks.extents_of(op)
        address, count = self._addresses[viewed(op.operands[0])], self._index(indices.size)
        for column, extent in enumerate(extents):
            high, low = self._word(extent), self._word(-extent)
            loop = scf.ForOp(index_constant(column), count, index_constant(len(extents)))
            with ir.InsertionPoint(loop.body):
                position = arith.index_cast(pointers.word(), loop.induction_variable)
                index = pointers.load(scalar_type(indices.dtype), address, position)
                if indices.dtype != "int64":
                    index = arith.extsi(pointers.word(), index)
                self._record_if_outside(index, low, high)
                scf.yield_([])
        self._return_on_failure()

    def _record_if_outside(self, index: ir.Value, low: ir.Value, high: ir.Value) -> None:
        below, above = (
            arith.cmpi(arith.CmpIPredicate.slt, index, low),
            arith.cmpi(arith.CmpIPredicate.sge, index, high),
        )
        with ir.InsertionPoint(scf.IfOp(arith.ori(below, above)).then_block):
            pointers.store(constant(pointers.word(), self._check_count), self._state, abi.FAILURE)
            pointers.store(index, self._state, abi.BAD_INDEX)
            pointers.store(high, self._state, abi.EXTENT)
            scf.yield_([])

    def _return_on_failure(self) -> None:
        failure = pointers.load(pointers.word(), self._state, abi.FAILURE)
        failed = arith.cmpi(arith.CmpIPredicate.ne, failure, constant(pointers.word(), 0))
        stop = self._block.create_after()
        self._block = stop.create_after()
        cf.cond_br(failed, [], [], stop, self._block)
        with ir.InsertionPoint(stop):
            func.return_([])
