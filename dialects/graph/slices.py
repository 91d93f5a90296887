"""Python's rules for indices and slices, on symbolic sizes."""

from tilewright import symbolic as sym
from tilewright.dialects.graph.declare import expect
from tilewright.limits import MAX_BYTES
from tilewright.symbolic import Dim


def is_beyond_any_size(value: Dim) -> bool:
    return isinstance(value, int) and abs(value) > MAX_BYTES


def from_end(index: Dim, extent: Dim) -> Dim:
    """A negative index counts from the end."""
    if sym.prove_less(index, 0):
        return index + extent
    return index if sym.prove_nonnegative(index) else index + extent * sym.minimum(sym.maximum(-index, 0), 1)


def slice_bound(index: Dim, extent: Dim, low: Dim, high: Dim) -> Dim:
    """One end of a slice, kept from `low` to `high`."""
    if is_beyond_any_size(index):
        return high if sym.prove_nonnegative(index) else sym.minimum(low, high)
    return sym.minimum(sym.maximum(from_end(index, extent), low), high)


def python_cut(extent: Dim, start: Dim | None, end: Dim | None, step: int) -> tuple[Dim, Dim, int]:
    """The first position, the count and the step of `[start:end:step]`."""
    expect(step != 0, "a slice's step can't be 0")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def place(index: Dim | None, default: Dim) -> Dim:
        return default if index is None else slice_bound(index, extent, low, high)

    first, last = (place(start, low), place(end, high)) if step > 0 else (place(start, high), place(end, low))
    return first, sym.maximum(sym.ceildiv(last - first if step > 0 else first - last, abs(step)), 0), step
