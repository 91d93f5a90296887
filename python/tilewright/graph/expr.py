"""Expressions: what users write, and a `Builder` turns into ops."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from mlir import ir

from tilewright.dialects.graph import constants, movement, structure
from tilewright.dialects.loop.tensors import as_size
from tilewright.dialects.value_types import value_type
from tilewright.errors import Error
from tilewright.graph.types import checked_types
from tilewright.limits import check_nesting
from tilewright.symbolic import Dim, Shape, parse_dim
from tilewright.symbolic import Expr as SymbolicSize
from tilewright.tensor_type import STORED, TensorType, check_dtype
from tilewright.value_types import ShapeType, TupleType, ValueType

if TYPE_CHECKING:
    from tilewright.graph.builder import Builder

# It is given the builder and the values of the expression's `args`, and emits at the insertion point.
Emit = Callable[..., ir.Value]
_NOT_THE_USERS = f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__


def user_line() -> tuple[str, int]:
    """The innermost line of the stack that is not Tilewright's."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _forward(name: str, reflected: bool = False) -> Callable[..., Expr]:
    def method(self: Expr, *others: Any) -> Expr:
        # The ops are built on this module, so they are looked up late.
        function = getattr(importlib.import_module("tilewright.graph.ops"), name)
        result: Expr = function(*others, self) if reflected else function(self, *others)
        return result

    return method


class Expr:
    """A computation that is not emitted yet. It has Python's operators, which broadcast as numpy's do.

    `op` names it, `args` are the expressions that it needs first, and `attrs` are its other arguments.
    """

    def __init__(self, op: str, args: Sequence[Expr], emit: Emit, attrs: Mapping[str, Any] | None = None):
        self.op, self.args, self.attrs = op, tuple(args), dict(attrs or {})
        self._emit = emit
        self._origin: tuple[str, int] | ir.Location = user_line()

    __add__, __radd__ = _forward("add"), _forward("add", True)
    __sub__, __rsub__ = _forward("subtract"), _forward("subtract", True)
    __mul__, __rmul__ = _forward("multiply"), _forward("multiply", True)
    __truediv__, __rtruediv__ = _forward("divide"), _forward("divide", True)
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _forward("floor_divide", True)
    __mod__, __rmod__ = _forward("remainder"), _forward("remainder", True)
    __pow__, __rpow__ = _forward("power"), _forward("power", True)
    __matmul__, __rmatmul__ = _forward("matmul"), _forward("matmul", True)
    __and__, __rand__ = _forward("logical_and"), _forward("logical_and", True)
    __or__, __ror__ = _forward("logical_or"), _forward("logical_or", True)
    __xor__, __rxor__ = _forward("logical_xor"), _forward("logical_xor", True)
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _forward("negative"), _forward("absolute"), _forward("logical_not")
    __hash__ = object.__hash__
    __array_ufunc__ = None

    def __getitem__(self, key: Any) -> Expr:
        """An element of a tuple, a size of a shape as an int64 scalar, or part of a tensor."""
        return _item(self, key)

    def __call__(self, *arguments: Any) -> Expr:
        """Call a function value."""
        return Expr("invoke", [self], lambda bb, function: bb._invoke(function, arguments))

    def __iter__(self) -> Iterator[Expr]:
        raise Error("an expression has no length until it is emitted: unpack bb.emit(...), or index it")

    def __bool__(self) -> bool:
        raise Error("a graph value is not known until it runs: use graph.if_, & and |, not if, and, or")

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(repr(arg) if isinstance(arg, Var) else '...' for arg in self.args)})"

    def _location(self) -> ir.Location:
        return ir.Location.file(*self._origin, 0) if isinstance(self._origin, tuple) else self._origin

    def with_args(self, *args: Expr) -> Expr:
        """The same op on other operands."""
        if len(args) != len(self.args):
            raise Error(f"{self.op} has {len(self.args)} operands, not {len(args)}")
        other = Expr(self.op, [as_expr(arg) for arg in args], self._emit, self.attrs)
        other._origin = self._origin
        return other


class Var(Expr):
    """A value with a type. Make one for each parameter of a function; `Builder.emit` returns the others."""

    def __init__(self, name: str, type: ValueType):
        super().__init__("var", (), self._unbound)
        self.name, (self.type,) = name, checked_types([type])

    def _unbound(self, builder: Builder) -> ir.Value:
        raise Error(
            f"{self.name} can't be used here: it is not a parameter of this function, or it was emitted in a "
            "branch, a loop or a dataflow block that has ended. Pass a dataflow block's value to emit_output"
        )

    @property
    def shape(self) -> Shape:
        if not isinstance(self.type, TensorType | ShapeType):
            raise Error(f"{self.name} is a {self.type}, which has no shape")
        return self.type.shape

    @property
    def dtype(self) -> str:
        if not isinstance(self.type, TensorType):
            raise Error(f"{self.name} is a {self.type}, which has no dtype")
        return self.type.dtype

    def __iter__(self) -> Iterator[Expr]:
        if not isinstance(self.type, TupleType):
            raise Error(f"{self.name} is a {self.type}; only a tuple can be unpacked")
        return (self[index] for index in range(len(self.type.fields)))

    def __repr__(self) -> str:
        return f"{self.name}: {self.type}"


def const(value: Any, dtype: str | None = None) -> Expr:
    """A constant. A Python float is a float32 and an int an int64, unless `dtype` says otherwise."""
    try:
        array = np.array(value, check_dtype(dtype) if dtype in STORED else dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"can't make a constant of this {type(value).__name__}: {error}") from None
    if dtype is None and array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
        array = array.astype(np.float32)
    return Expr("constant", (), lambda bb: constants.constant(array, bb._module.weights), {"value": array})


def as_expr(value: Any, wanted: ValueType | None = None, depth: int = 1) -> Expr:
    """A Python tuple or list becomes a tuple, and a number takes its element type from what is `wanted`."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, tuple | list) and isinstance(wanted, ShapeType):
        return Expr("shape", (), lambda _: structure.build("shape", ShapeType(as_dims(value))))
    if isinstance(value, tuple | list):
        fits = isinstance(wanted, TupleType) and len(wanted.fields) == len(value)
        hints = wanted.fields if fits and isinstance(wanted, TupleType) else [None] * len(value)
        check_nesting(depth, "types")
        fields = [as_expr(each, hint, depth + 1) for each, hint in zip(value, hints, strict=True)]
        return Expr("tuple", fields, lambda _, *values: structure.make_tuple(values))
    if isinstance(value, SymbolicSize):
        return Expr("size_value", (), lambda _: movement.size_value(value=value))
    if not isinstance(value, np.ndarray | np.generic | int | float):
        raise Error(f"expected a graph value, an array, a number or a tuple of those, not {value!r}")
    adapts = isinstance(wanted, TensorType) and not isinstance(value, np.ndarray | np.generic)
    if adapts and isinstance(wanted, TensorType) and (isinstance(value, int) or "float" in wanted.dtype):
        return const(value, wanted.dtype)
    return const(value)


def as_dims(shape: Any) -> Shape:
    """A shape argument of an `operator`: a shape value, or sizes. The op may allow a negative int."""
    if isinstance(shape, ir.Value):
        found = value_type(shape)
        if not isinstance(found, ShapeType):
            raise Error(f"expected a shape, not a {found}; graph.tensor_to_shape makes one from data")
        return found.shape
    sizes = shape if isinstance(shape, tuple | list) else [shape]
    return tuple(map(_as_dim, sizes))


def _as_dim(size: Any) -> Dim:
    if isinstance(size, int | np.integer):
        return int(size)
    return parse_dim(size) if isinstance(size, str) else as_size(size)


class _Slot(int):
    """Stands among an operator's arguments for one of its operands."""


def _map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_leaves(item, change) for item in value)
    return change(value)


def operator(function: Callable[..., Any]) -> Callable[..., Expr]:
    """Make a function that builds ops from MLIR values into one that makes an `Expr` from expressions."""

    @functools.wraps(function)
    def make(*args: Any, **kwargs: Any) -> Expr:
        operands: list[Expr] = []

        def take_out(leaf: Any) -> Any:
            if not isinstance(leaf, Expr | np.ndarray):
                return leaf
            operands.append(as_expr(leaf))
            return _Slot(len(operands) - 1)

        template = _map_leaves((args, kwargs), take_out)

        def emit(_: Builder, *values: ir.Value) -> ir.Value:
            positional, named = _map_leaves(
                template, lambda leaf: values[leaf] if type(leaf) is _Slot else leaf
            )
            result = function(*positional, **named)
            return structure.make_tuple(result) if isinstance(result, tuple | list) else result

        inspect.signature(function).bind(*args, **kwargs)
        return Expr(
            function.__name__, operands, emit, {k: v for k, v in template[1].items() if type(v) is not _Slot}
        )

    return make


@operator
def _item(value: ir.Value, key: Any) -> ir.Value:
    found = value_type(value)
    if isinstance(found, TensorType):
        return importlib.import_module("tilewright.graph.ops").index.__wrapped__(value, key)
    count = len(found.shape) if isinstance(found, ShapeType) else None
    if not isinstance(key, int | np.integer) or (count is not None and not -count <= key < count):
        raise Error(f"a {found} has no element {key!r}")
    return (
        movement.size_value(value=found.shape[key])
        if isinstance(found, ShapeType)
        else structure.get(value, int(key))
    )
