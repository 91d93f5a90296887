"""Asks for memory ahead of the loops that a schedule annotated with "prefetch", a number of iterations."""

import itertools
from collections.abc import Iterable

from mlir import ir
from mlir.dialects import arith, memref, scf

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import MAX_UNROLL, PREFETCH, loop_kind, marked_loops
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
        passes, spread = _next_stretch(loop, start, stride, line, reader) if is_spread else (1, [])
        # A lone pass, as over a single row, waits for memory itself, so it fetches just ahead of where it is.
        if isinstance(passes, int):
            _request(buffer, map(reader.emit, ahead if passes == 1 else spread))
            continue
        cases = [list(map(reader.emit, offsets)) for offsets in (ahead, spread)]
        branch = scf.IfOp(_is_lone_short_pass(loop, passes, reader), has_else=True)
        for block, offsets in zip((branch.then_block, branch.else_block), cases, strict=True):
            with ir.InsertionPoint(block):
                _request(buffer, offsets)
                scf.yield_([])


def _is_lone_short_pass(loop: ir.Operation, passes: Dim, reader: IndexReader) -> ir.Value:
    """`specialize-tails` gives each number of rows its own code, so a full tile's loses this test."""
    test = arith.cmpi(arith.CmpIPredicate.eq, reader.emit(passes), reader.emit(1))
    for rows in (reader.trip_count(each) for each in marked_loops(loop, "unroll") if each.parent == loop):
        is_known = all(leaf.kind != "unknown" for leaf in sym.leaves(rows))
        if is_known and not isinstance(rows, int) and (most := sym.interval(rows)[1]) <= MAX_UNROLL:
            is_short = arith.cmpi(arith.CmpIPredicate.slt, reader.emit(rows), reader.emit(int(most) - 1))
            test = arith.andi(test, is_short)
    return test


def _request(buffer: ir.Value, offsets: Iterable[ir.Value]) -> None:
    for offset in offsets:
        memref.prefetch(buffer, [offset], is_write=False, locality_hint=3, is_data_cache=True)


def _next_stretch(
    loop: ir.Operation, start: Dim, stride: int, line: int, reader: IndexReader
) -> tuple[Dim, list[Dim]]:
    """Where an outer loop passes over one stretch of memory again and again, each pass fetches its share of
    the stretch that follows. Memory is then busy all the time, rather than for the first pass alone.
    Return the number of passes, and the offsets."""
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
        return trips, [share + (sym.floordiv(start - base, stride) * count + k) * gap for k in range(count)]
    return 1, []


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
    """The load's first offset in an iteration. If it is of vectors, each unrolled copy has its own."""
    starts, is_wide = [reader(load.operands[1])], False
    for inner in itertools.takewhile(lambda each: each != loop, ancestors(load)):
        if inner.name == "scf.for" and isinstance(counter := reader(body(inner).arguments[0]), sym.Expr):
            is_wide |= loop_kind(inner) == "vectorize" and sym.leaves(counter) <= sym.leaves(starts[0])
            copies = (
                sym.interval(reader.trip_count(inner))[1] if is_wide and loop_kind(inner) == "unroll" else 1
            )
            values = range(int(min(copies, MAX_UNROLL)))
            starts = list(
                dict.fromkeys(sym.substitute(each, {counter: k}) for each in starts for k in values)
            )
    return starts
