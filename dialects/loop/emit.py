"""Writes tensors defined in Python as the blocks of a loop function."""

from collections import ChainMap
from collections.abc import Mapping, Sequence

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIMS, STRING
from tilewright.dialects.functions import fresh_name
from tilewright.dialects.indices import IndexEmitter
from tilewright.dialects.loop.arithmetic import emit_cast, emit_operation, fastmath
from tilewright.dialects.loop.ops import end_block
from tilewright.dialects.loop.scalar import Scalar
from tilewright.dialects.loop.tensors import Computed, Reduction, Tensor, axis_extent, compute
from tilewright.dialects.types import scalar_type, to_mlir
from tilewright.dialects.walk import body, constant, create, producer
from tilewright.errors import Error
from tilewright.symbolic import Atom, Expr
from tilewright.tensor_type import FLOATS


def emit_blocks(
    function: ir.Operation, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> list[ir.Value]:
    """Append the blocks that the outputs need, and return the outputs' values."""
    entry = body(function)
    values = dict(zip(inputs, entry.arguments, strict=True))
    names: set[str] = set()
    symbols = _Symbols(entry)
    results: list[Tensor] = []
    for output in outputs:
        # Each result is written to its own buffer, so each needs its own block.
        own = isinstance(output, Computed) and output not in results
        results.append(output if own else compute(output.shape, lambda *i, t=output: t[i], "copy"))
    for tensor in _in_dependency_order(results, values):
        name = fresh_name(tensor.name, names)
        names.add(name)
        with ir.InsertionPoint(entry):
            values[tensor] = _BlockEmitter(values, symbols).emit(tensor, name)
    return [values[result] for result in results]


def _in_dependency_order(results: Sequence[Tensor], inputs: Mapping[Tensor, ir.Value]) -> list[Computed]:
    order: dict[Computed, None] = {}
    stack = [(tensor, False) for tensor in reversed(results)]
    while stack:
        tensor, ready = stack.pop()
        if tensor in inputs or tensor in order:
            continue
        if not isinstance(tensor, Computed):
            raise Error(f"{tensor.name} is read, but is not among the function's inputs")
        if ready:
            order[tensor] = None
        else:
            stack += [(tensor, True), *((source, False) for source in reversed(_sources(tensor)))]
    return list(order)


def _sources(tensor: Computed) -> list[Tensor]:
    pending = [tensor.value.source if isinstance(tensor.value, Reduction) else tensor.value]
    seen, found = set(), []
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if node.op == "load":
            found.append(node.args[0])
        if node.op in ("load", "index", "nonnegative"):
            leaves = sym.leaves(*(node.args[1] if node.op == "load" else node.args))
            pending += [
                leaf.payload for leaf in sorted(leaves, key=lambda a: a.key) if leaf.kind == "unknown"
            ]
        elif node.op != "constant":
            pending += reversed(node.args)
    return found


class _Symbols(dict[str, ir.Value]):
    def __init__(self, entry: ir.Block):
        self._entry = entry

    def __missing__(self, name: str) -> ir.Value:
        with ir.InsertionPoint.at_block_begin(self._entry):
            self[name] = emit_symbol(name)
        return self[name]


def emit_symbol(name: str) -> ir.Value:
    return ir.Operation.create("loop.symbol", [ir.IndexType.get()], [], {"name": STRING.encode(name)}).result


class _BlockEmitter:
    def __init__(self, tensors: Mapping[Tensor, ir.Value], symbols: _Symbols):
        self._tensors, self._symbols = tensors, symbols
        self._axes: dict[Expr, ir.Value] = {}
        self._emitted: ChainMap[Scalar, ir.Value] = ChainMap()
        self._index = IndexEmitter(self._leaf)

    def emit(self, tensor: Computed, name: str) -> ir.Value:
        value = tensor.value
        axes = tensor.axes + (value.axes if isinstance(value, Reduction) else ())
        op = ir.Operation.create(
            "loop.block", [to_mlir(tensor.type)], [], {"name": STRING.encode(name)}, regions=1
        )
        block = ir.Block.create_at_start(op.regions[0], [ir.IndexType.get()] * len(axes))
        self._axes = dict(zip(axes, block.arguments, strict=True))
        with ir.InsertionPoint(block):
            end_block(self._reduce(op, value) if isinstance(value, Reduction) else self._scalar(value))
        return op.result

    def _reduce(self, op: ir.Operation, reduction: Reduction) -> ir.Value:
        source, dtype = reduction.source, reduction.source.dtype
        init = producer(constant(scalar_type(dtype), reduction.init.args[0]))
        op.attributes["init"] = init.attributes["value"]
        init.erase()
        op.attributes["reduce"] = DIMS.encode(map(axis_extent, reduction.axes))
        running = body(op).add_argument(scalar_type(dtype), op.location)
        if dtype in FLOATS and (reduction.operation, source.op) == ("add", "mul"):
            # Only sums of products may use FMA. Elsewhere a value must round alike each time it is computed.
            contract = fastmath("contract")
            term = emit_operation("mul", dtype, [self._scalar(a) for a in source.args], fastmath=contract)
            return emit_operation("add", dtype, [running, term], fastmath=contract)
        operation = "or" if (dtype, reduction.operation) == ("bool", "add") else reduction.operation
        return emit_operation(operation, dtype, [running, self._scalar(source)])

    def _leaf(self, atom: Atom) -> ir.Value:
        if atom.kind == "symbol":
            return self._symbols[atom.name]
        if atom.kind == "unknown":
            return arith.index_cast(ir.IndexType.get(), self._scalar(atom.payload))
        if atom.expr not in self._axes:
            raise Error("an axis is used outside its own compute or reduction")
        return self._axes[atom.expr]

    def _scalar(self, node: Scalar) -> ir.Value:
        if node not in self._emitted:
            self._emitted[node] = self._emit_scalar(node)
        return self._emitted[node]

    def _emit_scalar(self, node: Scalar) -> ir.Value:
        result = scalar_type(node.dtype)
        match node.op, node.args:
            case "constant", (value,):
                return constant(result, value)
            case "index", (index,):
                return arith.index_cast(result, self._index(index))
            case "nonnegative", (margin,):
                return arith.cmpi(arith.CmpIPredicate.sge, self._index(margin), self._index(0))
            case "load", (tensor, indices):
                return create("loop.load", result, [self._tensors[tensor], *map(self._index, indices)])
            case "if", (condition, *cases):
                return self._branch(self._scalar(condition), cases, result)
        operands = [self._scalar(argument) for argument in node.args]
        if node.op == "cast":
            return emit_cast(operands[0], node.args[0].dtype, node.dtype)
        if node.op == "select":
            return arith.select(*operands)
        return emit_operation(node.op, node.args[0].dtype, operands)

    def _branch(self, condition: ir.Value, cases: Sequence[Scalar], result: ir.Type) -> ir.Value:
        branch = scf.IfOp(condition, [result], has_else=True)
        for block, case in zip((branch.then_block, branch.else_block), cases, strict=True):
            self._emitted = self._emitted.new_child()
            with ir.InsertionPoint(block), self._index.scope():
                scf.yield_([self._scalar(case)])
            self._emitted = self._emitted.parents
        return branch.result
