"""Finds and rewrites subgraphs that are described, not searched for by hand.

a, b, c = pattern.wildcard(), pattern.wildcard(), pattern.wildcard()
pattern.rewrite(module, (a * b).used_once() + c, lambda m: graph.ewise_fma(m[a], m[b], m[c]))
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tilewright.dialects.graph import ops
from tilewright.dialects.graph.declare import OPS, expect
from tilewright.dialects.graph.reflection import no_such_op
from tilewright.dialects.module import Module
from tilewright.errors import Error
from tilewright.graph.expr import Var
from tilewright.graph.nodes import Node
from tilewright.graph.visitors import Mutator, Visitor
from tilewright.tensor_type import FLOATS, TensorType, check_dtype

__all__ = ["Match", "Pattern", "constant", "find", "op", "rewrite", "wildcard"]

_COMMUTATIVE = ("add", "multiply", "maximum", "minimum", "equal", "logical_and", "logical_or", "logical_xor")
_NAMES = {"tuple", *(each.name for each in ops.signatures() if each.has_result)} - {"weight"}

_Bound: TypeAlias = Mapping["Pattern", Var]
_Graph: TypeAlias = Visitor | Mutator
# Gives each way in which a value matches, so that a later part of the pattern can reject the first.
_Search: TypeAlias = Callable[[Var, _Graph, _Bound], Iterator[_Bound]]


def _operator(name: str, reflected: bool = False) -> Callable[..., Pattern]:
    return lambda self, *others: op(name, *others, self) if reflected else op(name, self, *others)


class Pattern:
    """Stands for a value, and for the same one wherever it is used again. `p | q` matches either."""

    def __init__(self, search: _Search):
        self._search = search

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __matmul__, __neg__ = _operator("power"), _operator("matmul"), _operator("negative")
    __array_ufunc__ = None

    def __or__(self, other: Pattern | float) -> Pattern:
        choices = self, _as_pattern(other)
        return Pattern(lambda *place: (bound for each in choices for bound in each._matches(*place)))

    def where(self, condition: Callable[[Var], bool]) -> Pattern:
        """Only a value for which the condition holds."""
        return self._only(lambda var, _: condition(var))

    def has_dtype(self, *dtypes: str) -> Pattern:
        wanted = list(map(check_dtype, dtypes))
        return self.where(lambda var: isinstance(var.type, TensorType) and var.dtype in wanted)

    def used_once(self) -> Pattern:
        return self._only(lambda var, graph: graph.use_count(var) == 1)

    def _only(self, holds: Callable[[Var, _Graph], bool]) -> Pattern:
        return Pattern(
            lambda var, graph, bound: (each for each in self._matches(var, graph, bound) if holds(var, graph))
        )

    def _matches(self, var: Var, graph: _Graph, bound: _Bound) -> Iterator[_Bound]:
        if self not in bound:
            yield from self._search(var, graph, {**bound, self: var})
        elif bound[self] is var:
            yield bound


@dataclass(frozen=True, eq=False)
class Match:
    """`match[p]` is the Var that a part of the pattern matched, and `root` the op that all of it did."""

    root: Node
    _vars: _Bound
    _nodes: Mapping[Pattern, Node | None]

    def __contains__(self, part: Pattern) -> bool:
        return part in self._vars

    def __getitem__(self, part: Pattern) -> Var:
        expect(part in self, "this pattern is not a part of what matched")
        return self._vars[part]

    def attrs(self, part: Pattern) -> dict[str, Any]:
        """Of the op that a part matched. A constant's array is its "value"."""
        expect(part in self, "this pattern is not a part of what matched")
        return {} if (node := self._nodes[part]) is None else node.attrs


def wildcard() -> Pattern:
    """Any value."""
    return Pattern(lambda _, __, bound: iter([bound]))


def constant(value: float | None = None) -> Pattern:
    """Any constant, or one whose every element is `value`, rounded as that constant's floats are."""
    expect(value is None or isinstance(value, int | float | np.number), f"expected a number, not {value!r}")

    def holds(var: Var, graph: _Graph) -> bool:
        node = graph.lookup(var)
        if value is None or node is None or "value" not in node.attrs:
            return value is None
        with np.errstate(over="ignore"):
            return bool(
                np.all(node.attrs["value"] == np.array(value, var.dtype if var.dtype in FLOATS else None))
            )

    return op("constant")._only(holds)


def op(name: str, /, *operands: Pattern | float, **attrs: Any) -> Pattern:
    """An op by its name in the IR, with these attributes. With no operands given, any will do.

    The operands of add, multiply, maximum, minimum, equal and the logical ops match in either order.
    """
    _check_op(name, len(operands), attrs)
    parts = list(map(_as_pattern, operands))
    wanted = {key: tuple(value) if isinstance(value, list) else value for key, value in attrs.items()}

    def search(var: Var, graph: _Graph, bound: _Bound) -> Iterator[_Bound]:
        node = graph.lookup(var)
        if node is None or node.op != name or any(node.attrs.get(k) != v for k, v in wanted.items()):
            return
        if len(parts) in (0, len(node.args)):
            for args in (node.args, node.args[::-1]) if parts and name in _COMMUTATIVE else (node.args,):
                yield from _match_all(parts, args, graph, bound)

    return Pattern(search)


def _check_op(name: str, operands: int, attrs: Mapping[str, Any]) -> None:
    if not isinstance(name, str) or name not in _NAMES:
        raise no_such_op(name, _NAMES)
    expect(name != "constant" or not attrs, "match a constant's value with pattern.constant")
    if (declared := OPS.get(f"graph.{name}")) is not None:
        count = len(declared.operands)
        expect(operands in (0, count), f"{name} has {count} operands, not {operands}")
        for key in attrs.keys() - declared.attributes.keys():
            raise Error(f"{name} has no attribute {key}; it has {', '.join(declared.attributes) or 'none'}")


def _as_pattern(value: Pattern | float) -> Pattern:
    expect(
        isinstance(value, Pattern | int | float | np.number), f"expected a pattern or a number, not {value!r}"
    )
    return value if isinstance(value, Pattern) else constant(value)


def _match_all(
    parts: Sequence[Pattern], args: Sequence[Var], graph: _Graph, bound: _Bound
) -> Iterator[_Bound]:
    if not parts:
        yield bound
        return
    for more in parts[0]._matches(args[0], graph, bound):
        yield from _match_all(parts[1:], args[1:], graph, more)


def _match(pattern: Pattern, root: Node, graph: _Graph) -> Match | None:
    bound = None if root.var is None else next(pattern._matches(root.var, graph, {}), None)
    return None if bound is None else Match(root, bound, {p: graph.lookup(var) for p, var in bound.items()})


def find(module: Module, pattern: Pattern) -> list[Match]:
    """A match for each op that the pattern fits, in order."""
    found, whole = [], _as_pattern(pattern)

    class Finder(Visitor):
        def visit(self, expr: Node) -> None:
            if (match := _match(whole, expr, self)) is not None:
                found.append(match)

    Finder()(module)
    return found


def rewrite(module: Module, pattern: Pattern, replacement: Callable[[Match], Any]) -> Module:
    """Replace each match by the expression that `replacement` returns, unless that is None.

    This is one sweep of a `Mutator`: a match may take in earlier replacements, but doesn't start at one.
    """
    expect(callable(replacement), "the replacement is a function from a match to an expression")
    whole = _as_pattern(pattern)

    class Rewriter(Mutator):
        def visit(self, expr: Node) -> Any:
            match = _match(whole, expr, self)
            return None if match is None else replacement(match)

    return Rewriter()(module)
