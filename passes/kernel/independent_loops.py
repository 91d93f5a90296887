"""Finds the loops inside explicit blocks, such as a scatter's along a row, that can run in vectors.

A schedule can't name them, and whether their iterations meet only shows once accesses are flat.
"""

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import CHECKED, loop_kind
from tilewright.dialects.walk import body, nested
from tilewright.passes.kernel.widen import LoopFacts

_FEWEST_ITERATIONS = 8


def independent_loops(kernel: ir.Operation) -> list[ir.Operation]:
    """A user's own loop function has none: it is built as it was scheduled."""
    return list(filter(_is_independent, nested(kernel, "scf.for"))) if CHECKED in kernel.attributes else []


def _is_independent(loop: ir.Operation) -> bool:
    """Each iteration stores the next element of one buffer, and reads no other element of that."""
    stores, reader = nested(loop, "memref.store"), IndexReader()
    if len(stores) != 1 or len(loop.results) or loop_kind(loop) or len(nested(loop, "scf.for")) > 1:
        return False
    if sym.prove_less(reader.trip_count(loop), _FEWEST_ITERATIONS):
        return False
    if sym.sole_atom(reader(body(loop).arguments[0])) is None:
        return False
    facts, (_, buffer, offset) = LoopFacts(loop, reader), stores[0].operands
    return facts.stride(offset) == 1 and all(
        reader(place) == reader(offset) if source == buffer else facts.stride(place) in (0, 1)
        for source, place in (load.operands for load in nested(loop, "memref.load"))
    )
