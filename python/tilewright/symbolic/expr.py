"""Polynomials over atoms, kept in one normal form."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

from tilewright.errors import Error
from tilewright.limits import MAX_TERMS

AtomKind: TypeAlias = Literal["symbol", "variable", "unknown", "//", "%", "min", "max"]

_serials = itertools.count(1)


class Atom:
    """A factor that a polynomial cannot take apart.

    symbol     a size known at run time, at least 0
    variable   a loop counter in [0, args[0])
    unknown    any integer, computed by `payload`
    the rest   that operator applied to `args`
    """

    __slots__ = ("_hash", "args", "key", "kind", "name", "payload", "serial")

    def __init__(self, kind: AtomKind, args: tuple[Dim, ...] = (), name: str = "", payload: Any = None):
        self.kind, self.args, self.name, self.payload = kind, args, name, payload
        self.serial = next(_serials) if kind in ("variable", "unknown") else 0
        identity = self.serial or name or tuple(map(sort_key, args))
        self.key: tuple[Any, ...] = (kind, identity)
        self._hash = hash(self.key)

    @property
    def is_leaf(self) -> bool:
        return self.kind in ("symbol", "variable", "unknown")

    @property
    def expr(self) -> Expr:
        return Expr((((self,), 1),))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self._hash == other._hash and self.key == other.key

    def __reduce__(self) -> tuple[Any, ...]:
        # A string's hash differs from one process to the next.
        return Atom, (self.kind, self.args, self.name, self.payload)

    def __repr__(self) -> str:
        if self.is_leaf:
            return self.name
        if self.kind in ("min", "max"):
            return f"{self.kind}({', '.join(map(str, self.args))})"
        return f" {self.kind} ".join(str(a) if _binds_tightly(a) else f"({a})" for a in self.args)


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]


class Expr:
    """A sum of integer multiples of products of atoms. It is never a plain constant: that is an int."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Terms):
        self.terms = terms
        self._hash = hash(terms)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self._hash == other._hash and self.terms == other.terms

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.terms,)

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Expr):
            return NotImplemented
        total = dict(self.terms)
        for monomial, coefficient in terms(other):
            total[monomial] = total.get(monomial, 0) + coefficient
        return polynomial(total)

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Expr):
            return NotImplemented
        if isinstance(other, Expr) and len(self.terms) * len(other.terms) > MAX_TERMS:
            raise Error(f"a product of symbolic sizes has more terms than the limit of {MAX_TERMS:,}")
        total: dict[Monomial, int] = {}
        for (left, a), (right, b) in itertools.product(self.terms, terms(other)):
            monomial = tuple(sorted(left + right, key=lambda atom: atom.key))
            total[monomial] = total.get(monomial, 0) + a * b
        return polynomial(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        # Negating the other operand first would wrap an unsigned one.
        return self + -other if isinstance(other, int | Expr) else NotImplemented

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _divide(self, other, remainder=False) if isinstance(other, int | Expr) else NotImplemented

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _divide(other, self, remainder=False)

    def __mod__(self, other: Dim) -> Dim:
        return _divide(self, other, remainder=True) if isinstance(other, int | Expr) else NotImplemented

    def __rmod__(self, other: Dim) -> Dim:
        return _divide(other, self, remainder=True)

    def __repr__(self) -> str:
        if (atom := sole_atom(self)) is not None:
            return repr(atom)
        text = ""
        for monomial, coefficient in self.terms:
            factors = [repr(a) if _binds_tightly(a.expr) else f"({a})" for a in monomial]
            if abs(coefficient) != 1 or not factors:
                factors.insert(0, str(abs(coefficient)))
            sign = (" - " if coefficient < 0 else " + ") if text else "-" * (coefficient < 0)
            text += sign + "*".join(factors)
        return text


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]


def polynomial(coefficients: Mapping[Monomial, int]) -> Dim:
    """Normalise: highest degree first, so the constant comes last."""
    kept = [term for term in coefficients.items() if term[1]]
    if not any(monomial for monomial, _ in kept):
        return kept[0][1] if kept else 0
    return Expr(tuple(sorted(kept, key=lambda term: (-len(term[0]), [atom.key for atom in term[0]]))))


def terms(value: Dim) -> Terms:
    if isinstance(value, Expr):
        return value.terms
    return (((), value),) if value else ()


def sort_key(value: Dim) -> tuple[Any, ...]:
    return tuple((tuple(atom.key for atom in monomial), c) for monomial, c in terms(value))


def symbol(name: str) -> Expr:
    return Atom("symbol", name=name).expr


def variable(extent: Dim, name: str = "i") -> Expr:
    return Atom("variable", (extent,), name).expr


def unknown(payload: Any) -> Expr:
    return Atom("unknown", name="?", payload=payload).expr


def sole_atom(value: Dim) -> Atom | None:
    """The atom that `value` is, if it is nothing more."""
    if isinstance(value, Expr) and len(value.terms) == 1:
        monomial, coefficient = value.terms[0]
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    return None


def atoms(value: Dim) -> set[Atom]:
    return {atom for monomial, _ in terms(value) for atom in monomial}


def leaves(*values: Dim) -> set[Atom]:
    """The symbols, variables and unknowns that the values depend on."""
    found: set[Atom] = set()
    for value in values:
        for atom in atoms(value):
            found |= {atom} if atom.is_leaf else leaves(*atom.args)
    return found


def symbol_names(*values: Dim) -> set[str]:
    return {atom.name for atom in leaves(*values) if atom.kind == "symbol"}


def has_unknowns(*values: Dim) -> bool:
    return any(atom.kind == "unknown" for atom in leaves(*values))


def product(values: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for value in values:
        result = result * value
    return result


def factor_out(value: Dim, atom: Atom) -> tuple[Dim, Dim]:
    """(a, b) with value == a*atom + b. Either may still hold the atom, in a power or inside another."""
    slope: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, coefficient in terms(value):
        if atom in monomial:
            at = monomial.index(atom)
            slope[monomial[:at] + monomial[at + 1 :]] = coefficient
        else:
            rest[monomial] = coefficient
    return polynomial(slope), polynomial(rest)


def linear_split(value: Dim, leaf: Expr) -> tuple[Dim, Dim] | None:
    """(stride, base) with value == stride*leaf + base and neither holding the leaf, if there are such."""
    (atom,) = atoms(leaf)
    stride, base = factor_out(value, atom)
    return None if atom in leaves(stride, base) else (stride, base)


def _binds_tightly(value: Dim) -> bool:
    if isinstance(value, int):
        return value >= 0
    atom = sole_atom(value)
    return atom is not None and atom.kind not in ("//", "%")


def _divide(a: Dim, b: Dim, remainder: bool) -> Dim:
    if not isinstance(a, int | Expr) or not isinstance(b, int | Expr):
        return NotImplemented
    # Division simplifies by bounds, and bounds are built on this module.
    from tilewright.symbolic.algebra import floordiv, mod

    return mod(a, b) if remainder else floordiv(a, b)
