"""A block's layout in memory: where its element (i0, i1, ...) is stored, as expressions of those names.

The tensor keeps its shape and indices. Only addresses change, so no layout can change a result, as long as
no two elements share a place.
"""

from tilewright import symbolic as sym
from tilewright.errors import Error
from tilewright.symbolic import Dim, Expr, Shape


def layout_axes(rank: int) -> list[Expr]:
    return [sym.symbol(f"i{axis}") for axis in range(rank)]


def lay_out(layout: Shape, indices: Shape) -> Shape:
    replacements = dict(zip(layout_axes(len(indices)), indices, strict=True))
    return tuple(sym.substitute(place, replacements) for place in layout)


def laid_out_shape(layout: Shape, shape: Shape) -> Shape:
    axes = tuple(map(sym.variable, shape))
    sizes = []
    for place in lay_out(layout, axes):
        last = sym.upper_bound(place, sym.leaves(*axes))
        if last is None or not sym.prove_nonnegative(place):
            raise Error(f"can't show that the index {_as_written(place, axes)} is bounded and never negative")
        sizes.append(last + 1)
    return tuple(sizes)


def check_layout(layout: Shape, shape: Shape) -> None:
    known = sym.leaves(*layout_axes(len(shape)))
    if not sym.leaves(*layout) <= known:
        raise Error(f"a layout can only use integers and the {len(shape)} indices of the tensor")
    laid_out_shape(layout, shape)
    axes = tuple(map(sym.variable, shape))
    recovered = _recoverable(lay_out(layout, axes))
    for position, (axis, size) in enumerate(zip(axes, shape, strict=True)):
        if size not in (0, 1) and axis not in recovered:
            raise Error(f"elements that differ in index {position} may be given the same place")


def _as_written(place: Dim, axes: tuple[Expr, ...]) -> Dim:
    return sym.substitute(place, dict(zip(axes, layout_axes(len(axes)), strict=True)))


def _recoverable(places: Shape) -> set[Dim]:
    """All that can be worked out from the places, by reading digits and putting them together."""
    known = set(places)
    while True:
        found = {digit for value in known for digit in _digits(value, known)}
        for atom in filter(None, map(sym.sole_atom, known)):
            if atom.kind == "%" and ((high := sym.floordiv(*atom.args)) in known or isinstance(high, int)):
                found.add(atom.args[0])
        if found <= known:
            return known
        known |= found


def _digits(value: Dim, known: set[Dim]) -> list[Dim]:
    """The terms of a sum that are not known yet, if each is too small to be mistaken for the next."""
    terms = [
        (abs(c), sym.product(atom.expr for atom in monomial)) for monomial, c in sym.terms(value) if monomial
    ]
    unknown = sorted(((c, term) for c, term in terms if term not in known), key=lambda entry: entry[0])
    spread: float = 0
    for coefficient, term in unknown:
        if spread >= coefficient:
            return []
        low, high = sym.interval(term)
        spread += coefficient * (high - low)
    return [term for _, term in unknown]
