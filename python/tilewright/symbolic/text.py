"""The text form of dimensions: Python's own integer syntax, read without evaluating it."""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from tilewright.errors import Error
from tilewright.symbolic.algebra import floordiv, maximum, minimum, mod
from tilewright.symbolic.expr import Dim, symbol

_BINARY: dict[type, Callable[[Dim, Dim], Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: floordiv,
    ast.Mod: mod,
}
_CALLS = {"min": minimum, "max": maximum}


@lru_cache(maxsize=1 << 12)
def parse_dim(text: str) -> Dim:
    """Read what `str(dim)` writes, such as "4*n + 1" or "min(seq, 512)"."""
    try:
        return _convert(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Error(
            f"can't read the dimension {text!r}: use names, integers, + - * // %, min() and max()"
        ) from None


def _convert(node: ast.expr) -> Dim:
    match node:
        case ast.Constant(value=int(value)) if not isinstance(value, bool) and value < 2**63:
            return value
        case ast.Name(id=name):
            return symbol(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_convert(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _BINARY:
            return _BINARY[type(op)](_convert(left), _convert(right))
        case ast.Call(func=ast.Name(id=name), args=[_, *_] as args, keywords=[]) if name in _CALLS:
            return _CALLS[name](*map(_convert, args))
    raise ValueError


def symbol_name(text: str) -> str:
    """The nearest name to `text` that a symbol can have."""
    name = re.sub(r"[^A-Za-z0-9_]+", "_", text)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"


def format_shape(shape: Iterable[Dim | str]) -> str:
    return f"({', '.join(map(str, shape))})"
