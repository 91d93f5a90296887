"""Gives buffers offsets such that two that are alive at once never overlap, whatever their symbols' sizes.

Time runs along a floor, and each buffer is dropped onto those already there. Any order is correct, so a good
one is chosen for typical sizes, and the heights are then worked out symbolically.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tilewright import symbolic as sym
from tilewright.symbolic import Dim

_TYPICAL_SIZE = 64
# Sizes that can't be compared make a height the largest of many sums. Past this many, a bound stands in.
_MAX_CASES = 32


def stack(spans: Sequence[tuple[int, int]], sizes: Sequence[Dim]) -> tuple[list[Dim], Dim]:
    """The offsets and the total, for buffers that live from one time to another, both included."""
    if not spans:
        return [], 0
    times, ranks = np.unique(spans, return_inverse=True)
    first, last = ranks.reshape(-1, 2).T
    offsets: list[Dim] = [0] * len(spans)
    heights: dict[int, Dim] = {-1: 0}
    on_top = np.full(len(times), -1)
    for k in _lowest_first(first, last, list(map(_estimate, sizes))):
        below = on_top[first[k] : last[k] + 1]
        offsets[k] = _highest({heights[each] for each in np.unique(below).tolist()})
        heights[k] = offsets[k] + sym.maximum(sizes[k], 0)
        below[:] = k
    return offsets, _highest({heights[each] for each in np.unique(on_top).tolist()})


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
    atom = sym.sole_atom(highest)
    if atom is None or atom.kind != "max" or len(atom.args) <= _MAX_CASES:
        return highest
    cases = [dict(sym.terms(case)) for case in atom.args]
    return sum(
        sym.maximum(*(case.get(factors, 0) * sym.product(each.expr for each in factors) for case in cases))
        for factors in set().union(*cases)
    )


def _estimate(size: Dim) -> float:
    return min(max(sym.evaluate(size, dict.fromkeys(sym.symbol_names(size), _TYPICAL_SIZE)), 1), 1e30)
