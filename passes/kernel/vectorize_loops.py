"""Turns the innermost loops that a schedule marked into vector code, whatever their extent.

A short loop becomes a few vectors. A long one steps by the target's width, and ends with one narrower or
masked vector. A reduction keeps a vector of partial results, and combines its lanes at the end.
"""

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, memref, scf, vector

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.arithmetic import fastmath
from tilewright.dialects.loop.ops import KIND, marked_loops
from tilewright.dialects.loop.reducers import IDENTITIES
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import body, constant, erase_unused_arithmetic, nested, producer, users
from tilewright.passes.kernel.buffers import element_bytes
from tilewright.passes.kernel.transposes import stage_transposes
from tilewright.passes.kernel.widen import LoopFacts, Widener, vector_of
from tilewright.passes.registry import register
from tilewright.symbolic import Dim
from tilewright.targets import Target

_SUPPORTED = ("arith.", "math.", "memref.load", "memref.store", "loop.out_of_range", "scf.if", "scf.yield")
_MAX_VECTORS = 8


@dataclass(frozen=True)
class _Accumulation:
    """`store(combine(load(place), term), place)`, where the place is the same in every iteration."""

    load: ir.Operation
    combine: ir.Operation
    store: ir.Operation


@register("vectorize-loops")
def vectorize_loops(module: Module, target: Target) -> None:
    """Vectorize marked loops, with vector tails and vector reductions."""
    for kernel in lowered_kernels(module):
        stage_transposes(kernel)
        for loop in marked_loops(kernel, "vectorize"):
            del loop.attributes[KIND]
            with ir.InsertionPoint(loop), loop.location:
                done = _vectorize(loop, target)
            if done:
                loop.erase()
        erase_unused_arithmetic(kernel)


def _vectorize(loop: ir.Operation, target: Target) -> bool:
    inside, reader = nested(loop)[1:], IndexReader()
    stores, extent = [op for op in inside if op.name == "memref.store"], reader.trip_count(loop)
    counter = reader(body(loop).arguments[0])
    if (
        not stores
        or sym.sole_atom(counter) is None
        or not all(op.name.startswith(_SUPPORTED) for op in inside)
    ):
        return False
    facts, value, accumulation = LoopFacts(loop, reader), stores[0].operands[0], None
    if any(facts.stride(store.operands[2]) == 0 for store in stores):
        # Under the guard of a ragged fused loop, a reduction stays scalar.
        if len(stores) > 1 or stores[0].parent != loop:
            return False
        if (accumulation := _find_accumulation(stores[0], reader)) is None:
            return False
    width = target.vector_bytes // max(element_bytes(value.type), 4)
    strips = _Strips(facts, accumulation, width, stores[0])
    if (most := sym.interval(extent)[1]) <= _MAX_VECTORS * width:
        strips.last(0, extent, int(most))
    else:
        # A second vector of partial results hides the latency of adding to the first.
        width *= 1 if accumulation is None else 2
        count = sym.floordiv(sym.maximum(extent, 0), width)
        strips.whole(count, width)
        strips.last(count * width, extent - count * width, width)
    return True


def _find_accumulation(store: ir.Operation, reader: IndexReader) -> _Accumulation | None:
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
    return _Accumulation(loads[0], combine, store)


def _combining_kind(combiner: str) -> vector.CombiningKind:
    """arith.maxsi is MAXSI, but arith.addi and arith.addf are both ADD."""
    name = combiner.removeprefix("arith.").upper()
    return vector.CombiningKind[name if name.startswith(("MAX", "MIN")) else name[:-1]]


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


class _Strips:
    """Emits the loop's iterations, some lanes at a time."""

    def __init__(self, facts: LoopFacts, accumulation: _Accumulation | None, lanes: int, store: ir.Operation):
        self._facts, self._accumulation, self._emit = facts, accumulation, facts.reader.emit
        buffer = producer(store.operands[1])
        self._lanes, self._may_be_carried = lanes, buffer is not None and buffer.name == "memref.alloca"

    def whole(self, count: Dim, width: int) -> None:
        loop = scf.ForOp(
            index_constant(0), self._emit(count * width), index_constant(width), self._start(width)
        )
        with ir.InsertionPoint(loop.body):
            first = sym.variable(count) * width
            scf.yield_(self._strip(first, loop.induction_variable, width, None, list(loop.inner_iter_args)))
        self._finish(list(loop.results))

    def last(self, first: Dim, count: Dim, width: int) -> None:
        """At most `width` iterations."""
        if isinstance(count, int):
            self._exactly(first, count)
            return
        width = _power_of_two(width)
        # With no lane active, a load that all lanes share could be out of bounds.
        guard = scf.IfOp(arith.cmpi(arith.CmpIPredicate.sgt, self._emit(count), index_constant(0)))
        with ir.InsertionPoint(guard.then_block):
            self._once(first, width, count)
            scf.yield_([])

    def _exactly(self, first: Dim, count: int) -> None:
        """LLVM breaks a vector that a loop carries into scalars, unless its length is a power of two."""
        while count >= self._lanes:
            self._once(first, width := _power_of_two(count + 1) // 2, width)
            first, count = first + width, count - width
        if count > 0:
            self._once(first, _power_of_two(count) if self._may_be_carried else count, count)

    def _once(self, first: Dim, width: int, active: Dim) -> None:
        lanes = vector_of(ir.IntegerType.get_signless(1), width)
        mask = None if active == width else vector.create_mask(lanes, [self._emit(active)])
        self._finish(self._strip(first, self._emit(first), width, mask, self._start(width)))

    def _strip(
        self, first: Dim, first_value: ir.Value, width: int, mask: ir.Value | None, partial: list[ir.Value]
    ) -> list[ir.Value]:
        widener = Widener(self._facts, first, first_value, width)
        if self._accumulation is None:
            widener.emit_body(mask)
            return []
        widener.stand_in(self._accumulation.load.result, partial[0])
        widener.emit_body(mask, skip=(self._accumulation.load, self._accumulation.store))
        updated = widener.vector(self._accumulation.combine.result)
        return [updated if mask is None else arith.select(mask, updated, partial[0])]

    def _start(self, width: int) -> list[ir.Value]:
        if self._accumulation is None:
            return []
        element = self._accumulation.load.result.type
        identity = IDENTITIES[self._accumulation.combine.name](element.width)
        return [constant(vector_of(element, width), identity)]

    def _finish(self, partial: list[ir.Value]) -> None:
        if self._accumulation is None:
            return
        kind = _combining_kind(self._accumulation.combine.name)
        _, buffer, offset = self._accumulation.store.operands
        place = buffer, [self._emit(self._facts.reader(offset))]
        running = memref.load(*place)
        flags = fastmath("reassoc,nsz") if isinstance(running.type, ir.FloatType) else None
        memref.store(vector.reduction(running.type, kind, partial[0], acc=running, fastmath=flags), *place)
