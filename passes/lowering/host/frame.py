"""The native function that is being written: its current block, its sizes, and its ways to fail."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mlir import ir
from mlir.dialects import arith, cf, llvm

from tilewright import symbolic as sym
from tilewright.dialects import pointers
from tilewright.dialects.diagnostics import describe
from tilewright.dialects.indices import IndexEmitter
from tilewright.dialects.walk import constant, create, operations
from tilewright.errors import Error
from tilewright.limits import MAX_BYTES
from tilewright.runtime import abi
from tilewright.symbolic import Dim
from tilewright.value_types import ValueType, is_unnamed, plain_symbol, sizes_of, without_unnamed

Predicate = arith.CmpIPredicate
_SAFE_MAGNITUDE = 2**62


def word(value: int) -> ir.Value:
    return constant(pointers.word(), value)


def real(value: float) -> ir.Value:
    return constant(ir.F64Type.get(), value)


def null() -> ir.Value:
    return create("llvm.mlir.zero", pointers.pointer())


class Frame:
    """All ops are written at `place`, the end of the last block. A branch moves them to a block before it."""

    def __init__(
        self, entry: ir.Block, state: ir.Value, returns_object: bool, failures: list[tuple[str, str]]
    ):
        self.state, self._failures, self.is_entry = state, failures, not returns_object
        self._open, self._last = entry, entry.create_after()
        self._exit = self._last.create_after()
        with ir.InsertionPoint(self._exit):
            create("llvm.return", None, [null()] * returns_object)
        self.place = ir.InsertionPoint(self._last)
        self.symbols: dict[str, ir.Value] = {}
        self._index = IndexEmitter(self._symbol)
        self._exact: set[Dim] = set()

    def finish(self) -> None:
        cf.br([], self._last, ip=ir.InsertionPoint(self._open))

    def _symbol(self, symbol: sym.Atom) -> ir.Value:
        if symbol.name not in self.symbols:
            raise Error(f"the size {symbol.name} can't be known: no input has it as a dimension")
        return arith.index_cast(ir.IndexType.get(), self.symbols[symbol.name])

    def index(self, size: Dim) -> ir.Value:
        return self._index(size)

    def size(self, size: Dim) -> ir.Value:
        return arith.index_cast(pointers.word(), self._index(size))

    def exact_size(self, size: Dim) -> ir.Value:
        """`size`, for what checks it. The run fails if it would wrap around on the way."""
        if size not in self._exact and not isinstance(size, int):
            self._exact.add(size)
            for part in (part for atoms, _ in size.terms for atom in atoms for part in atom.args):
                self.exact_size(part)
            if _may_wrap(size):
                # Not less than: infinity times 0 is a NaN.
                wraps = arith.cmpf(arith.CmpFPredicate.UGT, self._magnitude(size), real(_SAFE_MAGNITUDE))
                self.fail_if(wraps, "a size would be larger than the limit of 2**48")
        return self.size(size)

    def _magnitude(self, size: sym.Expr) -> ir.Value:
        """A bound on every partial result, in floating point."""
        total = real(0)
        for atoms, coefficient in size.terms:
            term = real(min(abs(coefficient), 2**64))
            for atom in atoms:
                factor = arith.sitofp(total.type, self.size(atom.expr))
                term = arith.mulf(term, create("llvm.intr.fabs", total.type, [factor]))
            total = arith.addf(total, term)
        return total

    @contextmanager
    def only_if(self, margin: Dim) -> Iterator[None]:
        """What is written inside, which must not branch, runs if the margin is at least 0."""
        if sym.prove_nonnegative(margin):
            yield
            return
        # Not an scf.if: lowering one moves all the rest of its block, which takes quadratic time in all.
        inside = self._last.create_before()
        self._branch(arith.cmpi(Predicate.sge, self.size(margin), word(0)), inside)
        with ir.InsertionPoint(inside), self._index.scope():
            yield
            cf.br([], self._open)

    def read_state(self, field: int, kind: ir.Type | None = None) -> ir.Value:
        return pointers.load(kind or pointers.word(), self.state, field)

    def failure(self, text: str, *details: ir.Value) -> None:
        """Record a failure at the current location. See `runtime/call.py` for the text."""
        self._failures.append((describe(ir.Location.current), text))
        pointers.store(word(len(self._failures)), self.state, abi.FAILURE)
        for field, detail in zip((abi.FIRST_DETAIL, abi.SECOND_DETAIL), details, strict=False):
            pointers.store(detail, self.state, field)

    def fail_if(self, condition: ir.Value, text: str, *details: ir.Value) -> None:
        failing = self._exit.create_before()
        with ir.InsertionPoint(failing):
            self.failure(text, *details)
            cf.br([], self._exit)
        self._branch(condition, failing)

    def leave_if_failed(self) -> None:
        """Nothing is released on the way out. The caller frees all of the call's objects."""
        self._branch(arith.cmpi(Predicate.ne, self.read_state(abi.FAILURE), word(0)), self._exit)

    def leave_if_null(self, address: ir.Value) -> None:
        self._branch(llvm.icmp(llvm.ICmpPredicate.eq, address, null()), self._exit)

    def _branch(self, condition: ir.Value, away: ir.Block) -> None:
        onward = self._last.create_before()
        cf.cond_br(condition, [], [], away, onward)
        for op in operations(self._last):
            self._open.append(op)
        self._open = onward

    def arrive(self, what: str, expected: ValueType, found: Sequence[ir.Value]) -> None:
        """Bind the symbols that are new, and check the other sizes."""
        pairs = list(zip(sizes_of(expected), found, strict=True))
        unchecked = []
        for size, value in pairs:
            if (name := plain_symbol(size)) is not None and name not in self.symbols:
                self.fail_if(arith.cmpi(Predicate.ugt, value, word(MAX_BYTES)), "{0} can't be a size", value)
                self.symbols[name] = value
            else:
                unchecked.append((size, value))
        for size, value in unchecked:
            wanted, is_named = self.exact_size(size), not (isinstance(size, int) or is_unnamed(size))
            spelled = f"{size} = {{1}}" if is_named else "{1}"
            text = f"{escaped(what)} must be {shown(expected)}, but has {{0}} in place of {spelled}"
            self.fail_if(arith.cmpi(Predicate.ne, value, wanted), text, value, wanted)


def _may_wrap(size: sym.Expr) -> bool:
    """No symbol is greater than MAX_BYTES."""
    if sym.sole_atom(size) is not None:
        return False
    is_plain = all(atom.is_leaf for atoms, _ in size.terms for atom in atoms)
    return not is_plain or sum(abs(c) * MAX_BYTES ** len(atoms) for atoms, c in size.terms) > _SAFE_MAGNITUDE


def shown(kind: ValueType) -> str:
    return escaped(without_unnamed(kind))


def escaped(text: object) -> str:
    return str(text).replace("{", "{{").replace("}", "}}")
