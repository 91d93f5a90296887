"""Writes scalar expressions as ops."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.attributes import STRING
from tilewright.dialects.indices import IndexEmitter
from tilewright.dialects.loop import narrow
from tilewright.dialects.loop.arithmetic import emit_bitcast, emit_cast, emit_operation
from tilewright.dialects.loop.scalar import Scalar
from tilewright.dialects.loop.tensors import Tensor
from tilewright.dialects.types import scalar_type
from tilewright.dialects.walk import body, constant, create, operations
from tilewright.errors import Error
from tilewright.symbolic import Atom, Expr
from tilewright.tensor_type import NARROW


def emit_symbol(name: str) -> ir.Value:
    return ir.Operation.create("loop.symbol", [ir.IndexType.get()], [], {"name": STRING.encode(name)}).result


class Symbols(dict[str, ir.Value]):
    """The value of each symbol in a function, made at its start when first needed."""

    def __init__(self, function: ir.Operation):
        self._entry = body(function)

    def __missing__(self, name: str) -> ir.Value:
        for op in operations(self._entry):
            if op.name != "loop.symbol":
                break
            self[op.attributes["name"].value] = op.result
        if name not in self:
            with ir.InsertionPoint.at_block_begin(self._entry):
                self[name] = emit_symbol(name)
        return self[name]


def operands_of(node: Scalar) -> list[Scalar]:
    """The nodes that this one is computed from, through its indices too."""
    parts = [each for part in node.args for each in (part if isinstance(part, tuple) else [part])]
    leaves = sym.leaves(*(part for part in parts if isinstance(part, Expr)))
    unknowns = sorted((leaf for leaf in leaves if leaf.kind == "unknown"), key=lambda leaf: leaf.serial)
    return [*(part for part in parts if isinstance(part, Scalar)), *(leaf.payload for leaf in unknowns)]


class ScalarEmitter:
    """Emits each node once in a scope. `axes` gives the values of the variables."""

    def __init__(self, tensors: Mapping[Tensor, ir.Value], symbols: Mapping[str, ir.Value]):
        self._tensors, self._symbols = tensors, symbols
        self._emitted: ChainMap[Scalar, ir.Value] = ChainMap()
        self.axes: ChainMap[Expr, ir.Value] = ChainMap()
        self.index = IndexEmitter(self._leaf)

    def __call__(self, node: Scalar) -> ir.Value:
        # Operands first and without recursion, since a sum written out in Python can be thousands deep.
        pending = [node]
        while pending:
            top = pending[-1]
            eager = top.args[:1] if top.op == "if" else top.args
            missing = [each for each in eager if isinstance(each, Scalar) and each not in self._emitted]
            if missing and top not in self._emitted:
                pending += reversed(missing)
            elif pending.pop() not in self._emitted:
                self._emitted[top] = self._emit(top)
        return self._emitted[node]

    def bind(self, node: Scalar, value: ir.Value) -> None:
        self._emitted[node] = value

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._emitted, self.axes = self._emitted.new_child(), self.axes.new_child()
        with self.index.scope():
            yield
        self._emitted, self.axes = self._emitted.parents, self.axes.parents

    def _leaf(self, atom: Atom) -> ir.Value:
        if atom.kind == "symbol":
            return self._symbols[atom.name]
        if atom.kind == "unknown":
            return arith.index_cast(ir.IndexType.get(), self(atom.payload))
        if atom.expr not in self.axes:
            raise Error("an axis is used outside its own compute, reduction or loop")
        return self.axes[atom.expr]

    def _emit(self, node: Scalar) -> ir.Value:
        result = scalar_type(node.dtype)
        match node.op, node.args:
            case "constant", (value,):
                return constant(result, value)
            case "bound", (misuse,):
                raise Error(misuse)
            case "index", (index,):
                return arith.index_cast(result, self.index(index))
            case "nonnegative", (margin,):
                return arith.cmpi(arith.CmpIPredicate.sge, self.index(margin), self.index(0))
            case "load", (tensor, indices):
                return create("loop.load", result, [self._tensors[tensor], *map(self.index, indices)])
            case "read", (indices,):
                return create("loop.read", result, list(map(self.index, indices)))
            case "out_of_range", (index, extent):
                create("loop.out_of_range", None, [self.index(index), self.index(extent)])
                return constant(result, 0)
            case "cast", (value,) if value.dtype in NARROW or node.dtype in NARROW:
                return self(narrow.converted(value, node.dtype))
            case "if", (condition, *cases):
                return self._branch(self(condition), cases, result)
        operands = [self(argument) for argument in node.args]
        if node.op == "cast":
            return emit_cast(operands[0], node.args[0].dtype, node.dtype)
        if node.op == "bitcast":
            return emit_bitcast(operands[0], node.dtype)
        if node.op == "select":
            return arith.select(*operands)
        return emit_operation(node.op, node.args[0].dtype, operands)

    def _branch(self, condition: ir.Value, cases: Sequence[Scalar], result: ir.Type) -> ir.Value:
        branch = scf.IfOp(condition, [result], has_else=True)
        for block, case in zip((branch.then_block, branch.else_block), cases, strict=True):
            with ir.InsertionPoint(block), self.scope():
                scf.yield_([self(case)])
        return branch.result
