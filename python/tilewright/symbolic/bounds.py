"""What can be shown about an expression's value. A failed proof means "not known", never "false"."""

import bisect
import math
from functools import lru_cache

from tilewright.symbolic.expr import Atom, Dim, atoms, factor_out, leaves, terms

_PROOF_DEPTH = 12
_LARGEST_TILE = 4096


@lru_cache(maxsize=1 << 14)
def interval(value: Dim) -> tuple[float, float]:
    """Numeric bounds, both inclusive. Each is an int or an infinity.

    A tile's size is dropped from its extent where a proof shows that it isn't needed, as for the at most
    three rows of x[-4:-1]. So a small upper bound that can be proved has to be found here too.
    """
    low, high = _sum_of_intervals(value)
    if high <= 0 or not any(leaf.kind == "symbol" for leaf in leaves(value)):
        return low, high
    limit = int(min(high - 1, _LARGEST_TILE))
    if not prove_nonnegative(limit - value):
        return low, high
    return low, bisect.bisect_left(range(limit), True, key=lambda bound: prove_nonnegative(bound - value))


@lru_cache(maxsize=1 << 14)
def _sum_of_intervals(value: Dim) -> tuple[float, float]:
    low: float = 0
    high: float = 0
    for monomial, coefficient in terms(value):
        term: tuple[float, float] = (coefficient, coefficient)
        for atom in monomial:
            corners = [a * b if a and b else 0 for a in term for b in _atom_interval(atom)]
            term = min(corners), max(corners)
        low, high = low + term[0], high + term[1]
    return low, high


def _atom_interval(atom: Atom) -> tuple[float, float]:
    if atom.kind == "symbol":
        return 0, math.inf
    if atom.kind == "variable":
        return 0, max(interval(atom.args[0])[1] - 1, 0)
    ranges = [_sum_of_intervals(argument) for argument in atom.args]
    if atom.kind in ("min", "max"):
        pick = min if atom.kind == "min" else max
        return pick(low for low, _ in ranges), pick(high for _, high in ranges)
    if atom.kind == "unknown" or ranges[1][0] < 0:
        return -math.inf, math.inf
    (low, high), (least_divisor, greatest_divisor) = ranges
    if atom.kind == "%":
        return 0, max(greatest_divisor - 1, 0)
    if not isinstance(atom.args[1], int):
        low, high = min(low, 0), max(high, 0)
    divisor = max(least_divisor, 1)
    return (low if math.isinf(low) else low // divisor), (high if math.isinf(high) else high // divisor)


def prove_less(a: Dim, b: Dim) -> bool:
    return prove_nonnegative(b - a - 1)


def prove_nonnegative(value: Dim) -> bool:
    return value >= 0 if isinstance(value, int) else _prove(value, _PROOF_DEPTH)


@lru_cache(maxsize=1 << 14)
def _prove(value: Dim, depth: int) -> bool:
    """Replace one atom at a time by the end of its range that makes `value` least."""
    low, high = _sum_of_intervals(value)
    if low >= 0 or high < 0 or depth == 0:
        return low >= 0
    # Operators go before the variables in them, and inner loops before the outer ones in their extents.
    # Operators on sizes alone go last, since a variable's extent may cancel them.
    for atom in sorted(atoms(value), key=lambda a: (_is_size(a), a.is_leaf, -a.serial, -_depth(a), a.key)):
        slope, rest = factor_out(value, atom)
        least, greatest = _sum_of_intervals(slope)
        if atom.kind in ("symbol", "unknown") or least < 0 < greatest:
            continue
        if atom.kind in ("//", "%") and _sum_of_intervals(atom.args[1])[0] < 0:
            continue
        return _prove_without(atom, slope, rest, least >= 0, depth - 1)
    return False


def _prove_without(atom: Atom, slope: Dim, rest: Dim, rising: bool, depth: int) -> bool:
    if atom.kind in ("min", "max"):
        cases = all if (atom.kind == "min") == rising else any
        return cases(_prove(slope * argument + rest, depth) for argument in atom.args)
    if atom.kind == "//":
        # b*(a // b) lies in [a - b + 1, a], and a multiple of b above -b is at least 0.
        a, b = atom.args
        if rising and _prove(a, depth) and _prove(rest, depth):
            return True
        return _prove(slope * (a - b + 1 if rising else a) + b * rest + b - 1, depth)
    return _prove(rest if rising else slope * (atom.args[-1] - 1) + rest, depth)


def _is_size(atom: Atom) -> bool:
    return all(leaf.kind == "symbol" for leaf in leaves(atom.expr))


def _depth(atom: Atom) -> int:
    if atom.is_leaf:
        return 0
    return 1 + max((_depth(inner) for argument in atom.args for inner in atoms(argument)), default=0)
