"""Packs a matrix once before a loop, where each turn would pack it again. A constant one is folded anyway.

Loops are functions by now, so the panels become one more argument of all that the matrix goes through.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mlir import ir

from tilewright.dialects.functions import function_name, is_private, set_signature
from tilewright.dialects.graph import ops, structure
from tilewright.dialects.graph.contraction import pack
from tilewright.dialects.graph.declare import Kind
from tilewright.dialects.graph.scopes import used_symbols
from tilewright.dialects.module import Module, functions
from tilewright.dialects.walk import body, clone, nested, producer, replace, terminator
from tilewright.passes.graph.call_graph import callees_first, references
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.registry import register


@dataclass
class _Route:
    """Which parameter a value is in each function that hands it round, and the calls that pass it."""

    positions: dict[str, int] = field(default_factory=dict)
    entries: list[ir.Operation] = field(default_factory=list)
    turns: list[ir.Operation] = field(default_factory=list)


@register("hoist-packing")
def hoist_packing(module: Module) -> None:
    """Move the packing of a matrix that a loop doesn't change out of that loop."""
    defined = functions(module)
    pending = [op for name, f in defined.items() if name != "main" for op in nested(f, f"graph.{pack.name}")]
    while pending:
        steps = _with_views(pending.pop())
        source = steps[0].operands[0]
        if producer(source) is not None or any(map(used_symbols, steps)):
            continue
        if (route := _route(function_name(steps[0].parent), source, defined)) is not None:
            pending += _hoist(steps, route, defined)
    eliminate_dead_code(module)


def _with_views(op: ir.Operation) -> list[ir.Operation]:
    declared = ops.declaration(view := producer(op.operands[0]))
    if view is not None and (view.name == "graph.get" or (declared and declared.kind is Kind.STRIDED)):
        return [*_with_views(view), op]
    return [op]


def _route(name: str, source: ir.Value, defined: Mapping[str, ir.Operation]) -> _Route | None:
    """None unless the function's parameter comes back round to it, unchanged on every way."""
    inside = callees_first({key: references(each) for key, each in defined.items()}, [name], set())
    calls = [op for each in defined.values() for op in nested(each) if structure.referenced_functions(op)]
    route, pending = _Route(), [(name, source.arg_number)]
    while pending:
        function, position = pending.pop()
        is_internal = function != "main" and is_private(defined[function])
        if route.positions.setdefault(function, position) != position or not is_internal:
            return None
        for call in [op for op in calls if function in structure.referenced_functions(op)]:
            calls.remove(call)
            if call.name not in ("graph.call", "graph.branch") or not structure.is_tuple(
                producer(list(call.operands)[-1])
            ):
                return None
            passed, caller = _arguments(call)[position], function_name(call.parent)
            if passed.type != source.type or (caller in inside and producer(passed) is not None):
                return None
            (route.turns if caller in inside else route.entries).append(call)
            pending += [(callee, position) for callee in structure.referenced_functions(call)]
            pending += [(caller, passed.arg_number)] if caller in inside else []
    return route if route.turns else None


def _arguments(call: ir.Operation) -> list[ir.Value]:
    return structure.elements(list(call.operands)[-1])


def _hoist(
    steps: list[ir.Operation], route: _Route, defined: Mapping[str, ir.Operation]
) -> list[ir.Operation]:
    """Return the new packing ops, which may be in an outer loop."""
    added, copies = {}, []
    for name in route.positions:
        added[name] = body(defined[name]).add_argument(steps[-1].result.type, steps[-1].location)
        set_signature(defined[name], [value.type for value in terminator(body(defined[name])).operands])
    for call in *route.entries, *route.turns:
        given, caller = _arguments(call), function_name(call.parent)
        with ir.InsertionPoint(call), call.location:
            if call in route.entries:
                mapping = {
                    steps[0].operands[0]: given[route.positions[structure.referenced_functions(call)[0]]]
                }
                copies.append([clone(step, mapping) for step in steps][-1])
            packed = copies[-1].result if call in route.entries else added[caller]
            call.operands[len(call.operands) - 1] = structure.make_tuple([*given, packed])
    replace(steps[-1], added[function_name(steps[-1].parent)])
    return copies
