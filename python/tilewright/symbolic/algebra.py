"""Division, remainder, minimum and maximum, each simplified as far as bounds allow.

Division rounds down. A divisor that turns out to be 0 counts as 1, here and in generated code: it
comes from the size of an empty tensor, where no element is ever addressed.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Literal

from tilewright.symbolic.bounds import interval, prove_less, prove_nonnegative
from tilewright.symbolic.expr import (
    Atom,
    Dim,
    Expr,
    Shape,
    atoms,
    factor_out,
    leaves,
    product,
    sole_atom,
    sort_key,
    terms,
)

# Where cases are compared: at the edge, where rounding up adds most and least, and far out.
_SMALL, _LARGE = (0, 1, 32), 2**16


@lru_cache(maxsize=1 << 14)
def floordiv(a: Dim, b: Dim) -> Dim:
    if isinstance(b, int):
        if isinstance(a, int):
            return a // (b or 1)
        if b <= 0:
            return floordiv(-a, -b) if b else a
    quotient, rest = _divide(a, b)
    if _is_remainder(rest, b):
        return quotient
    if not isinstance(b, int):
        quotient, rest = 0, a
    elif (common := math.gcd(b, *(c for monomial, c in terms(rest) if monomial))) > 1:
        return quotient + floordiv(_divide(rest, common)[0], b // common)
    elif (digit := _low_digit(rest, b)) is not None:
        base, high, _ = digit
        return quotient + floordiv(high, b // base)
    inner = sole_atom(rest)
    if inner is not None and inner.kind == "//" and all(map(prove_nonnegative, (inner.args[1], b))):
        return quotient + floordiv(inner.args[0], inner.args[1] * b)
    return quotient + Atom("//", (rest, b)).expr


def ceildiv(a: Dim, b: Dim) -> Dim:
    return floordiv(a + b - 1, b)


@lru_cache(maxsize=1 << 14)
def mod(a: Dim, b: Dim) -> Dim:
    if isinstance(b, int):
        if isinstance(a, int):
            return a % (b or 1)
        if b <= 0:
            return -mod(-a, -b) if b else 0
    _, rest = _divide(a, b)
    if _is_remainder(rest, b):
        return rest
    if isinstance(b, int) and (digit := _low_digit(rest, b)) is not None:
        base, high, low = digit
        return base * mod(high, b // base) + low
    return Atom("%", (rest if isinstance(b, int) else a, b)).expr


def _low_digit(value: Dim, divisor: int) -> tuple[int, Dim, Dim] | None:
    """(base, high, low) with value == base*high + low, where base divides the divisor and low is below it.

    That is how an index looks inside a tile that is a part of a packed panel.
    """
    for base in sorted(
        {math.gcd(divisor, c) for monomial, c in terms(value) if monomial} - {1}, reverse=True
    ):
        high, low = _divide(value, base)
        if not isinstance(low, int) and _is_remainder(low, base):
            return base, high, low
    return None


def _is_remainder(rest: Dim, divisor: Dim) -> bool:
    return rest == 0 or (prove_nonnegative(rest) and prove_less(rest, divisor))


def _divide(a: Dim, b: Dim) -> tuple[Dim, Dim]:
    """Long division by b's leading term: (q, r) with a == q*b + r."""
    leading, scale = terms(b)[0]
    needed = Counter(leading)
    quotient: Dim = 0
    while True:
        for monomial, coefficient in terms(a):
            exact = coefficient % scale == 0 and needed <= Counter(monomial)
            if exact or (not monomial and not leading and coefficient // scale):
                step = coefficient // scale * product(x.expr for x in (Counter(monomial) - needed).elements())
                quotient, a = quotient + step, a - step * b
                break
        else:
            return quotient, a


def digits(flat: Dim, shape: Shape) -> Shape:
    """The indices of the element at a row-major position."""
    indices = [floordiv(flat, product(shape[axis + 1 :])) for axis in range(len(shape))]
    return tuple(mod(index, shape[axis]) if axis else index for axis, index in enumerate(indices))


def minimum(*values: Dim) -> Dim:
    return _extreme("min", values)


def maximum(*values: Dim) -> Dim:
    return _extreme("max", values)


@lru_cache(maxsize=1 << 14)
def _extreme(kind: Literal["min", "max"], values: tuple[Dim, ...]) -> Dim:
    sign = 1 if kind == "min" else -1
    kept: list[Dim] = []
    cases = sorted({case for each in values for case in _cases(kind, each)}, key=sort_key)
    samples = _samples(cases)

    def yields_to(value: Dim, other: Dim) -> bool:
        is_possible = all(sign * (a - b) >= 0 for a, b in zip(samples[value], samples[other], strict=True))
        return is_possible and prove_nonnegative(sign * (value - other))

    for value in cases:
        if not any(yields_to(value, other) for other in kept):
            kept = [other for other in kept if not yields_to(other, value)] + [value]
    return kept[0] if len(kept) == 1 else Atom(kind, tuple(kept)).expr


def _samples(cases: Sequence[Dim]) -> dict[Dim, list[int]]:
    """Their values at a few sizes. A proof that fails is slow, and these rule most such pairs out."""
    unknowns = set().union(*map(leaves, cases))
    if len(cases) <= 2 or any(leaf.kind != "symbol" for leaf in unknowns):
        return {case: [] for case in cases}
    names = sorted(leaf.name for leaf in unknowns)
    points = [dict.fromkeys(names, size) for size in (*_SMALL, _LARGE)]
    points += [dict.fromkeys(names, size) | {name: _LARGE} for name in names for size in _SMALL]
    return {case: [evaluate(case, point) for point in points] for case in cases}


def _cases(kind: str, value: Dim) -> list[Dim]:
    """Flatten: min(a, b) + c has the cases a + c and b + c."""
    nested = [atom for atom in atoms(value) if atom.kind == kind]
    if len(nested) == 1:
        slope, rest = factor_out(value, nested[0])
        if isinstance(slope, int) and slope > 0:
            return [slope * argument + rest for argument in nested[0].args]
    return [value]


def recombine(value: Dim) -> Dim:
    """Undo the splitting of an index into digits: b*(a // b) + a % b becomes a."""
    for atom in sorted(atoms(value), key=lambda atom: atom.key):
        if atom.kind == "%":
            a, b = atom.args
            slope, rest = factor_out(value, atom)
            candidate = slope * (a - b * floordiv(a, b)) + rest
            if _divisions(candidate) < _divisions(value) and len(terms(candidate)) <= len(terms(value + a)):
                return recombine(candidate)
    return value


def _divisions(value: Dim) -> int:
    return sum(1 + sum(map(_divisions, atom.args)) for atom in atoms(value) if atom.kind in ("//", "%"))


_OPERATORS: dict[str, Callable[..., Dim]] = {"//": floordiv, "%": mod, "min": minimum, "max": maximum}


def substitute(value: Dim, replacements: Mapping[Expr, Dim]) -> Dim:
    """Replace symbols, variables or unknowns, and simplify again."""

    def replace(atom: Atom) -> Dim:
        if atom.is_leaf:
            return replacements.get(atom.expr, atom.expr)
        return _OPERATORS[atom.kind](*(substitute(argument, replacements) for argument in atom.args))

    total: Dim = 0
    for monomial, coefficient in terms(value):
        total = total + coefficient * product(map(replace, monomial))
    return total


def evaluate(value: Dim, sizes: Mapping[str, int]) -> int:
    """The value of an expression of symbols alone, all of which `sizes` gives."""
    if isinstance(value, int):
        return value
    # Not by `substitute`, which is several times slower: a call with inputs of new sizes waits for this.
    total = 0
    for monomial, term in value.terms:
        for atom in monomial:
            term *= _evaluate_atom(atom, sizes)
        total += term
    return total


def _evaluate_atom(atom: Atom, sizes: Mapping[str, int]) -> int:
    if atom.kind == "symbol" and atom.name in sizes:
        return sizes[atom.name]
    if atom.is_leaf:
        raise KeyError(f"no size for {atom}")
    operands = [evaluate(each, sizes) for each in atom.args]
    if atom.kind in ("min", "max"):
        return min(operands) if atom.kind == "min" else max(operands)
    a, b = operands
    return a // (b or 1) if atom.kind == "//" else a % (b or 1)


def upper_bound(value: Dim, variables: Collection[Atom]) -> Dim | None:
    """A bound on `value` that holds whatever the variables are, and is free of them, if one is found."""
    if leaves(value).isdisjoint(variables):
        return value
    if not math.isinf(high := interval(value)[1]):
        return int(high)
    total: Dim = 0
    for monomial, coefficient in terms(value):
        term: Dim = coefficient * product(atom.expr for atom in monomial)
        if not leaves(term).isdisjoint(variables):
            if any(interval(atom.expr)[0] < 0 for atom in monomial):
                return None
            bounds = [_atom_bound(atom, variables) for atom in monomial] if coefficient > 0 else [0]
            if None in bounds:
                return None
            term = coefficient * product(bound for bound in bounds if bound is not None)
        total = total + term
    return total


def _atom_bound(atom: Atom, variables: Collection[Atom]) -> Dim | None:
    if leaves(atom.expr).isdisjoint(variables):
        return atom.expr
    if atom.kind in ("variable", "%"):
        return upper_bound(atom.args[-1] - 1, variables)
    if atom.kind == "//" and leaves(atom.args[1]).isdisjoint(variables):
        top = upper_bound(atom.args[0], variables)
        return None if top is None else floordiv(top, atom.args[1])
    return None
