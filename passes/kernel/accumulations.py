"""Finds the running values of a loop, and merges reductions of one length into one pass over their data."""

from dataclasses import dataclass

from mlir import ir

from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import loop_kind, marked_loops
from tilewright.dialects.loop.reducers import IDENTITIES
from tilewright.dialects.walk import body, clone, nested, operations, producer, terminator, users
from tilewright.passes.kernel.widen import LoopFacts
from tilewright.symbolic import Expr


@dataclass(frozen=True)
class Accumulation:
    """`store(combine(load(place), term), place)`, where the place is the same in every iteration."""

    load: ir.Operation
    combine: ir.Operation
    store: ir.Operation


def find_accumulations(facts: LoopFacts) -> list[Accumulation]:
    """One for each of the loop's stores, if that is all that they are."""
    found = []
    for store in nested(facts.loop, "memref.store"):
        # Under the guard of a ragged fused loop, a reduction stays scalar.
        is_fixed = store.parent == facts.loop and facts.stride(store.operands[2]) == 0
        if not is_fixed or (accumulation := _find_accumulation(store, facts.reader)) is None:
            return []
        found.append(accumulation)
    return found


def _find_accumulation(store: ir.Operation, reader: IndexReader) -> Accumulation | None:
    value, buffer, offset = store.operands
    combine = producer(value)
    if combine is None or combine.name not in IDENTITIES or combine.parent != store.parent:
        return None
    loads = [load for load in nested(store.parent, "memref.load") if load.operands[0] == buffer]
    if (
        len(loads) != 1
        or users(loads[0].result) != [combine]
        or reader(loads[0].operands[1]) != reader(offset)
    ):
        return None
    return Accumulation(loads[0], combine, store)


def merge_reductions(kernel: ir.Operation) -> None:
    """A vectorized reduction joins the next, if that reads the same data and doesn't need its result."""
    for first in marked_loops(kernel, "vectorize"):
        steps = operations(first.block)
        later = steps[steps.index(first) + 1 :]
        second = next((op for op in later if op.name == "scf.for"), None)
        if second is None or loop_kind(second) != "vectorize":
            continue
        if _can_merge(first, later[: later.index(second)], second):
            mapping = {body(first).arguments[0]: body(second).arguments[0]}
            with ir.InsertionPoint(terminator(body(second))):
                for op in operations(body(first))[:-1]:
                    clone(op, mapping)
            first.erase()


def _can_merge(first: ir.Operation, between: list[ir.Operation], second: ir.Operation) -> bool:
    reader, passed = IndexReader(), [*between, second]
    if not _buffers([first], "memref.load") & _buffers([second], "memref.load"):
        return False
    if _buffers([first], "memref.store") & _buffers(passed, "memref.load", "memref.store"):
        return False
    if _buffers(passed, "memref.store") & _buffers([first], "memref.load"):
        return False
    if list(map(reader, first.operands)) != list(map(reader, second.operands)):
        return False
    return all(
        isinstance(reader(body(loop).arguments[0]), Expr) and find_accumulations(LoopFacts(loop, reader))
        for loop in (first, second)
    )


def _buffers(roots: list[ir.Operation], *accesses: str) -> set[ir.Value]:
    return {op.operands[op.name == "memref.store"] for root in roots for op in nested(root, *accesses)}
