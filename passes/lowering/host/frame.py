"""The native function that is being written: its current block, its sizes, and its ways to fail."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mlir import ir
from mlir.dialects import arith, cf, llvm, scf

from tilewright import symbolic as sym
from tilewright.dialects import pointers
from tilewright.dialects.diagnostics import describe
from tilewright.dialects.indices import IndexEmitter
from tilewright.dialects.walk import constant, create, operations
from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.symbolic import Dim
from tilewright.value_types import ValueType, plain_symbol, sizes_of

Predicate = arith.CmpIPredicate


def word(value: int) -> ir.Value:
    return constant(pointers.word(), value)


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

    @contextmanager
    def only_if(self, margin: Dim) -> Iterator[None]:
        """What is written inside, which must not branch, runs if the margin is at least 0."""
        if sym.prove_nonnegative(margin):
            yield
            return
        branch = scf.IfOp(arith.cmpi(Predicate.sge, self.size(margin), word(0)))
        with ir.InsertionPoint(branch.then_block), self._index.scope():
            yield
            scf.yield_([])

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
                self.symbols[name] = value
            else:
                unchecked.append((size, value))
        for size, value in unchecked:
            wanted, spelled = self.size(size), "{1}" if isinstance(size, int) else f"{size} = {{1}}"
            text = f"{escaped(what)} must be {escaped(expected)}, but has {{0}} in place of {spelled}"
            self.fail_if(arith.cmpi(Predicate.ne, value, wanted), text, value, wanted)


def escaped(text: object) -> str:
    return str(text).replace("{", "{{").replace("}", "}}")
