"""Symbolic integers: the one arithmetic behind shapes, loop bounds and indices.

A `Dim` is an int or an `Expr`, a polynomial in normal form, so `==` compares structure and
`prove_nonnegative` answers questions of value. Nothing here imports MLIR: the runtime uses it too.
"""

from tilewright.symbolic.algebra import (
    ceildiv,
    digits,
    evaluate,
    floordiv,
    maximum,
    minimum,
    mod,
    recombine,
    substitute,
    upper_bound,
)
from tilewright.symbolic.bounds import interval, prove_less, prove_nonnegative
from tilewright.symbolic.expr import (
    Atom,
    Dim,
    Expr,
    Shape,
    has_unknowns,
    leaves,
    linear_split,
    product,
    sole_atom,
    symbol,
    symbol_names,
    terms,
    unknown,
    variable,
)
from tilewright.symbolic.text import format_shape, parse_dim, symbol_name

__all__ = [
    "Atom",
    "Dim",
    "Expr",
    "Shape",
    "ceildiv",
    "digits",
    "evaluate",
    "floordiv",
    "format_shape",
    "has_unknowns",
    "interval",
    "leaves",
    "linear_split",
    "maximum",
    "minimum",
    "mod",
    "parse_dim",
    "product",
    "prove_less",
    "prove_nonnegative",
    "recombine",
    "sole_atom",
    "substitute",
    "symbol",
    "symbol_name",
    "symbol_names",
    "terms",
    "unknown",
    "upper_bound",
    "variable",
]
