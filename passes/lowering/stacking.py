"""Gives buffers offsets such that two that are alive at once never overlap, whatever their symbols' sizes.

Time runs along a floor, and each buffer is dropped onto those already there. Any order is correct, so a good
one is chosen for typical sizes, and the heights are then worked out symbolically.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tilewright import symbolic as sym
from tilewright.symbolic import Dim

_TYPICAL_SIZE = 64
# Sizes that can't be compared make a height the largest of many sums. Past this many, a bound stands in.
_MAX_CASES = 32


def stack(spans: Sequence[tuple[int, int]], sizes: Sequence[Dim], alignment: int) -> tuple[list[Dim], Dim]:
    """The offsets and the total, for buffers that live from one time to another, both included."""
    if not spans:
        return [], 0
    times, ranks = np.unique(spans, return_inverse=True)
    first, last = ranks.reshape(-1, 2).T
    rooms = [_room(size, alignment) for size in sizes]
    offsets: list[Dim] = [0] * len(spans)
    # A height is the largest of its cases. Kept as one expression, it would nest deeper with each buffer.
    heights: dict[int, list[Dim]] = {-1: [0]}
    on_top = np.full(len(times), -1)
    for k in _lowest_first(first, last, list(map(_estimate, rooms))):
        below = on_top[first[k] : last[k] + 1]
        floor = _highest({case for each in np.unique(below).tolist() for case in heights[each]})
        offsets[k] = _round_down(floor, alignment)
        heights[k] = [case + rooms[k] for case in _cases(floor)]
        below[:] = k
    top = _highest({case for each in np.unique(on_top).tolist() for case in heights[each]})
    return offsets, _round_down(top, alignment)


def _room(size: Dim, alignment: int) -> Dim:
    """At least the size rounded up to the alignment.

    A symbolic size gets the most that rounding could add. Sums of rounded sizes have a term for each size,
    and can seldom be compared.
    """
    step = math.gcd(alignment, *(coefficient for factors, coefficient in sym.terms(size) if factors))
    constant = dict(sym.terms(size)).get((), 0)
    return sym.maximum(size - constant + sym.ceildiv(constant, step) * step + alignment - step, 0)


def _round_down(height: Dim, alignment: int) -> Dim:
    if all(coefficient % alignment == 0 for case in _cases(height) for _, coefficient in sym.terms(case)):
        return height
    return height // alignment * alignment


def _lowest_first(first: np.ndarray, last: np.ndarray, sizes: Sequence[float]) -> Iterator[int]:
    """Fill the lowest flat stretch with the buffer that dies last in it, or give up on that stretch."""
    floor, waiting = np.zeros(last.max() + 1), np.ones(len(sizes), bool)
    while waiting.any():
        start = int(floor.argmin())
        end = start + (int((floor[start:] > floor[start]).argmax()) or len(floor) - start)
        (fitting,) = np.nonzero(waiting & (first >= start) & (last < end))
        if fitting.size:
            k = int(fitting[last[fitting].argmax()])
            floor[first[k] : last[k] + 1] += sizes[k]
            waiting[k] = False
            yield k
        else:
            floor[start:end] = min(floor[beside] for beside in (start - 1, end) if 0 <= beside < len(floor))


def _highest(heights: set[Dim]) -> Dim:
    highest = sym.maximum(*heights)
    if len(_cases(highest)) <= _MAX_CASES:
        return highest
    cases = [dict(sym.terms(case)) for case in _cases(highest)]
    return sum(
        sym.maximum(*(case.get(factors, 0) * sym.product(each.expr for each in factors) for case in cases))
        for factors in set().union(*cases)
    )


def _cases(height: Dim) -> Sequence[Dim]:
    atom = sym.sole_atom(height)
    return atom.args if atom is not None and atom.kind == "max" else [height]


def _estimate(size: Dim) -> float:
    return min(max(sym.evaluate(size, dict.fromkeys(sym.symbol_names(size), _TYPICAL_SIZE)), 1), 1e30)
