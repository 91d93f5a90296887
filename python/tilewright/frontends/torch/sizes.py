"""PyTorch's symbolic numbers, which are sympy expressions, as sizes or as scalar tensors."""

import functools
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import sympy
import torch

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, structure
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.errors import Error
from tilewright.frontends.activations import truncated
from tilewright.frontends.folding import differs, less
from tilewright.frontends.values import Value, apply, scalar
from tilewright.symbolic import Dim, Expr

Number: TypeAlias = Value | Expr | float
SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool
# A float with so few bits makes exact products with sizes.
_EXACT_LIMIT = 2**16


def _piecewise(*cases: tuple[Dim, Dim]) -> Dim:
    (value, condition), *rest = cases
    return value if not rest else condition * value + (1 - condition) * _piecewise(*rest)


def _op(op: GraphOp) -> Callable[..., Value]:
    return lambda *xs: functools.reduce(functools.partial(apply, op), xs) if xs[1:] else apply(op, *xs)


# Both tables go by the name of the expression's class. A truth value is 0 or 1.
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: sym.product(factors),
    "FloorDiv": sym.floordiv,
    "CleanDiv": sym.floordiv,
    "Mod": sym.mod,
    "PythonMod": sym.mod,
    "Min": sym.minimum,
    "Max": sym.maximum,
    "Abs": lambda a: sym.maximum(a, -a),
    "Identity": lambda a: a,
    "Equality": lambda a, b: 1 - differs(a, b),
    "Unequality": differs,
    "StrictLessThan": less,
    "StrictGreaterThan": lambda a, b: less(b, a),
    "LessThan": lambda a, b: 1 - less(b, a),
    "GreaterThan": lambda a, b: 1 - less(a, b),
    "And": sym.minimum,
    "Or": sym.maximum,
    "Not": lambda a: 1 - a,
    "ExprCondPair": lambda value, condition: (value, condition),
    "Piecewise": _piecewise,
}
_ON_FLOATS: dict[str, Callable[..., Value]] = {
    "Add": _op(elementwise.add),
    "Mul": _op(elementwise.multiply),
    "Min": _op(elementwise.minimum),
    "Max": _op(elementwise.maximum),
    "Abs": _op(elementwise.absolute),
    "Equality": _op(elementwise.equal),
    "Unequality": lambda a, b: apply(elementwise.logical_not, apply(elementwise.equal, a, b)),
    "StrictLessThan": operator.lt,
    "StrictGreaterThan": operator.gt,
    "LessThan": operator.le,
    "GreaterThan": operator.ge,
    "TruncToFloat": truncated,
    "TruncToInt": truncated,
    "FloorToInt": _op(elementwise.floor),
    "CeilToInt": _op(elementwise.ceil),
    "RoundToInt": _op(elementwise.rint),
    **dict.fromkeys(["ToFloat", "Identity"], lambda x: x),
    **dict.fromkeys(["IntTrueDiv", "FloatTrueDiv"], operator.truediv),
    **dict.fromkeys(["Pow", "FloatPow", "PowByNatural"], _op(elementwise.power)),
    **{
        f"OpaqueUnaryFn_{op.name}": _op(op)
        for op in (elementwise.sqrt, elementwise.exp, elementwise.log, elementwise.sin, elementwise.cos)
    },
}


def expression(number: Any) -> Any:
    """What a number of a traced graph is to sympy."""
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def _is_whole(expr: Any) -> bool:
    return bool(expr.is_integer) if isinstance(expr, sympy.Expr) else True


class Symbols:
    """What PyTorch's symbols stand for: a size, or a scalar tensor that has not been read as one yet."""

    def __init__(self, known: dict[Any, Dim | Value] | None = None):
        self.known = {} if known is None else known

    def nested(self) -> "Symbols":
        """For a region, since the sizes that it reads can't be used after it."""
        return Symbols(dict(self.known))

    def knows(self, *numbers: Any) -> bool:
        return all(expression(number).free_symbols <= self.known.keys() for number in numbers)

    def learn(self, number: Any, meaning: Dim | Value) -> None:
        """If the number is a plain symbol that is new, it stands for `meaning` from now on."""
        if (expr := expression(number)).is_Symbol:
            self.known.setdefault(expr, meaning)

    def size(self, number: Any) -> Dim:
        return number if type(number) is int else self._size(expression(number))

    def number(self, number: Any) -> Number:
        """For arithmetic on tensors, where it need not be a size."""
        expr = expression(number)
        if expr.is_Symbol and isinstance(meaning := self._meaning(expr), Value):
            return meaning
        if _is_whole(expr):
            return self.size(expr)
        return float(expr) if expr.is_number else self._float(expr)

    def _meaning(self, symbol: Any) -> Dim | Value:
        expect(symbol in self.known, f"nothing in the model gives the size {symbol}")
        return self.known[symbol]

    def _size(self, expr: Any) -> Any:
        kind = type(expr).__name__
        if expr.is_Integer or expr in (sympy.true, sympy.false):
            return int(expr) if expr.is_Integer else int(bool(expr))
        if expr.is_Symbol or expr in self.known:
            if isinstance(meaning := self._meaning(expr), Value):
                meaning = self.known[expr] = _read(meaning, expr)
            return meaning
        if kind in _ON_SIZES and all(map(_is_whole, expr.args)):
            return _ON_SIZES[kind](*map(self._size, expr.args))
        if kind in ("Pow", "PowByNatural") and expr.args[1].is_Integer and expr.args[1] >= 0:
            return sym.product([self._size(expr.args[0])] * int(expr.args[1]))
        if kind in ("FloorToInt", "CeilToInt", "TruncToInt") and (ratio := self._ratio(expr.args[0])):
            up, down = -(-ratio[0] // ratio[1]), ratio[0] // ratio[1]
            truncated = sym.maximum(down, 0) + sym.minimum(up, 0)
            return {"FloorToInt": down, "CeilToInt": up, "TruncToInt": truncated}[kind]
        self.known[expr] = _read(self._float(expr), expr)
        return self.known[expr]

    def _ratio(self, expr: Any) -> tuple[Dim, Dim] | None:
        """A float as a quotient of sizes, where rounding can't have moved it past a whole number."""
        kind = type(expr).__name__
        if kind == "ToFloat":
            return self._size(expr.args[0]), 1
        if kind == "IntTrueDiv" and sym.prove_nonnegative(divisor := self._size(expr.args[1])):
            return self._size(expr.args[0]), divisor
        if kind == "Mul" and [type(factor).__name__ for factor in expr.args] == ["Float", "ToFloat"]:
            scale = Fraction(float(expr.args[0]))
            if max(abs(scale.numerator), scale.denominator) <= _EXACT_LIMIT:
                return scale.numerator * self._size(expr.args[1].args[0]), scale.denominator
        return None

    def _float(self, expr: Any) -> Value:
        """Computed in float64 as the program runs, as Python would."""
        if expr.is_Symbol or expr.is_number:
            meaning = self._meaning(expr) if expr.is_Symbol else float(expr)
            return meaning.astype("float64") if isinstance(meaning, Value) else scalar(meaning, "float64")
        if (kind := type(expr).__name__) in _ON_FLOATS:
            return _ON_FLOATS[kind](*map(self._float, expr.args)).astype("float64")
        if kind in _ON_SIZES and all(map(_is_whole, expr.args)):
            return scalar(self._size(expr), "float64")
        raise Error(f"the arithmetic on sizes in {expr} is not supported: make those sizes static")


def _read(value: Value, expr: Any) -> Dim:
    whole = value.astype("int64")
    if value.dtype == "bool" or not isinstance(expr, sympy.Expr) or expr.is_nonnegative:
        return structure.read_size(whole.mlir)
    # One of our symbols is never negative.
    above, below = (structure.read_size(apply(elementwise.relu, x).mlir) for x in (whole, -whole))
    return above - below
