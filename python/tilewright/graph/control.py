"""Branches, loops, closures and data types.

Where a function is asked for, it is called once, as the expression is emitted. It can use the builder, and
what it returns is the value. A branch can also be given as an expression, which only runs if it is taken.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import structure
from tilewright.dialects.graph.arrivals import joined_type, with_open_sizes_named
from tilewright.dialects.graph.control import is_made_by
from tilewright.dialects.graph.verify_structure import CONDITION, expect_type
from tilewright.dialects.value_types import to_mlir, value_type
from tilewright.dialects.walk import body, defining_op
from tilewright.errors import Error
from tilewright.graph.builder import Builder
from tilewright.graph.expr import Expr, Var, as_expr
from tilewright.graph.types import checked_types
from tilewright.value_types import DataType, FunctionType, TupleType, ValueType, map_sizes, may_be, sizes_of

_PENDING = TupleType(())


def expect_callable(what: str, code: Any, count: int) -> None:
    try:
        inspect.signature(code).bind(*range(count))
    except TypeError:
        raise Error(f"{what} must be a function of {count} argument{'s' * (count != 1)}") from None
    except ValueError:
        pass  # A built-in with no signature.


def let(value: Any, then: Callable[[Var], Any]) -> Expr:
    """Compute `value` once, here, and go on with it as a `Var`, whose type is known."""
    expect_callable("what let goes on with", then, 1)
    return Expr("let", [as_expr(value)], lambda bb, found: bb._value(as_expr(then(bb._var(found)))))


def if_(condition: Any, then: Any, otherwise: Any) -> Expr:
    """`condition` is a bool scalar. A size on which the branches differ is a new one in the result."""

    def emit(bb: Builder, test: ir.Value) -> ir.Value:
        expect_type("a condition", value_type(test), CONDITION)
        op = defining_op(structure.build("if", _PENDING, test))
        first = bb._region(op, 0, (), then)
        op.result.set_type(to_mlir(_join(first, bb._region(op, 1, (), otherwise, first), bb._scope.symbols)))
        return op.result

    return Expr("if", [as_expr(condition)], emit)


def _join(a: ValueType, b: ValueType, known: set[str]) -> ValueType:
    if not may_be(*(map_sizes(each, lambda _: 0) for each in (a, b))):
        raise Error(f"the branches must give one type, not {a} and {b}")
    return joined_type(a, b, lambda size: sym.symbol_names(size) <= known)


def while_loop(
    condition: Callable[[Var], Any],
    step: Callable[[Var], Any],
    state: Any,
    state_type: ValueType | None = None,
) -> Expr:
    """`while condition(state): state = step(state)`. In `state_type`, None is a size that changes."""
    expect_callable("a loop's condition", condition, 1)
    expect_callable("a loop's step", step, 1)

    def emit(bb: Builder, first: ir.Value) -> ir.Value:
        written = value_type(first) if state_type is None else bb._define_types(*checked_types([state_type]))
        expect_type("the first state", value_type(first), written)
        op, inner = defining_op(structure.build("while", _PENDING, first)), with_open_sizes_named(written)
        expect_type("a condition", bb._region(op, 0, [inner], condition), CONDITION)
        following = bb._region(op, 1, [inner], step, inner)
        gaps = [a - b for a, b in zip(sizes_of(following), sizes_of(written), strict=False)]
        if not may_be(following, inner) or any(isinstance(gap, int) and gap for gap in gaps):
            raise Error(
                f"the step turns {inner} into {following}; for a size that changes, give a state_type"
            )
        op.result.set_type(to_mlir(with_open_sizes_named(written)))
        return op.result

    return Expr("while", [as_expr(state, state_type)], emit)


def function(
    params: Sequence[ValueType],
    code: Callable[..., Any],
    result: ValueType | None = None,
    recursive: bool = False,
) -> Expr:
    """A closure: `code(*params)` can use any value that is at hand.

    With `recursive`, `code` takes the closure itself first, and `result` must be given.
    """
    written = checked_types(params)
    expect_callable("a function's code", code, len(written) + recursive)
    if recursive and result is None:
        raise Error("a recursive function needs its `result` type")

    def emit(bb: Builder) -> ir.Value:
        signature = FunctionType(written, _PENDING if result is None else checked_types([result])[0])
        op = defining_op(structure.build("lambda", bb._define_types(signature)))
        named = tuple(map(with_open_sizes_named, written))
        found = bb._region(
            op, 0, [signature, *named], code if recursive else lambda _, *rest: code(*rest), result
        )
        if result is not None:
            expect_type("the result of the function", found, result)
        else:
            op.result.set_type(to_mlir(FunctionType(named, found)))
            body(op).arguments[0].set_type(op.result.type)
        return op.result

    return Expr("lambda", (), emit)


def construct(data: DataType, constructor: str, *fields: Any) -> Expr:
    """A value of a data type."""

    def emit(bb: Builder) -> ir.Value:
        types = _fields_of(bb, bb._define_types(*checked_types([data])), constructor)
        return structure.build(
            "construct", data, bb._arguments(constructor, fields, types), constructor=constructor
        )

    return Expr("construct", (), emit, {"constructor": constructor})


def match(value: Any, /, **cases: Any) -> Expr:
    """One case for each constructor: a function of its fields. The case `_` takes all that have none."""

    def emit(bb: Builder, subject: ir.Value) -> ir.Value:
        data = value_type(subject)
        names = [name for name in cases if name != "_"]
        for name in names:
            _fields_of(bb, data, name)
        missing = [name for name in definition(bb, data).constructors if name not in names]
        if missing and "_" not in cases:
            raise Error(f"the match has no case for {', '.join(missing)} of {data}")
        var = bb._var(subject)
        branches = [partial(_case, var, name, cases[name]) for name in names] + (
            [cases["_"]] if missing else []
        )
        chain = branches.pop()
        for name, branch in reversed(list(zip(names, branches, strict=False))):
            chain = if_(is_constructor(var, name), branch, chain)
        return bb._value(as_expr(chain() if callable(chain) and not isinstance(chain, Expr) else chain))

    return Expr("match", [as_expr(value)], emit)


def _case(subject: Var, constructor: str, code: Any) -> Expr:
    if isinstance(code, Expr) or not callable(code):
        return as_expr(code)
    return let(fields_of(subject, constructor), lambda fields: _apply_case(constructor, code, list(fields)))


def _apply_case(constructor: str, code: Callable[..., Any], fields: list[Expr]) -> Expr:
    try:
        inspect.signature(code).bind(*fields)
    except TypeError:
        raise Error(f"the case for {constructor} must take its {len(fields)} fields") from None
    return Expr("case", fields, lambda bb, *values: bb._value(as_expr(code(*map(bb._var, values)))))


def is_constructor(value: Expr, constructor: str) -> Expr:
    return Expr("is", [value], lambda _, found: is_made_by(found, constructor))


def fields_of(value: Expr, constructor: str) -> Expr:
    """As a tuple. The run fails if the value was made by another constructor."""

    def emit(bb: Builder, found: ir.Value) -> ir.Value:
        fields = with_open_sizes_named(TupleType(_fields_of(bb, value_type(found), constructor)))
        return structure.build("fields", fields, found, constructor=constructor)

    return Expr("fields", [value], emit)


def definition(bb: Builder, data: ValueType) -> DataType:
    if not isinstance(data, DataType):
        raise Error(f"expected a value of a data type, not a {data}")
    return bb._data_types[data.name]


def _fields_of(bb: Builder, data: ValueType, constructor: str) -> tuple[ValueType, ...]:
    constructors = definition(bb, data).constructors
    if constructor not in constructors:
        raise Error(f"{data} has no constructor {constructor}, only {', '.join(constructors)}")
    return constructors[constructor]
