"""Lowers `graph.choose`. Its two sides write to the same memory, and only one side's kernels are launched."""

from collections.abc import Mapping
from typing import TypeAlias

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIM
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.graph import ops
from tilewright.dialects.graph.declare import Kind
from tilewright.dialects.graph.movement import broadcast_to, reshape
from tilewright.dialects.graph.scopes import bound_by
from tilewright.dialects.graph.variants import WHEN, choose
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import signature_of
from tilewright.dialects.walk import body, clone, nested, operations, producer, replace
from tilewright.passes.lowering.aliases import viewed
from tilewright.symbolic import Dim
from tilewright.value_types import given_symbols

_CHOOSE = "graph.choose"
# A value is only needed if all of these are at least 0.
Margins: TypeAlias = frozenset[Dim]


def separate_sides(function: ir.Operation) -> None:
    """Before fusion: each side gets its own views, which its kernels can take in, and its own last op."""
    for op in nested(function, _CHOOSE):
        for side, margin in zip(op.operands, _margins(op), strict=True):
            if sym.prove_nonnegative(margin) and side.type == op.result.type:
                replace(op, side)
                break
    if not nested(function, _CHOOSE):
        return
    needed: dict[ir.Value, Margins] = {}
    for op in reversed(operations(body(function))):
        if (declared := ops.declaration(op)) is None:
            continue
        groups = _uses_by_margins(op.result, needed)
        if declared.kind is Kind.STRIDED and all(groups):
            for margins in list(groups)[1:]:
                with ir.InsertionPoint(op):
                    needed[copy := clone(op, {}).result] = margins
                for user, number in groups.pop(margins):
                    user.operands[number] = copy
        needed[op.result] = _common(groups)
    known = _known_symbols(function)
    for op in nested(function, _CHOOSE):
        for position, value in enumerate(op.operands):
            if not _is_own(value, sym.symbol_names(*_margins(op)), known):
                with ir.InsertionPoint(op), op.location:
                    op.operands[position] = broadcast_to(value, shape=type_of(value).shape)


def _is_own(value: ir.Value, symbols: set[str], known: Mapping[ir.Value, set[str]]) -> bool:
    """Whether an op computes it for one use alone, at a time when the symbols have their sizes."""
    op = producer(value)
    if op is None or ops.declaration(op) is None or len(list(value.uses)) != 1:
        return False
    sources = op.operands if ops.declaration(op) in (reshape, choose) else ()
    return symbols <= known.get(value, set()) and all(_is_own(each, symbols, known) for each in sources)


def mark_conditions(function: ir.Operation) -> None:
    """After fusion: each call of a kernel gets the conditions that all uses of its result are under."""
    if not nested(function, _CHOOSE):
        return
    known, needed = _known_symbols(function), dict[ir.Value, Margins]()
    for op in reversed(operations(body(function))):
        if op.name in ("func.call", "graph.reshape", _CHOOSE) and len(op.results) == 1:
            needed[op.result] = _common(_uses_by_margins(op.result, needed))
            testable = [each for each in needed[op.result] if sym.symbol_names(each) <= known[op.result]]
            if op.name == "func.call" and testable:
                op.attributes[WHEN] = DIM.encode(sym.minimum(*testable))


def share_memory(function: ir.Operation) -> None:
    """Once calls are allocations and launches: one allocation takes the place of each choice."""
    for op in nested(function, _CHOOSE):
        sides = [producer(viewed(value)) for value in op.operands]
        allocations = [side for side in sides if side is not None and side.name == "graph.alloc"]
        if len(set(allocations)) != 2:
            raise error_at(op.location, "explicit-memory needs a graph.choose that has been through fuse")
        small, large = allocations
        if small.is_before_in_block(large):
            large.move_before(small)
        with ir.InsertionPoint(small), small.location:
            # The sizes are equal whenever this side runs.
            replace(small, reshape(large.result, shape=type_of(small.result).shape))
        replace(op, op.operands[1])


def _margins(choice: ir.Operation) -> tuple[Dim, Dim]:
    """For each side, what is at least 0 when it is taken."""
    size, most = (ops.attributes(choice)[key] for key in ("size", "most"))
    return most - size, size - most - 1


def _uses_by_margins(
    value: ir.Value, needed: Mapping[ir.Value, Margins]
) -> dict[Margins, list[tuple[ir.Operation, int]]]:
    groups: dict[Margins, list[tuple[ir.Operation, int]]] = {}
    for use in value.uses:
        user, number = use.owner.operation, use.operand_number
        margins = needed.get(user.result, frozenset()) if len(user.results) == 1 else frozenset()
        own = [_margins(user)[number]] if user.name == _CHOOSE else []
        groups.setdefault(margins.union(own), []).append((user, number))
    return groups


def _common(groups: Mapping[Margins, object]) -> Margins:
    return frozenset.intersection(*groups) if groups else frozenset()


def _known_symbols(function: ir.Operation) -> dict[ir.Value, set[str]]:
    """For each op's result, those that have a size when it is computed."""
    known, found = given_symbols(signature_of(function).params), dict[ir.Value, set[str]]()
    for op in operations(body(function)):
        found |= dict.fromkeys(op.results, known)
        known = known | bound_by(op)
    return found
