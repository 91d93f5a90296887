"""Compares modules up to the names of values, symbolic sizes and private functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIM, DIMS
from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import describe
from tilewright.dialects.functions import function_name, is_graph_function, is_private
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.reflection import attribute_kinds
from tilewright.dialects.module import Module, typed_copy
from tilewright.dialects.value_types import data_types, value_type
from tilewright.dialects.walk import operations
from tilewright.errors import Error
from tilewright.value_types import FunctionType, TupleType, ValueType, may_be, plain_symbol, sizes_of

_NAMES = ("sym_name", "arg_attrs", "res_attrs")


@dataclass(frozen=True)
class Comparison:
    """True if the modules are equal. Otherwise `difference` says where they first differ, and how."""

    difference: str | None

    def __bool__(self) -> bool:
        return self.difference is None


def structural_equal(a: Module, b: Module) -> Comparison:
    """Whether they have the same ops in the same order, on the same constants and weights.

    Locations don't count, nor do the names of values, private functions and a graph function's symbols.
    """
    first, second = typed_copy(a), typed_copy(b)
    with mlir_context():
        try:
            _Comparer(first, second).run()
        except Error as difference:
            return Comparison(str(difference))
    return Comparison(None)


class _Symbols:
    """Pairs the symbols of one module with the other's, where each gets its size."""

    def __init__(self, outer: "_Symbols | None" = None):
        self._outer = outer
        self._pairs: dict[sym.Expr, sym.Dim] = {}
        self._taken: set[sym.Dim] = set()

    def _scopes(self) -> list["_Symbols"]:
        return [self, *(self._outer._scopes() if self._outer else ())]

    def same_sizes(self, ours: Sequence[sym.Dim], theirs: Sequence[sym.Dim]) -> bool:
        scopes = self._scopes()
        for a, b in zip(ours, theirs, strict=False):
            is_new = not any(a in scope._pairs or b in scope._taken for scope in scopes)
            if isinstance(a, sym.Expr) and plain_symbol(a) and plain_symbol(b) and is_new:
                self._pairs[a] = b
                self._taken.add(b)
        used = set(map(sym.symbol, sym.symbol_names(*ours)))
        known = {a: scope._pairs[a] for a in used for scope in scopes if a in scope._pairs}
        # A symbol that has no partner must not pass for its namesake, if that has one.
        clash = any(a in scope._taken for a in used - known.keys() for scope in scopes)
        return not clash and [sym.substitute(a, known) for a in ours] == list(theirs)

    def same_type(self, a: ValueType, b: ValueType) -> bool:
        if not may_be(a, b):
            return False
        signatures = zip(_signatures(a), _signatures(b), strict=True)
        return self.same_sizes(sizes_of(a), sizes_of(b)) and all(
            _Symbols().same_type(*pair) for pair in signatures
        )


def _signatures(value: ValueType) -> list[TupleType]:
    """The function types in a type, whose symbols are their own."""
    if isinstance(value, TupleType):
        return [each for field in value.fields for each in _signatures(field)]
    return [TupleType((*value.params, value.result))] if isinstance(value, FunctionType) else []


class _Comparer:
    """Raises an Error at the first difference."""

    def __init__(self, a: Module, b: Module):
        self._modules = a, b
        self._functions = [
            {function_name(op): op for op in operations(each.mlir.body) if op.name == "func.func"}
            for each in (a, b)
        ]
        self._partners: dict[str, str] = {}
        self._taken: set[str] = set()
        self._pending: list[tuple[str, str]] = []
        self._values: dict[ir.Value, ir.Value] = {}
        self._is_graph = True

    def run(self) -> None:
        self._compare_data_types()
        ours, theirs = ([name for name, f in each.items() if _is_public(f)] for each in self._functions)
        for name in sorted({*ours} ^ {*theirs}):
            raise Error(f"only the {'first' if name in ours else 'second'} module has a public @{name}")
        for name in ours:
            self._pair(name, name)
        self._compare_pending()
        unused = [name for name in self._functions[0] if name not in self._partners]
        others = (name for name in self._functions[1] if name not in self._taken)
        for name in unused:
            if name not in self._partners:
                expect(self._pair(name, next(others, "")), f"only the first module has @{name}")
                self._compare_pending()
        for name in others:
            raise Error(f"only the second module has @{name}")

    def _compare_data_types(self) -> None:
        ours, theirs = (data_types(each.mlir.operation) for each in self._modules)
        for name in sorted(ours.keys() | theirs.keys()):
            expect(name in ours and name in theirs, f"only one module has the data type {name}")
            a, b = ours[name], theirs[name]
            fields = zip(a.constructors.values(), b.constructors.values(), strict=True)
            same = (a.form, *a.constructors) == (b.form, *b.constructors) and all(
                _Symbols().same_type(TupleType(x), TupleType(y)) for x, y in fields
            )
            expect(same, f"the data type {name} has different constructors")

    def _pair(self, a: str, b: str) -> bool:
        if (
            a not in self._partners
            and b not in self._taken
            and a in self._functions[0]
            and b in self._functions[1]
        ):
            self._partners[a] = b
            self._taken.add(b)
            self._pending.append((a, b))
        return self._partners.get(a) == b

    def _compare_pending(self) -> None:
        while self._pending:
            name, other = self._pending.pop()
            a, b = self._functions[0][name], self._functions[1][other]
            self._is_graph = is_graph_function(a)
            self._compare_ops(a, b, _Symbols(), f"@{name}")

    def _compare_ops(self, a: ir.Operation, b: ir.Operation, symbols: _Symbols, path: str) -> None:
        if problem := self._difference(a, b, symbols):
            raise Error(f"in {path}: {problem}\n  first:  {_show(a)}\n  second: {_show(b)}")
        for ours, theirs in zip(a.regions, b.regions, strict=True):
            expect(len(ours.blocks) == len(theirs.blocks), f"in {path}: the numbers of blocks differ")
            # A dataflow block hides no symbols.
            inner = symbols if a.name == "graph.dataflow" else _Symbols(symbols)
            for block, other in zip(ours.blocks, theirs.blocks, strict=True):
                if problem := self._pair_values("arguments", block.arguments, other.arguments, inner):
                    raise Error(f"in {path}: {problem}")
                # Both end in a terminator, so the shorter one differs before it runs out.
                for number, pair in enumerate(zip(operations(block), operations(other), strict=False)):
                    self._compare_ops(*pair, inner, f"{path}, op {number}")

    def _difference(self, a: ir.Operation, b: ir.Operation, symbols: _Symbols) -> str:
        if a.name != b.name or len(a.regions) != len(b.regions):
            return f"{a.name} is not {b.name}"
        for number, (ours, theirs) in enumerate(zip_longest(a.operands, b.operands)):
            if ours is None or theirs is None or self._values.get(ours) != theirs:
                return f"operand {number} of {a.name} is another value"
        # The body of a graph function tells its type.
        ignored = (*_NAMES, "function_type") if self._is_graph else _NAMES
        first, second = ({k: v for k, v in op.attributes.items() if k not in ignored} for op in (a, b))
        for key in sorted(first.keys() | second.keys()):
            if (
                key not in first
                or key not in second
                or not self._same_attribute(a, key, second[key], symbols)
            ):
                return "the weights differ" if a.name == "graph.weight" else f"the {key} of {a.name} differs"
        return self._pair_values("results", a.results, b.results, symbols)

    def _same_attribute(self, op: ir.Operation, key: str, other: ir.Attribute, symbols: _Symbols) -> bool:
        own, kind = op.attributes[key], attribute_kinds(op).get(key)
        if isinstance(own, ir.FlatSymbolRefAttr) and isinstance(other, ir.FlatSymbolRefAttr):
            return self._pair(own.value, other.value)
        if kind is DIM:
            return symbols.same_sizes([DIM.decode(own)], [DIM.decode(other)])
        return (
            symbols.same_sizes(DIMS.decode(own), DIMS.decode(other)) if kind is DIMS else bool(own == other)
        )

    def _pair_values(
        self, what: str, ours: Sequence[ir.Value], theirs: Sequence[ir.Value], symbols: _Symbols
    ) -> str:
        self._values.update(zip(ours, theirs, strict=False))
        if self._is_graph:
            a, b = (TupleType(tuple(map(value_type, values))) for values in (ours, theirs))
            same = symbols.same_type(a, b)
        else:
            same = [value.type for value in ours] == [value.type for value in theirs]
        if same:
            return ""
        first, second = (", ".join(str(value.type) for value in values) for values in (ours, theirs))
        return f"the {what} are ({first}) and ({second})"


def _is_public(function: ir.Operation) -> bool:
    # One with no body is known by its name alone.
    return not is_private(function) or not len(function.regions[0].blocks)


def _show(op: ir.Operation) -> str:
    text, place = op.get_asm(skip_regions=True, large_elements_limit=16).strip(), describe(op.location)
    return f"{text}  // {place}" if place else str(text)
