"""Asks for memory ahead of the loops that a schedule annotated with "prefetch", a number of iterations."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, memref, scf

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import MAX_UNROLL, PREFETCH, PREFETCH_NEXT, loop_kind, marked_loops
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import ancestors, body, nested, producer
from tilewright.passes.kernel.blocks import ended
from tilewright.passes.kernel.buffers import element_bytes
from tilewright.passes.registry import register
from tilewright.symbolic import Dim

_LINE_BYTES = 64
# An iteration that moves less is left to the hardware, and one that moves more is not a stream.
_STREAM_BYTES = range(16, 513)


@dataclass(frozen=True)
class _Stretch:
    """Memory from `base` on, that `loop` walks in `steps` steps, once in each of an outer loop's `passes`."""

    loop: ir.Operation
    base: Dim
    steps: Dim
    passes: Dim
    current_pass: Dim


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
        stretch = _find_stretch(loop, start, stride, reader) if is_spread else None
        if stretch is None or stretch.passes == 1:
            _request(buffer, map(reader.emit, ahead))
            continue
        # Each pass fetches its share of the stretch that follows. Memory is then busy all the time, rather
        # than for the first pass alone. With an unknown number of passes, there are enough requests for two.
        length, passes = stride * stretch.steps, stretch.passes
        count = -(-stride // (line * (passes if isinstance(passes, int) else 2)))
        gap = sym.minimum(sym.ceildiv(stride, passes * count), line)
        spread = stretch.base + length + sym.floordiv(stretch.current_pass * length, passes), count * gap, gap
        # Outside the loop, or LLVM may leave the divisions in it.
        with ir.InsertionPoint(stretch.loop):
            plan, is_lone = list(map(reader.emit, spread)), None
            if not isinstance(passes, int):
                # A lone pass, as over a single row, waits for memory itself, so it fetches just ahead.
                is_lone = _is_lone_short_pass(loop, stretch, reader)
                near = map(reader.emit, (stretch.base + distance * stride, stride, line))
                plan = [arith.select(is_lone, a, b) for a, b in zip(near, plan, strict=True)]
        origin, advance, apart = plan
        first = arith.addi(
            origin, arith.muli(reader.emit(sym.floordiv(start - stretch.base, stride)), advance)
        )
        _request(buffer, (arith.addi(first, arith.muli(reader.emit(k), apart)) for k in range(count)))
        if is_lone is not None and ahead[count:]:
            with ended(scf.IfOp(is_lone).then_block):
                _request(buffer, map(reader.emit, ahead[count:]))


def _is_lone_short_pass(loop: ir.Operation, stretch: _Stretch, reader: IndexReader) -> ir.Value:
    """`specialize-tails` gives each number of rows its own code, so a full tile's loses this test."""
    test = arith.cmpi(arith.CmpIPredicate.eq, reader.emit(stretch.passes), reader.emit(1))
    for rows in (reader.trip_count(each) for each in marked_loops(loop, "unroll") if each.parent == loop):
        most = sym.interval(rows)[1]
        if not isinstance(rows, int) and most <= MAX_UNROLL and _is_known_outside(rows, stretch.loop, reader):
            is_short = arith.cmpi(arith.CmpIPredicate.slt, reader.emit(rows), reader.emit(int(most) - 1))
            test = arith.andi(test, is_short)
    return test


def _is_known_outside(value: Dim, loop: ir.Operation, reader: IndexReader) -> bool:
    """Whether `value` is made of symbols and of the counters of the loops around this one."""
    around = {body(each).arguments[0] for each in ancestors(loop) if each.name == "scf.for"}
    return all(leaf.kind == "symbol" or reader.value_of(leaf) in around for leaf in sym.leaves(value))


def _request(buffer: ir.Value, offsets: Iterable[ir.Value]) -> None:
    for offset in offsets:
        memref.prefetch(buffer, [offset], is_write=False, locality_hint=3, is_data_cache=True)


def _find_stretch(loop: ir.Operation, start: Dim, stride: int, reader: IndexReader) -> _Stretch | None:
    first: dict[sym.Expr, Dim] = {}
    steps: Dim = 1
    walker = loop
    for outer in (each for each in (loop, *ancestors(loop)) if each.name == "scf.for"):
        counter, trips = reader(body(outer).arguments[0]), reader.trip_count(outer)
        if not isinstance(counter, sym.Expr):
            continue
        slope = (sym.linear_split(start, counter) or [None])[0]
        if slope == stride * steps:
            first[counter], steps, walker = 0, steps * trips, outer
        elif slope == 0 and _is_known_outside(steps, walker, reader):
            return _Stretch(walker, sym.substitute(start, first), steps, trips, counter)
        else:
            break
    return None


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
            is_known = not sym.has_unknowns(start)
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
