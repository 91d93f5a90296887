"""Scalar expressions: what a block computes at one point."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tilewright import symbolic as sym
from tilewright.errors import Error
from tilewright.symbolic import Dim, Expr
from tilewright.tensor_type import FLOATS, INTEGERS, check_dtype

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _operator(name: str, reflected: bool = False) -> Callable[[Scalar, ScalarLike], Scalar]:
    return lambda self, other: apply(name, other, self) if reflected else apply(name, self, other)


class Scalar:
    """A node of an expression. `args` are Scalars, except in the leaves:

    constant (value), index (Dim), nonnegative (Dim), load (tensor, indices)
    """

    __slots__ = ("args", "dtype", "op")

    def __init__(self, op: str, args: tuple[Any, ...], dtype: str):
        self.op, self.args, self.dtype = op, args, dtype

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __and__, __or__ = _operator("and"), _operator("or")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __array_ufunc__ = None

    def __neg__(self) -> Scalar:
        return apply("neg", self)

    def __bool__(self) -> bool:
        raise Error("a loop expression has no value until it runs, so Python can't branch on it")

    def astype(self, dtype: str) -> Scalar:
        return self if dtype == self.dtype else Scalar("cast", (self,), check_dtype(dtype))


ScalarLike: TypeAlias = Scalar | Expr | float


def constant(value: float, dtype: str) -> Scalar:
    if dtype in INTEGERS and not (
        float(value).is_integer() and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    ):
        raise Error(f"{value} is not a value of {dtype}; convert the other operand with astype")
    return Scalar("constant", (value,), dtype)


def as_scalar(value: ScalarLike, dtype: str | None = None) -> Scalar:
    """Python numbers and indices take `dtype`, the type of what they meet."""
    if isinstance(value, Scalar):
        return value
    if isinstance(value, Expr):
        return Scalar("index", (value,), "int64").astype(dtype or "int64")
    if isinstance(value, np.generic):
        return as_scalar(value.item(), dtype or check_dtype(value.dtype.name))
    if not isinstance(value, int | float):
        raise Error(f"expected a number or a loop expression, not {type(value).__name__}")
    default = "bool" if isinstance(value, bool) else "int64" if isinstance(value, int) else "float32"
    return constant(value, dtype or default)


def _unify(values: tuple[ScalarLike, ...]) -> tuple[Scalar, ...]:
    dtypes = sorted({value.dtype for value in values if isinstance(value, Scalar)})
    if len(dtypes) > 1:
        raise Error(f"can't combine {' with '.join(dtypes)}: convert one of them first")
    dtype = dtypes[0] if dtypes else as_scalar(values[0]).dtype
    return tuple(as_scalar(value, dtype) for value in values)


def apply(name: str, *values: ScalarLike) -> Scalar:
    """Apply an operation of `arithmetic.py` to operands of one type."""
    operands = _unify(values)
    return Scalar(name, operands, "bool" if name in COMPARISONS else operands[0].dtype)


def select(condition: Scalar, then: ScalarLike, otherwise: ScalarLike) -> Scalar:
    """Both sides are computed."""
    cases = _unify((then, otherwise))
    return Scalar("select", (condition, *cases), cases[0].dtype)


def guarded(margins: list[Dim], then: Callable[[], Scalar], otherwise: Callable[[], Scalar]) -> Scalar:
    """`then()` where every margin is at least 0. Only the side taken is computed, so it may load."""
    if any(sym.prove_less(margin, 0) for margin in margins):
        return otherwise()
    tests = [Scalar("nonnegative", (m,), "bool") for m in margins if not sym.prove_nonnegative(m)]
    if not tests:
        return then()
    cases = _unify((then(), otherwise()))
    return Scalar("if", (functools.reduce(Scalar.__and__, tests), *cases), cases[0].dtype)


def as_index(value: Scalar, extent: Dim) -> Dim:
    """Data as an index. Negative values count from the end, and no value can leave [0, extent)."""
    wide = value.astype("int64")
    return sym.minimum(sym.maximum(sym.unknown(select(wide < 0, wide + extent, wide)), 0), extent - 1)


def lowest(dtype: str) -> Scalar:
    return constant(-np.inf if dtype in FLOATS else 0 if dtype == "bool" else np.iinfo(dtype).min, dtype)


def highest(dtype: str) -> Scalar:
    return constant(np.inf if dtype in FLOATS else 1 if dtype == "bool" else np.iinfo(dtype).max, dtype)
