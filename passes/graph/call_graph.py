"""Which functions name which, by a call, a branch or a closure."""

from collections.abc import Iterable, Mapping, Sequence

from mlir import ir

from tilewright.dialects.graph import structure
from tilewright.dialects.walk import nested


def references(function: ir.Operation) -> list[str]:
    return [name for op in nested(function) for name in structure.referenced_functions(op)]


def callees_first(edges: Mapping[str, Sequence[str]], roots: Iterable[str], seen: set[str]) -> list[str]:
    """What the roots reach without passing through `seen`, which it is added to."""
    order, stack = [], [("", iter(roots))]
    while stack:
        if (name := next((each for each in stack[-1][1] if each not in seen), None)) is not None:
            seen.add(name)
            stack.append((name, iter(edges.get(name, ()))))
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def recursive(edges: Mapping[str, Sequence[str]]) -> set[str]:
    """The functions on a cycle, by Kosaraju's algorithm."""
    callers: dict[str, list[str]] = {}
    for name, callees in edges.items():
        for callee in callees:
            callers.setdefault(callee, []).append(name)
    seen: set[str] = set()
    groups = [callees_first(callers, [name], seen) for name in reversed(callees_first(edges, edges, set()))]
    return {name for group in groups for name in group if len(group) > 1 or name in edges.get(name, ())}
