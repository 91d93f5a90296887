"""Scalar expressions: what a block computes at one point."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias, TypeGuard

import numpy as np

from tilewright import symbolic as sym
from tilewright.errors import Error
from tilewright.symbolic import Dim, Expr, Shape
from tilewright.tensor_type import FLOATS, HALVES, INTEGERS, NARROW, UNSIGNED, check_dtype

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _operator(name: str, reflected: bool = False) -> Callable[[Scalar, ScalarLike], Scalar]:
    return lambda self, other: apply(name, other, self) if reflected else apply(name, self, other)


class Scalar:
    """A value inside a `compute`, with Python's operators. `//` and `%` round down, as Python's do."""

    # `args` are Scalars, except in the leaves: constant (value), index (Dim), nonnegative (Dim),
    # load (tensor, indices), read (indices), out_of_range (index, extent) and bound (a description).
    __slots__ = ("args", "dtype", "op")

    def __init__(self, op: str, args: tuple[Any, ...], dtype: str):
        self.op, self.args, self.dtype = op, args, dtype

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", True)
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __array_ufunc__ = None

    def __neg__(self) -> Scalar:
        return apply("neg", self)

    def __pos__(self) -> Scalar:
        return self

    def __abs__(self) -> Scalar:
        return apply("abs", self)

    def __invert__(self) -> Scalar:
        return Scalar("xor", (self, Scalar("constant", (-1,), self.dtype)), self.dtype)

    def __bool__(self) -> bool:
        raise Error("a loop expression has no value until it runs: use loop.select, & and |, not if, and, or")

    def __index__(self) -> int:
        raise Error("a loop expression has no value until it runs: use loop.serial, astype and loop's math")

    def astype(self, dtype: str) -> Scalar:
        """Floats become integers by rounding toward zero, and saturate."""
        return self if dtype == self.dtype else Scalar("cast", (self,), check_dtype(dtype))


class Unfinished:
    """A reduction, which looks as if it were a value but has none until its loops have run."""

    def refuse(self, *_: object) -> NoReturn:
        raise Error("a reduction must be the whole rule of a compute; use its result in a second compute")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = refuse
    __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __abs__ = astype = refuse


ScalarLike: TypeAlias = Scalar | Expr | float


def index(value: Dim) -> Scalar:
    return Scalar("index", (value,), "int64")


def as_dim(value: object) -> Dim | None:
    """The expression of a value that depends on axes and sizes alone."""
    if isinstance(value, Scalar):
        return value.args[0] if value.op == "index" else None
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    return value if isinstance(value, Expr) else None


def _nonnegative(margin: Dim) -> Scalar:
    return Scalar("nonnegative", (margin,), "bool")


# On indices these stay symbolic, so that bounds and strides can be read off them.
_ON_INDICES: dict[str, Callable[..., Dim | Scalar]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "floordiv": sym.floordiv,
    "mod": sym.mod,
    "min": sym.minimum,
    "max": sym.maximum,
    "ge": lambda a, b: _nonnegative(a - b),
    "gt": lambda a, b: _nonnegative(a - b - 1),
    "le": lambda a, b: _nonnegative(b - a),
    "lt": lambda a, b: _nonnegative(b - a - 1),
    "eq": lambda a, b: _nonnegative(a - b) & _nonnegative(b - a),
    "ne": lambda a, b: _nonnegative(a - b - 1) | _nonnegative(b - a - 1),
}


def is_value_of(dtype: str, number: float) -> bool:
    """For an integer type or bool."""
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low <= number <= high and number % 1 == 0


def constant(value: float, dtype: str) -> Scalar:
    if (dtype in INTEGERS or dtype == "bool") and not is_value_of(dtype, value):
        raise Error(f"{value} is not a value of {dtype}; convert the other operand with astype")
    if dtype in HALVES or dtype in NARROW:
        return constant(value, "float64").astype(dtype)
    return Scalar("constant", (value,), dtype)


def as_scalar(value: ScalarLike, dtype: str | None = None) -> Scalar:
    """Python numbers and indices take `dtype`, the type of what they meet."""
    if isinstance(value, Expr):
        value = index(value)
    if isinstance(value, Scalar):
        return value.astype(dtype) if dtype and value.op == "index" else value
    if isinstance(value, np.generic):
        return as_scalar(value.item(), dtype or check_dtype(value.dtype.name))
    if isinstance(value, Unfinished):
        value.refuse()
    if not isinstance(value, int | float):
        raise Error(f"expected a number or a loop expression, not {type(value).__name__}")
    default = "bool" if isinstance(value, bool) else "int64" if isinstance(value, int) else "float32"
    return constant(value, dtype or default)


def _unify(values: tuple[ScalarLike, ...]) -> tuple[Scalar, ...]:
    dtypes = sorted({value.dtype for value in values if isinstance(value, Scalar) and value.op != "index"})
    if len(dtypes) > 1:
        raise Error(f"can't combine {' with '.join(dtypes)}: convert one of them with astype")
    own = dtypes or [as_scalar(value).dtype for value in values]
    dtype = max(own, key=lambda each: (each in FLOATS, each != "bool"))
    if dtype == "bool" and any(map(_is_index, values)):
        raise Error("can't combine bool with an index: convert one of them with astype")
    return tuple(as_scalar(value, dtype) for value in values)


def _is_index(value: ScalarLike) -> bool:
    return isinstance(value, Expr) or (isinstance(value, Scalar) and value.op == "index")


def _is_narrow_integer(value: ScalarLike) -> TypeGuard[Scalar]:
    return isinstance(value, Scalar) and value.dtype in INTEGERS and not value.dtype.endswith("64")


def _may_pass_zero(divisor: Dim | None) -> bool:
    """A symbolic division takes a divisor of 0 for 1, where the quotient has to be 0."""
    if not isinstance(divisor, Expr):
        return divisor == 0
    varies = any(leaf.kind != "symbol" for leaf in sym.leaves(divisor))
    return varies and not (sym.prove_less(0, divisor) or sym.prove_less(divisor, 0))


def apply(name: str, *values: ScalarLike) -> Scalar:
    """Apply an operation of `arithmetic.py`, or one of Python's divisions, to operands of one type."""
    dims = [as_dim(value) for value in values]
    if name in _ON_INDICES and None not in dims and not (name == "floordiv" and _may_pass_zero(dims[1])):
        result = _ON_INDICES[name](*dims)
        return result if isinstance(result, Scalar) else index(result)
    if name in COMPARISONS and any(_is_index(value) for value in values):
        # Narrowing the index instead would wrap it.
        values = tuple(v.astype("int64") if _is_narrow_integer(v) else v for v in values)
    operands = _unify(values)
    dtype = operands[0].dtype
    if dtype in NARROW:
        raise Error(f"{dtype} has no arithmetic: convert it with astype first")
    if dtype in HALVES:
        wide = apply(name, *(operand.astype("float32") for operand in operands))
        return wide if name in COMPARISONS else wide.astype(dtype)
    if (name, dtype) == ("add", "bool"):
        name = "or"
    if dtype == "bool" and (name == "neg" or (name == "sub" and dims[0] != 1)):
        raise Error("a bool can't be negative: use ~ or ^, or convert with astype before -")
    if name in ("floordiv", "mod"):
        return (floored_remainder if name == "mod" else _floored_quotient)(*operands)
    if name == "truediv" and dtype not in FLOATS:
        raise Error(f"/ is not defined on {dtype}: use //, or convert with astype first")
    return Scalar(name.removeprefix("true"), operands, "bool" if name in COMPARISONS else dtype)


def _overshot(rest: Scalar, divisor: Scalar) -> Scalar:
    """Whether the division toward zero that left this remainder rounded up."""
    return (rest != 0) & ((rest < 0) != (divisor < 0))


def floored_remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = apply("rem", a, b)
    return rest if a.dtype in UNSIGNED else select(_overshot(rest, b), rest + b, rest)


def _floored_quotient(a: Scalar, b: Scalar) -> Scalar:
    rest, is_float = apply("rem", a, b), a.dtype in FLOATS
    # floor(a / b) would disagree with the remainder where the quotient rounds up to a whole number.
    whole = apply("roundeven", (a - rest) / b) if is_float else apply("div", a, b)
    floored = select(_overshot(rest, b), whole - 1, whole)
    return select(b == 0, a / b, floored) if is_float else floored


def reinterpreted(value: Scalar, dtype: str) -> Scalar:
    """The same bits, as another type of that width."""
    return value if dtype == value.dtype else Scalar("bitcast", (value,), dtype)


def select(condition: Scalar, then: ScalarLike, otherwise: ScalarLike) -> Scalar:
    """Both sides are computed."""
    cases = _unify((then, otherwise))
    return Scalar("select", (condition, *cases), cases[0].dtype)


def branch(condition: Scalar, then: ScalarLike, otherwise: ScalarLike) -> Scalar:
    """Only the side taken is computed, so it may load what the condition guards."""
    cases = _unify((then, otherwise))
    return Scalar("if", (condition, *cases), cases[0].dtype)


def all_nonnegative(margins: list[Dim]) -> Scalar | None:
    """The test, or None if it is sure to pass."""
    tests = [_nonnegative(margin) for margin in margins if not sym.prove_nonnegative(margin)]
    return functools.reduce(Scalar.__and__, tests) if tests else None


def guarded(margins: list[Dim], then: Callable[[], Scalar], otherwise: Callable[[], Scalar]) -> Scalar:
    """`then()` where every margin is at least 0."""
    if any(sym.prove_less(margin, 0) for margin in margins):
        return otherwise()
    test = all_nonnegative(margins)
    return then() if test is None else branch(test, then(), otherwise())


def margins_of(indices: Shape, shape: Shape) -> list[Dim]:
    """What must be at least 0 for the indices to be inside the shape."""
    return [*indices, *(size - 1 - at for size, at in zip(shape, indices, strict=True))]


def guarded_in_turn(tests: Sequence[list[Dim]], then: Callable[[], Scalar], otherwise: Scalar) -> Scalar:
    """`guarded` with a branch for each axis's margins, so that one test can serve a whole row."""
    if not tests:
        return then()
    return guarded(tests[0], lambda: guarded_in_turn(tests[1:], then, otherwise), lambda: otherwise)


def checked(value: Scalar, position: Dim, extent: Dim) -> Scalar:
    """`value`, if the position is in [0, extent). If not, the call fails."""
    failure = Scalar("out_of_range", (position, extent), value.dtype)
    return guarded([position, extent - 1 - position], lambda: value, lambda: failure)


def as_index(value: Scalar, extent: Dim) -> Dim:
    """Data as an index. Negative values count from the end, and no value can leave [0, extent)."""
    wide = value.astype("int64")
    return sym.minimum(sym.maximum(sym.unknown(select(wide < 0, wide + extent, wide)), 0), extent - 1)


def lowest(dtype: str) -> Scalar:
    return constant(-np.inf if dtype in FLOATS else 0 if dtype == "bool" else np.iinfo(dtype).min, dtype)


def highest(dtype: str) -> Scalar:
    return constant(np.inf if dtype in FLOATS else 1 if dtype == "bool" else np.iinfo(dtype).max, dtype)
