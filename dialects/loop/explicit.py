"""Tensors filled by explicit loops and stores, for scans, scatters and sorts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeAlias

from tilewright import symbolic as sym
from tilewright.dialects.loop import scalar
from tilewright.dialects.loop.scalar import Scalar, ScalarLike
from tilewright.dialects.loop.tensors import Index, Tensor, as_expression
from tilewright.errors import Error
from tilewright.symbolic import Dim, Expr, Shape
from tilewright.tensor_type import TensorType


@dataclass(eq=False)
class Let:
    """Compute `value` here. Later uses of `name` mean this result, whatever is stored in between."""

    name: Scalar
    value: Scalar


@dataclass(eq=False)
class Store:
    indices: Shape
    value: Scalar


@dataclass(eq=False)
class For:
    counter: Expr
    extent: Dim
    name: str
    body: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class When:
    condition: Scalar
    body: list[Statement] = field(default_factory=list)


Statement: TypeAlias = Let | Store | For | When

# The bodies that are open, outermost first.
_open: ContextVar[list[list[Statement]] | None] = ContextVar("open", default=None)


class Explicit(Tensor):
    """A tensor that becomes an explicit block."""

    def __init__(self, tensor_type: TensorType, fill: Callable[[Destination], object], name: str):
        super().__init__(tensor_type, name)
        self.statements: list[Statement] = []
        token = _open.set(bodies := [self.statements])
        try:
            fill(Destination(self))
        finally:
            _open.reset(token)
        if len(bodies) != 1:
            raise Error(f"{name}: break and return can't leave a loop.serial; use loop.when")


def _bodies() -> list[list[Statement]]:
    if (bodies := _open.get()) is None:
        raise Error("loops, conditions and stores belong in the function that loop.explicit is given")
    return bodies


@contextmanager
def _inside(statement: For | When) -> Iterator[None]:
    bodies = _bodies()
    bodies[-1].append(statement)
    bodies.append(statement.body)
    yield
    # Not on an exception: a generator that `break` abandons must leave its body open, to be noticed.
    bodies.pop()


def _let(value: Scalar) -> Scalar:
    name = Scalar(
        "bound", ("a value that was read inside a loop or a condition is used after it",), value.dtype
    )
    _bodies()[-1].append(Let(name, value))
    return name


def serial(start: Index, stop: Index | None = None, name: str = "i") -> Iterator[Scalar]:
    """`for i in loop.serial(n)` is a loop of the kernel, as over `range`. The bounds may be data."""
    first, last = (0, as_expression(start)) if stop is None else (as_expression(start), as_expression(stop))
    counter = sym.variable(last - first)
    with _inside(For(counter, last - first, name)):
        position = scalar.index(first + counter)
        from_data = any(leaf.kind == "unknown" for leaf in sym.leaves(first, last))
        # As data, it is checked wherever it is an index.
        yield _let(position) if from_data else position


def for_each(shape: Shape, visit: Callable[[Shape], None], outer: Shape = ()) -> None:
    """Loops over every index of a shape, in order."""
    if len(outer) == len(shape):
        visit(outer)
    else:
        for position in serial(shape[len(outer)]):
            for_each(shape, visit, (*outer, 0 if shape[len(outer)] == 1 else position.args[0]))


@contextmanager
def when(condition: Scalar) -> Iterator[None]:
    """`with loop.when(condition):` runs the stores inside only where the condition holds."""
    with _inside(When(as_condition(condition))):
        yield


def as_condition(condition: object) -> Scalar:
    if isinstance(condition, bool):
        return scalar.constant(condition, "bool")
    if not isinstance(condition, Scalar) or condition.dtype != "bool":
        raise Error("a condition must be a comparison, or an element of a bool tensor")
    return condition


class Destination(Tensor):
    """The result, while it is being filled. An index that may be outside it is checked at run time."""

    def __init__(self, owner: Explicit):
        super().__init__(owner.type, owner.name)
        self._statements = owner.statements

    def __getitem__(self, key: Index | Sequence[Index]) -> Scalar:
        indices, margins = self._place(key)
        # The read happens now, before later stores. It only fails if its value is used.
        read, zero = Scalar("read", (indices,), self.dtype), scalar.constant(0, self.dtype)
        return self._checked(_let(scalar.guarded(margins, lambda: read, lambda: zero)), indices)

    def __setitem__(self, key: Index | Sequence[Index], value: ScalarLike) -> None:
        indices, margins = self._place(key)
        element = scalar.as_scalar(value, self.dtype)
        if element.dtype != self.dtype:
            raise Error(f"{self.name} holds {self.dtype}, not {element.dtype}: convert the value with astype")
        store = Store(indices, element)
        if (inside := scalar.all_nonnegative(margins)) is None:
            _bodies()[-1].append(store)
        else:
            _let(self._checked(scalar.constant(0, self.dtype), indices))
            _bodies()[-1].append(When(inside, [store]))

    def _place(self, key: Index | Sequence[Index]) -> tuple[Shape, list[Dim]]:
        if _bodies()[0] is not self._statements:
            raise Error(f"{self.name} can only be used like this inside its own loop.explicit")
        indices, _ = self._indices(key)
        return indices, scalar.margins_of(indices, self.shape)

    def _checked(self, value: Scalar, indices: Shape) -> Scalar:
        for position, size in zip(indices, self.shape, strict=True):
            value = scalar.checked(value, position, size)
        return value
