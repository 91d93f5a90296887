"""Index arithmetic, between symbolic expressions and SSA values."""

import functools
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mlir import ir
from mlir.dialects import arith

from tilewright import symbolic as sym
from tilewright.dialects.walk import constant, create, producer
from tilewright.errors import Error
from tilewright.symbolic import Atom, Dim


def index_constant(value: int) -> ir.Value:
    return constant(ir.IndexType.get(), value)


def index_op(name: str, *operands: ir.Value) -> ir.Value:
    return create(f"arith.{name}", operands[-1].type, operands)


class IndexEmitter:
    """Writes expressions as arith ops at the insertion point. `leaf` gives the value of a leaf atom."""

    def __init__(self, leaf: Callable[[Atom], ir.Value]):
        self._leaf = leaf
        self._emitted: ChainMap[Dim, ir.Value] = ChainMap()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is emitted inside is not reused after."""
        self._emitted = self._emitted.new_child()
        try:
            yield
        finally:
            self._emitted = self._emitted.parents

    def __call__(self, value: Dim) -> ir.Value:
        if value not in self._emitted:
            self._emitted[value] = self._emit(value)
        return self._emitted[value]

    def _emit(self, value: Dim) -> ir.Value:
        if isinstance(value, int):
            return index_constant(value)
        if (atom := sym.sole_atom(value)) is not None:
            return self._leaf(atom) if atom.is_leaf else self._operator(atom)
        # Outer loops' terms come first, so that their partial sums can leave the inner loops.
        ordered = sorted(value.terms, key=lambda term: _innermost(term[0]))
        summands = []
        for monomial, coefficient in ordered:
            factors = [self(coefficient)] if coefficient != 1 or not monomial else []
            factors += [self(atom.expr) for atom in sorted(monomial, key=lambda a: _innermost((a,)))]
            summands.append(self._fold("muli", factors))
        return self._fold("addi", summands)

    def _operator(self, atom: Atom) -> ir.Value:
        operands = [self(argument) for argument in atom.args]
        if atom.kind in ("min", "max"):
            return self._fold(f"{atom.kind}si", operands)
        a, b = operands
        if not isinstance(atom.args[1], int):
            b = index_op("select", arith.cmpi(arith.CmpIPredicate.eq, b, self(0)), self(1), b)
        if all(map(sym.prove_nonnegative, atom.args)):
            return index_op("divui" if atom.kind == "//" else "remui", a, b)
        quotient = index_op("floordivsi", a, b)
        return quotient if atom.kind == "//" else index_op("subi", a, index_op("muli", quotient, b))

    @staticmethod
    def _fold(name: str, values: list[ir.Value]) -> ir.Value:
        return functools.reduce(lambda a, b: index_op(name, a, b), values)


def _innermost(monomial: tuple[Atom, ...]) -> int:
    return max((leaf.serial for leaf in sym.leaves(*(atom.expr for atom in monomial))), default=0)


_ARITH: dict[str, Callable[..., Dim]] = {
    "arith.addi": lambda a, b: a + b,
    "arith.subi": lambda a, b: a - b,
    "arith.muli": lambda a, b: a * b,
    "arith.minsi": sym.minimum,
    "arith.maxsi": sym.maximum,
}
_DIVISIONS = {"arith.floordivsi": sym.floordiv, "arith.divui": sym.floordiv, "arith.remui": sym.mod}
_AFFINE = {"affine.apply": sym.minimum, "affine.min": sym.minimum, "affine.max": sym.maximum}


class IndexReader:
    """Reads index values as expressions. What it can't see into becomes an unknown.

    `all_emitted` says that the values come from `IndexEmitter`, which only divides unsigned what is >= 0.
    """

    def __init__(self, all_emitted: bool = False) -> None:
        self._all_emitted = all_emitted
        self._known: dict[ir.Value, Dim] = {}
        self._values: dict[Atom, ir.Value] = {}

    def bind(self, value: ir.Value, leaf: Dim) -> None:
        self._known[value] = leaf
        if (atom := sym.sole_atom(leaf)) is not None:
            self._values.setdefault(atom, value)

    def value_of(self, leaf: Atom) -> ir.Value:
        if leaf not in self._values:
            raise Error("this pass needs loops that count 0, 1, 2...; run flatten-buffers first")
        return self._values[leaf]

    def emit(self, value: Dim) -> ir.Value:
        return IndexEmitter(self.value_of)(value)

    def sees_into(self, op: ir.Operation) -> bool:
        """Whether `op` is index arithmetic that `emit` can do without."""
        if len(op.results) != 1 or not isinstance(op.result.type, ir.IndexType):
            return False
        atom = sym.sole_atom(self(op.result))
        return atom is None or atom.payload is None or atom.payload != op.result

    def trip_count(self, loop: ir.Operation) -> Dim:
        start, stop, step = (self(operand) for operand in list(loop.operands)[:3])
        return sym.ceildiv(stop - start, step)

    def __call__(self, value: ir.Value) -> Dim:
        if value not in self._known:
            expression = self._read(value)
            self.bind(value, sym.unknown(value) if expression is None else expression)
        return self._known[value]

    def _read(self, value: ir.Value) -> Dim | None:
        op = producer(value)
        if op is None:
            loop = value.owner.owner.operation
            if loop.name != "scf.for" or value != value.owner.arguments[0]:
                return None
            trips = self.trip_count(loop)
            counter = 0 if trips == 1 else sym.variable(trips)
            return self(loop.operands[0]) + self(loop.operands[2]) * counter
        if op.name == "arith.constant":
            return int(op.attributes["value"].value)
        if op.name == "loop.symbol":
            return sym.symbol(op.attributes["name"].value)
        if op.name in _ARITH:
            return _ARITH[op.name](*map(self, op.operands))
        if op.name in _DIVISIONS:
            a, b = self(op.operands[0]), self(_without_zero_guard(op.operands[1]))
            exact = self._all_emitted or op.name == "arith.floordivsi"
            exact = exact or (sym.prove_nonnegative(a) and sym.prove_nonnegative(b))
            return _DIVISIONS[op.name](a, b) if exact else None
        if op.name in _AFFINE:
            affine_map, operands = op.attributes["map"].value, [self(operand) for operand in op.operands]
            dims, symbols = operands[: affine_map.n_dims], operands[affine_map.n_dims :]
            return _AFFINE[op.name](*(_read_affine(result, dims, symbols) for result in affine_map.results))
        return None


def _without_zero_guard(divisor: ir.Value) -> ir.Value:
    """See through `b == 0 ? 1 : b`, which is what a symbolic division means anyway."""
    select = producer(divisor)
    if select is None or select.name != "arith.select":
        return divisor
    condition, one, original = select.operands
    test = producer(condition)
    guards = (
        test is not None
        and test.name == "arith.cmpi"
        and test.attributes["predicate"].value == arith.CmpIPredicate.eq
        and test.operands[0] == original
        and (constant_value(test.operands[1]), constant_value(one)) == (0, 1)
    )
    return original if guards else divisor


def constant_value(value: ir.Value) -> int | None:
    op = producer(value)
    return int(op.attributes["value"].value) if op is not None and op.name == "arith.constant" else None


_AFFINE_BINARY: dict[type, Callable[[Dim, Dim], Dim]] = {
    ir.AffineAddExpr: _ARITH["arith.addi"],
    ir.AffineMulExpr: _ARITH["arith.muli"],
    ir.AffineModExpr: sym.mod,
    ir.AffineFloorDivExpr: sym.floordiv,
    ir.AffineCeilDivExpr: sym.ceildiv,
}


def _read_affine(expression: ir.AffineExpr, dims: list[Dim], symbols: list[Dim]) -> Dim:
    node = expression.maybe_downcast()
    if isinstance(node, ir.AffineConstantExpr):
        return int(node.value)
    if isinstance(node, ir.AffineDimExpr | ir.AffineSymbolExpr):
        return (dims if isinstance(node, ir.AffineDimExpr) else symbols)[int(node.position)]
    return _AFFINE_BINARY[type(node)](*(_read_affine(side, dims, symbols) for side in (node.lhs, node.rhs)))
