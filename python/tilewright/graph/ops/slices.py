"""Python's rules for indices and slices, on symbolic sizes."""

from tilewright import symbolic as sym
from tilewright.dialects.graph.declare import expect
from tilewright.graph.ops.arguments import as_integer
from tilewright.symbolic import Dim


def as_position(position: object, extent: Dim) -> Dim:
    """A negative position counts from the end."""
    if isinstance(position, str):
        position = sym.parse_dim(position)
    value = position if isinstance(position, sym.Expr) else as_integer(position, "a position in a slice")
    return value + extent * sym.minimum(sym.maximum(-value, 0), 1)


def resolve(cut: slice, extent: Dim) -> tuple[Dim, Dim, int]:
    """The first position, the count and the step."""
    step = 1 if cut.step is None else as_integer(cut.step, "a slice's step")
    expect(step != 0, "a slice's step can't be 0")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def clamped(position: object, default: Dim) -> Dim:
        if position is None:
            return default
        return sym.minimum(sym.maximum(as_position(position, extent), low), high)

    if step > 0:
        first = clamped(cut.start, low)
        span = clamped(cut.stop, high) - first
    else:
        first = clamped(cut.start, high)
        span = first - clamped(cut.stop, low)
    return first, sym.maximum(sym.ceildiv(span, abs(step)), 0), step
