"""Shows that the loads of a loop function that a user wrote stay inside their tensors."""

import itertools

from mlir import ir
from mlir.dialects import arith

from tilewright import symbolic as sym
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.indices import IndexReader, constant_value
from tilewright.dialects.loop.analysis import read_block, tensor_name
from tilewright.dialects.loop.ops import CHECKED
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import ancestors, body, nested, producer
from tilewright.symbolic import Dim

_Predicate = arith.CmpIPredicate
# For `a predicate b`: the sign of a - b that it bounds, and by how much it is clear of 0.
MARGINS = {_Predicate.sge: (1, 0), _Predicate.sgt: (1, 1), _Predicate.sle: (-1, 0), _Predicate.slt: (-1, 1)}


def check_bounds(function: ir.Operation) -> None:
    for op in [] if CHECKED in function.attributes else nested(function, "loop.block"):
        block = read_block(op, reader := IndexReader())
        if 0 in block.extents:
            continue
        for access in nested(op, "loop.load", "loop.read", "loop.write"):
            tensor = access.operands[0] if access.name == "loop.load" else op.result
            indices = list(access.operands)[access.name != "loop.read" :]
            # The block runs, so none of its extents is 0.
            facts = [0, *_guards(access, reader), *(extent - 1 for extent in block.extents)]
            for axis, (index, size) in enumerate(
                zip(map(reader, indices), type_of(tensor).shape, strict=True)
            ):
                if not (_follows(index, facts) and _follows(size - 1 - index, facts)):
                    raise error_at(
                        access.location,
                        f'block "{block.name}" may reach outside axis {axis} of {tensor_name(tensor)}, '
                        f"a {type_of(tensor)}: keep the index in [0, {size}), or guard it with a select",
                    )


def _follows(margin: Dim, facts: list[Dim]) -> bool:
    """Whether the margin is at least 0, given that each fact is."""
    return any(sym.prove_nonnegative(margin - fact) for fact in facts) or any(
        sym.prove_nonnegative(margin - a - b) for a, b in itertools.combinations(facts, 2)
    )


def _guards(load: ir.Operation, reader: IndexReader) -> list[Dim]:
    """Expressions that are at least 0 wherever the load runs."""
    facts, inner = [], load
    for outer in ancestors(load):
        if outer.name == "scf.if":
            facts += _facts(outer.operands[0], inner.block == body(outer), reader)
        inner = outer
    return facts


def _facts(condition: ir.Value, holds: bool, reader: IndexReader) -> list[Dim]:
    op = producer(condition)
    if op is not None and op.name == ("arith.andi" if holds else "arith.ori"):
        return [fact for operand in op.operands for fact in _facts(operand, holds, reader)]
    if op is not None and op.name in ("arith.andi", "arith.ori"):
        # One of the two sides decides. As for `i != 0`, it may be that only one can.
        sides = [_facts(operand, holds, reader) for operand in op.operands]
        possible = [side for side in sides if not any(sym.prove_less(fact, 0) for fact in side)]
        return possible[0] if len(possible) == 1 else []
    if op is not None and op.name == "arith.xori" and constant_value(op.operands[1]):
        return _facts(op.operands[0], not holds, reader)
    if op is None or op.name != "arith.cmpi" or not isinstance(op.operands[0].type, ir.IndexType):
        return []
    if (margin := MARGINS.get(op.attributes["predicate"].value)) is None:
        return []
    slack = margin[0] * (reader(op.operands[0]) - reader(op.operands[1])) - margin[1]
    return [slack if holds else -slack - 1]
