"""Carries out reductions that are bound to threads: in registers, by shuffles, then in shared memory."""

import math
from collections.abc import Callable
from contextlib import ExitStack

from mlir import ir
from mlir.dialects import arith, gpu, memref

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import KIND, loop_thread, marked_loops
from tilewright.dialects.loop.reducers import IDENTITIES
from tilewright.dialects.module import Module
from tilewright.dialects.walk import body, constant, create, defining_op, nested
from tilewright.passes.gpu.launches import (
    THREAD_AXES,
    all_launches,
    at_most,
    block_shape,
    buffer_of,
    new_guard,
    new_loop,
    offset_of,
    redirect,
    statements,
    uniform,
)
from tilewright.passes.kernel.buffers import flat_type
from tilewright.passes.registry import register
from tilewright.targets.gpu import WARP

Combine = Callable[[ir.Value, ir.Value], ir.Value]


@register("reduce-across-threads")
def reduce_across_threads(module: Module) -> None:
    """Give each thread a partial result of its own, and combine those after the loops."""
    for launch in all_launches(module):
        while loops := marked_loops(launch, "reduce"):
            with loops[0].location:
                _reduce(loops[0], block_shape(launch))


def _reduce(loop: ir.Operation, shape: dict[str, int]) -> None:
    (store,), reader = nested(loop, "memref.store"), IndexReader()
    result, offset, step = buffer_of(store), reader(offset_of(store)), defining_op(store.operands[0])
    extents = {loop_thread(each): shape[loop_thread(each)] for each in marked_loops(loop, "reduce")}
    for each in marked_loops(loop, "reduce"):
        del each.attributes[KIND]
    nest, element = _whole_reduction(loop, offset, reader), result.type.element_type

    def combine(a: ir.Value, b: ir.Value) -> ir.Value:
        return create(step.name, element, [a, b])

    with ir.InsertionPoint(nest):
        own = memref.alloca(flat_type(element, 1), [], []), [index_constant(0)]
        with uniform():
            memref.store(constant(element, IDENTITIES[step.name](element.width)), *own)
    for access in nested(nest, "memref.load", "memref.store"):
        if buffer_of(access) == result:
            redirect(access, own[0], own[1][0])
    with ir.InsertionPoint.after(nest):
        lanes = min(extents.get(THREAD_AXES[0], 1), WARP)
        with uniform():
            memref.store(_across_lanes(memref.load(*own), lanes, combine), *own)
        place, count = (result, [reader.emit(offset)]), math.prod(extents.values()) // lanes
        if count == 1:
            memref.store(combine(memref.load(*place), memref.load(*own)), *place)
            return
        partials = _gathered(own, extents, lanes, count)
        with new_loop(count, kind="unroll" if count <= WARP else "") as position:
            memref.store(combine(memref.load(*place), memref.load(partials, [position])), *place)


def _whole_reduction(loop: ir.Operation, offset: sym.Dim, reader: IndexReader) -> ir.Operation:
    """The loop with those around it that add to the same element, so that threads only meet once."""
    while (outer := loop.parent).name == "scf.for" and not loop_thread(outer):
        if sym.leaves(reader(body(outer).arguments[0])) & sym.leaves(offset):
            break
        if len(statements(body(outer))) > 1:
            break
        loop = outer
    return loop


def _gathered(
    own: tuple[ir.Value, list[ir.Value]], extents: dict[str, int], lanes: int, count: int
) -> ir.Value:
    """A buffer with the result of each group of lanes."""
    partials, reader = memref.alloc(flat_type(own[0].type.element_type, count), [], []), IndexReader()
    position: sym.Dim = 0
    with ExitStack() as stack:
        for axis in sorted(extents, reverse=True):
            position = position * extents[axis] + reader(stack.enter_context(new_loop(extents[axis], axis)))
        with new_guard([at_most(reader.emit(sym.mod(position, lanes)), index_constant(0))]):
            memref.store(memref.load(*own), partials, [reader.emit(sym.floordiv(position, lanes))])
    return partials


def _across_lanes(value: ir.Value, lanes: int, combine: Combine) -> ir.Value:
    for step in range(lanes.bit_length() - 1):
        value = combine(value, _from_lane(value, 1 << step))
    return value


def _from_lane(value: ir.Value, difference: int) -> ir.Value:
    """What the lane has whose number differs in these bits. A shuffle moves 32 bits."""
    word, bits = ir.IntegerType.get_signless(32), ir.IntegerType.get_signless(value.type.width)
    if value.type != bits:
        return arith.bitcast(value.type, _from_lane(arith.bitcast(bits, value), difference))
    if bits.width < 32:
        return arith.trunci(bits, _from_lane(arith.extui(word, value), difference))
    if bits.width == 64:
        halves = (arith.trunci(word, half) for half in (value, arith.shrui(value, constant(bits, 32))))
        low, high = (arith.extui(bits, _from_lane(half, difference)) for half in halves)
        return arith.ori(low, arith.shli(high, constant(bits, 32)))
    shuffle = gpu.ShuffleOp(value, constant(word, difference), constant(word, WARP), gpu.ShuffleMode.XOR)
    return shuffle.results[0]
