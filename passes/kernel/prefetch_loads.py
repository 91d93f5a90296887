"""Asks for memory ahead of the loops that a schedule annotated with "prefetch", a number of iterations."""

import itertools

from mlir import ir
from mlir.dialects import memref

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import MAX_UNROLL, PREFETCH, loop_kind
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import ancestors, body, nested, producer
from tilewright.passes.kernel.buffers import element_bytes
from tilewright.passes.registry import register
from tilewright.symbolic import Dim

# Beside "prefetch": if the loop is run over the same memory several times, fetch what follows that instead.
PREFETCH_NEXT = "prefetch_next"

_LINE_BYTES = 64
# An iteration that moves less is left to the hardware, and one that moves more is not a stream.
_STREAM_BYTES = range(16, 513)


@register("prefetch-loads")
def prefetch_loads(module: Module) -> None:
    """Prefetch the streams that annotated loops read. An address past a buffer's end does no harm."""
    for kernel in lowered_kernels(module):
        for loop in nested(kernel, "scf.for"):
            if isinstance(distance := loop.attributes.get(f"user.{PREFETCH}"), ir.IntegerAttr):
                with ir.InsertionPoint.at_block_begin(body(loop)), loop.location:
                    _prefetch(loop, distance.value)


def _prefetch(loop: ir.Operation, distance: int) -> None:
    reader, is_spread = IndexReader(), f"user.{PREFETCH_NEXT}" in loop.attributes
    for (buffer, start), stride in _streams(loop, reader).items():
        line = _LINE_BYTES // element_bytes(buffer.type.element_type)
        ahead = [start + distance * stride + k for k in range(0, stride, line)]
        for offset in (is_spread and _next_stretch(loop, start, stride, line, reader)) or ahead:
            place = buffer, [reader.emit(offset)]
            memref.prefetch(*place, is_write=False, locality_hint=3, is_data_cache=True)


def _next_stretch(loop: ir.Operation, start: Dim, stride: int, line: int, reader: IndexReader) -> list[Dim]:
    """Where an outer loop passes over one stretch of memory again and again, each pass fetches its share of
    the stretch that follows. Memory is then busy all the time, rather than for the first pass alone."""
    first: dict[sym.Expr, Dim] = {}
    steps: Dim = 1
    for outer in (each for each in (loop, *ancestors(loop)) if each.name == "scf.for"):
        counter, trips = reader(body(outer).arguments[0]), reader.trip_count(outer)
        if not isinstance(counter, sym.Expr):
            continue
        slope = (sym.linear_split(start, counter) or [None])[0]
        if slope == stride * steps:
            first[counter], steps = 0, steps * trips
            continue
        if slope != 0 or not sym.leaves(steps).isdisjoint(sym.leaves(*first)):
            break
        base, length = sym.substitute(start, first), stride * steps
        share = base + length + sym.floordiv(counter * length, trips)
        # With an unknown number of passes, there are enough requests for two.
        count = -(-stride // (line * (trips if isinstance(trips, int) else 2)))
        gap = sym.minimum(sym.ceildiv(stride, trips * count), line)
        return [share + (sym.floordiv(start - base, stride) * count + k) * gap for k in range(count)]
    return []


def _streams(loop: ir.Operation, reader: IndexReader) -> dict[tuple[ir.Value, Dim], int]:
    """Where each stream is at the start of an iteration, and the elements that it moves by."""
    counter, found = reader(body(loop).arguments[0]), {}
    if not isinstance(counter, sym.Expr):
        return {}
    for load in nested(loop, "memref.load"):
        buffer, source = load.operands[0], producer(load.operands[0])
        is_outside = source is None or (loop not in ancestors(source) and source.name != "memref.alloca")
        for start in _starts(load, loop, reader) if is_outside else ():
            split = sym.linear_split(start, counter)
            is_known = all(leaf.kind != "unknown" for leaf in sym.leaves(start))
            stride = split[0] if split and is_known else None
            if isinstance(stride, int) and stride * element_bytes(buffer.type.element_type) in _STREAM_BYTES:
                found[buffer, start] = stride
    return found


def _starts(load: ir.Operation, loop: ir.Operation, reader: IndexReader) -> list[Dim]:
    """The load's first offset in an iteration. Each copy that unrolling will make has its own."""
    starts = [reader(load.operands[1])]
    for inner in itertools.takewhile(lambda each: each != loop, ancestors(load)):
        if inner.name == "scf.for" and isinstance(counter := reader(body(inner).arguments[0]), sym.Expr):
            copies = sym.interval(reader.trip_count(inner))[1] if loop_kind(inner) == "unroll" else 1
            values = range(int(min(copies, MAX_UNROLL)))
            starts = list(
                dict.fromkeys(sym.substitute(each, {counter: k}) for each in starts for k in values)
            )
    return starts
