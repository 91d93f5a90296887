"""The types under which values arrive from calls and branches, whose sizes may only be known then."""

from collections.abc import Callable, Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph.structure import fresh_symbol
from tilewright.symbolic import Dim
from tilewright.value_types import FunctionType, ValueType, map_sizes, sizes_of, unify

# Stands in a written type for a size that can be anything, and is new wherever a value arrives.
ANY = sym.symbol("_")


def with_open_sizes_named(value: ValueType) -> ValueType:
    """Give each ANY a symbol of its own."""
    return map_sizes(value, lambda size: fresh_symbol() if size == ANY else size)


def with_fresh_sizes(value: ValueType) -> ValueType:
    """The type under which a value arrives whatever its symbolic sizes are."""
    return map_sizes(value, lambda size: size if isinstance(size, int) else fresh_symbol())


def joined_type(a: ValueType, b: ValueType, is_known: Callable[[Dim], bool] = lambda _: True) -> ValueType:
    """Of two branches that differ only in sizes. A size is new unless they share it and it is known."""
    others = iter(sizes_of(b))
    return map_sizes(a, lambda size: size if size == next(others) and is_known(size) else fresh_symbol())


def result_of_call(signature: FunctionType, arguments: Sequence[ValueType]) -> ValueType:
    """In the caller's terms. A size that the arguments don't decide is new."""
    known = unify(signature.params, arguments)
    known.pop(ANY, None)

    def size_here(size: Dim) -> Dim:
        decided = all(sym.symbol(name) in known for name in sym.symbol_names(size))
        return sym.substitute(size, known) if decided else fresh_symbol()

    return map_sizes(signature.result, size_here)
