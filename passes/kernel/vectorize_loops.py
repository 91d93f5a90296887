"""Turns the innermost loops that a schedule marked into vector code, whatever their extent.

A short loop becomes a few vectors. A long one steps by the target's width, and ends with one narrower or
masked vector. A reduction keeps a vector of partial results, and combines its lanes at the end.
"""

from mlir import ir
from mlir.dialects import arith, memref, scf, vector

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.arithmetic import fastmath
from tilewright.dialects.loop.ops import KIND, marked_loops
from tilewright.dialects.loop.reducers import IDENTITIES
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import body, constant, erase_unused_arithmetic, nested, producer
from tilewright.passes.kernel.accumulations import Accumulation, find_accumulations, merge_reductions
from tilewright.passes.kernel.buffers import element_bytes
from tilewright.passes.kernel.independent_loops import independent_loops
from tilewright.passes.kernel.transposes import stage_transposes
from tilewright.passes.kernel.widen import LoopFacts, Widener, vector_of
from tilewright.passes.registry import register
from tilewright.symbolic import Dim
from tilewright.targets import Target
from tilewright.targets.tiles import power_of_two

_SUPPORTED = ("arith.", "math.", "memref.load", "memref.store", "loop.out_of_range", "scf.if", "scf.yield")
_MAX_VECTORS = 8


@register("vectorize-loops")
def vectorize_loops(module: Module, target: Target) -> None:
    """Vectorize marked loops, with vector tails and vector reductions."""
    for kernel in lowered_kernels(module):
        stage_transposes(kernel)
        merge_reductions(kernel)
        for loop in independent_loops(kernel):
            loop.attributes[KIND] = ir.StringAttr.get("vectorize")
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
    facts, value = LoopFacts(loop, reader), stores[0].operands[0]
    sums = find_accumulations(facts)
    if not sums and any(facts.stride(store.operands[2]) == 0 for store in stores):
        return False
    width = target.vector_bytes // max(element_bytes(value.type), 4)
    strips = _Strips(facts, sums, width, stores[0])
    if (most := sym.interval(extent)[1]) <= _MAX_VECTORS * width:
        strips.last(0, extent, int(most))
    else:
        # A second vector of partial results hides the latency of adding to the first.
        width *= 2 if sums else 1
        count = sym.floordiv(sym.maximum(extent, 0), width)
        strips.whole(count, width)
        strips.last(count * width, extent - count * width, width)
    return True


def _combining_kind(combiner: str) -> vector.CombiningKind:
    """arith.maxsi is MAXSI, but arith.addi and arith.addf are both ADD."""
    name = combiner.removeprefix("arith.").upper()
    return vector.CombiningKind[name if name.startswith(("MAX", "MIN")) else name[:-1]]


class _Strips:
    """Emits the loop's iterations, some lanes at a time."""

    def __init__(self, facts: LoopFacts, sums: list[Accumulation], lanes: int, store: ir.Operation):
        self._facts, self._sums, self._emit = facts, sums, facts.reader.emit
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
        width = power_of_two(width)
        # With no lane active, a load that all lanes share could be out of bounds.
        guard = scf.IfOp(arith.cmpi(arith.CmpIPredicate.sgt, self._emit(count), index_constant(0)))
        with ir.InsertionPoint(guard.then_block):
            self._once(first, width, count)
            scf.yield_([])

    def _exactly(self, first: Dim, count: int) -> None:
        """LLVM breaks a vector that a loop carries into scalars, unless its length is a power of two."""
        while count >= self._lanes:
            self._once(first, width := power_of_two(count + 1) // 2, width)
            first, count = first + width, count - width
        if count > 0:
            self._once(first, power_of_two(count) if self._may_be_carried else count, count)

    def _once(self, first: Dim, width: int, active: Dim) -> None:
        lanes = vector_of(ir.IntegerType.get_signless(1), width)
        mask = None if active == width else vector.create_mask(lanes, [self._emit(active)])
        self._finish(self._strip(first, self._emit(first), width, mask, self._start(width)))

    def _strip(
        self, first: Dim, first_value: ir.Value, width: int, mask: ir.Value | None, partial: list[ir.Value]
    ) -> list[ir.Value]:
        widener = Widener(self._facts, first, first_value, width)
        for each, lanes in zip(self._sums, partial, strict=True):
            widener.stand_in(each.load.result, lanes)
        widener.emit_body(mask, skip=[op for each in self._sums for op in (each.load, each.store)])
        updated = [widener.vector(each.combine.result) for each in self._sums]
        return updated if mask is None else list(map(arith.select, [mask] * len(updated), updated, partial))

    def _start(self, width: int) -> list[ir.Value]:
        kinds = [(each.load.result.type, IDENTITIES[each.combine.name]) for each in self._sums]
        return [constant(vector_of(element, width), identity(element.width)) for element, identity in kinds]

    def _finish(self, partial: list[ir.Value]) -> None:
        for each, lanes in zip(self._sums, partial, strict=True):
            kind, (_, buffer, offset) = _combining_kind(each.combine.name), each.store.operands
            place = buffer, [self._emit(self._facts.reader(offset))]
            running = memref.load(*place)
            flags = fastmath("reassoc,nsz") if isinstance(running.type, ir.FloatType) else None
            memref.store(vector.reduction(running.type, kind, lanes, acc=running, fastmath=flags), *place)
