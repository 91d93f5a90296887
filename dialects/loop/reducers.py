"""Tells a reduction's term from the way that terms are combined, where they may be combined in any order."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mlir import ir

from tilewright.dialects.walk import body, number_attribute, operations, terminator, users

# The ops that are known to be associative and commutative, and each one's identity at a given bit width.
IDENTITIES: dict[str, Callable[[int], float]] = {
    "arith.addf": lambda _: 0,
    "arith.addi": lambda _: 0,
    "arith.mulf": lambda _: 1,
    "arith.muli": lambda _: 1,
    "arith.andi": lambda _: -1,
    "arith.ori": lambda _: 0,
    "arith.xori": lambda _: 0,
    "arith.maximumf": lambda _: -math.inf,
    "arith.minimumf": lambda _: math.inf,
    "arith.maxsi": lambda bits: -(1 << (bits - 1)),
    "arith.minsi": lambda bits: (1 << (bits - 1)) - 1,
    "arith.maxui": lambda _: 0,
    "arith.minui": lambda _: -1,
}


@dataclass(frozen=True)
class ReductionParts:
    """`combining` takes `term` and the running value to what the block yields. The other ops make `term`."""

    term: ir.Value
    combining: list[ir.Operation]
    identity: ir.Attribute
    combiner: str | None


def split_reduction(block: ir.Operation) -> ReductionParts | None:
    """None for a fold whose order may matter."""
    steps, running = operations(body(block))[:-1], list(body(block).arguments)[-1]
    (result,) = terminator(body(block)).operands
    marker = next((op for op in steps if op.name == "loop.term"), None)
    if marker is not None:
        combining = steps[steps.index(marker) :]
        last = combining[-1]
        is_plain = (
            len(combining) == 2 and last.name in IDENTITIES and {*last.operands} == {running, marker.result}
        )
        combiner = last.name if is_plain and last.result == result else None
        return ReductionParts(marker.operands[0], combining, block.attributes["init"], combiner)
    match users(running):
        case [op] if (
            op.name in IDENTITIES and op.parent == block and users(op.result) == [terminator(body(block))]
        ):
            term = next(value for value in op.operands if value != running)
            return ReductionParts(term, [op], identity_of(op.name, running.type), op.name)
    return None


def identity_of(combiner: str, scalar: ir.Type) -> ir.Attribute:
    return number_attribute(scalar, IDENTITIES[combiner](scalar.width))
