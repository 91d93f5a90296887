"""Lists, options and trees. Each function here runs in constant stack, whatever the length of its list."""

from collections.abc import Callable
from typing import Any

from tilewright.errors import Error
from tilewright.graph.builder import Builder
from tilewright.graph.control import (
    construct,
    definition,
    expect_callable,
    fields_of,
    function,
    is_constructor,
    let,
    while_loop,
)
from tilewright.graph.expr import Expr, Var, as_expr, const
from tilewright.graph.types import checked_types, data_type, filled, with_unnamed_sizes_open
from tilewright.value_types import DataType, FunctionType, TupleType, ValueType

__all__ = ["List", "Option", "Tree", "cons", "fold", "length", "map", "nil", "none", "reverse", "some"]


def List(item: ValueType) -> DataType:
    """`Nil`, or `Cons(head, tail)`. In Python it is a list."""
    item = with_unnamed_sizes_open(*checked_types([item]))
    return filled(DataType(f"List[{item}]", form="list"), lambda own: {"Nil": [], "Cons": [item, own]})


def Option(item: ValueType) -> DataType:
    """`Nothing`, or `Some(value)`. In Python it is None or the value."""
    item = with_unnamed_sizes_open(*checked_types([item]))
    return filled(DataType(f"Option[{item}]", form="option"), {"Nothing": [], "Some": [item]})


def Tree(item: ValueType) -> DataType:
    """`Node(value, children)`, where the children are a list of trees."""
    item = with_unnamed_sizes_open(*checked_types([item]))
    return data_type(f"Tree[{item}]", lambda own: {"Node": [item, List(own)]})


def nil(item: ValueType) -> Expr:
    return construct(List(item), "Nil")


def cons(head: Any, tail: Any) -> Expr:
    return _with_list(tail, lambda rest, _: construct(rest.type, "Cons", head, rest))  # type: ignore[arg-type]


def none(item: ValueType) -> Expr:
    return construct(Option(item), "Nothing")


def some(value: Any) -> Expr:
    return let(value, lambda found: construct(Option(found.type), "Some", found))


def fold(step: Callable[[Var, Var], Any], start: Any, items: Any, result: ValueType | None = None) -> Expr:
    """`step(total, item)` from left to right. In the total's type, None is a size that changes."""
    expect_callable("fold's step", step, 2)

    def run(rest: Var, _: ValueType) -> Expr:
        state_type = None if result is None else TupleType((result, rest.type))
        return while_loop(
            lambda state: is_constructor(state[1], "Cons"), _advance(step), (start, rest), state_type
        )[0]

    return _with_list(items, run)


def _advance(step: Callable[[Var, Var], Any]) -> Callable[[Var], Expr]:
    def advance(state: Var) -> Expr:
        cell = fields_of(state[1], "Cons")
        return as_expr((let(state[0], lambda total: let(cell[0], lambda head: step(total, head))), cell[1]))

    return advance


def reverse(items: Any) -> Expr:
    def run(rest: Var, _: ValueType) -> Expr:
        return fold(lambda done, item: cons(item, done), construct(rest.type, "Nil"), rest)  # type: ignore[arg-type]

    return _with_list(items, run)


def length(items: Any) -> Expr:
    """As an int64 scalar."""
    return fold(lambda count, _: count + 1, const(0), items)


def map(change: Callable[[Var], Any], items: Any) -> Expr:
    """`change` is a closure, or a Python function of a `Var`."""

    def apply(closure: Var, rest: Var) -> Expr:
        if not isinstance(closure.type, FunctionType):
            raise Error(f"map takes a function, not a {closure.type}")
        return reverse(fold(lambda done, item: cons(closure(item), done), nil(closure.type.result), rest))

    def run(rest: Var, item: ValueType) -> Expr:
        return let(change if isinstance(change, Expr) else function([item], change), lambda f: apply(f, rest))

    return _with_list(items, run)


def _with_list(items: Any, then: Callable[[Var, ValueType], Expr]) -> Expr:
    """`then` is given the list and the type of its items."""

    def emit(bb: Builder, value: Any) -> Any:
        rest = bb._var(value)
        if not isinstance(rest.type, DataType) or (data := definition(bb, rest.type)).form != "list":
            raise Error(f"expected a List, not a {rest.type}")
        return bb._value(then(rest, data.constructors["Cons"][0]))

    return Expr("list", [as_expr(items)], emit)
