"""What `vectorize` means on a GPU: the iterations run side by side in one thread, and share wide accesses.

The arithmetic stays scalar. An access is only widened if it can be shown to be aligned.
"""

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import scf, vector

from tilewright import symbolic as sym
from tilewright.dialects.attributes import STRING
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import KIND, marked_loops
from tilewright.dialects.module import Module
from tilewright.dialects.walk import (
    body,
    clone,
    defining_op,
    erase_unused_arithmetic,
    nested,
    operations,
)
from tilewright.passes.gpu.async_copies import copy_asynchronously
from tilewright.passes.gpu.lanes import Lanes
from tilewright.passes.gpu.launches import PIPELINED, all_launches, at_most, buffer_of, most_trips, offset_of
from tilewright.passes.kernel.buffers import element_bytes
from tilewright.passes.registry import register

_MAX_LANES = 16


@register("widen-accesses")
def widen_accesses(module: Module) -> None:
    """Turn short vectorized loops into wide loads and stores, and pipelined copies into cp.async."""
    for launch in all_launches(module):
        for loop in reversed(marked_loops(launch, "vectorize")):
            with ir.InsertionPoint(loop), loop.location:
                _widen(loop)
        for store in nested(launch, "memref.store"):
            if PIPELINED in store.attributes:
                with ir.InsertionPoint(store), store.location:
                    if copy_asynchronously(store, Lanes(IndexReader(), 0, 1)):
                        store.erase()
        erase_unused_arithmetic(launch)


def _widen(loop: ir.Operation) -> None:
    """A ragged last vector keeps the loop."""
    del loop.attributes[KIND]
    reader = IndexReader()
    if (most := most_trips(loop, reader)) > _MAX_LANES or len(nested(loop, "scf.for")) > 1:
        return
    count, counter = int(most), body(loop).arguments[0]
    if not sym.prove_nonnegative(reader.trip_count(loop) - count):
        loop.attributes[KIND] = STRING.encode("unroll")
        branch = scf.IfOp(at_most(index_constant(count), loop.operands[1]), has_else=True)
        with ir.InsertionPoint(branch.else_block):
            clone(loop, {})
            scf.yield_([])
        loop.move_before(scf.YieldOp([], ip=ir.InsertionPoint(branch.then_block)))
        with ir.InsertionPoint(loop):
            loop.operands[1] = index_constant(count)
    reader = IndexReader()
    lanes, stores = Lanes(reader, reader(counter), count), nested(loop, "memref.store")
    with ir.InsertionPoint(loop):
        is_copy = len(stores) == 1 and PIPELINED in stores[0].attributes and stores[0].parent == loop
        if not (is_copy and copy_asynchronously(stores[0], lanes)):
            _Jam(lanes, stores).emit(body(loop), [{counter: index_constant(k)} for k in range(count)])
    loop.erase()


Mappings = Sequence[dict[ir.Value, ir.Value]]


class _Jam:
    """Emits each op for all the lanes before the next, except where lanes add to one place in turn."""

    def __init__(self, lanes: Lanes, stores: list[ir.Operation]):
        self._lanes = lanes
        self._carried = {buffer_of(op) for op in stores if lanes.stride(offset_of(op)) in (0, None)}

    def emit(self, block: ir.Block, mappings: Mappings) -> None:
        in_turn, waiting = [], set[ir.Value]()
        for op in operations(block)[:-1]:
            is_shared_branch = op.name == "scf.if" and self._lanes.agree_on(op.operands[0])
            inside = [op] if is_shared_branch else nested(op)
            if any(value in waiting or value in self._carried for each in inside for value in each.operands):
                in_turn.append(op)
                waiting.update(op.results)
            elif is_shared_branch and not any(v in waiting for each in nested(op) for v in each.operands):
                self._branch(op, mappings)
            elif is_shared_branch:
                in_turn.append(op)
                waiting.update(op.results)
            elif op.name in ("memref.load", "memref.store") and (width := self._width(op)) > 1:
                for first in range(0, len(mappings), width):
                    _wide_access(op, mappings[first : first + width])
            else:
                for mapping in mappings:
                    clone(op, mapping)
        for mapping in mappings:
            for op in in_turn:
                clone(op, mapping)

    def _width(self, access: ir.Operation) -> int:
        return 1 if defining_op(buffer_of(access)).name == "memref.alloca" else self._lanes.width(access)

    def _branch(self, op: ir.Operation, mappings: Mappings) -> None:
        types = [result.type for result in op.results] * len(mappings)
        branch = scf.IfOp(mappings[0].get(op.operands[0], op.operands[0]), types, has_else=True)
        for region, block in zip(op.regions, (branch.then_block, branch.else_block), strict=True):
            with ir.InsertionPoint(block):
                results = []
                for side in region.blocks:
                    self.emit(side, mappings)
                    ends = operations(side)[-1].operands
                    results = [mapping.get(value, value) for mapping in mappings for value in ends]
                scf.yield_(results)
        values = iter(branch.results)
        for mapping in mappings:
            mapping.update((result, next(values)) for result in op.results)


def _wide_access(op: ir.Operation, mappings: Mappings) -> None:
    buffer = buffer_of(op)
    place = buffer, [mappings[0].get(offset_of(op), offset_of(op))]
    kind = ir.VectorType.get([len(mappings)], buffer.type.element_type)
    size = len(mappings) * element_bytes(kind.element_type)
    if op.name == "memref.store":
        values = [mapping.get(op.operands[0], op.operands[0]) for mapping in mappings]
        vector.store(vector.from_elements(kind, values), *place, alignment=size)
        return
    loaded = vector.load(kind, *place, alignment=size)
    for lane, mapping in enumerate(mappings):
        mapping[op.result] = vector.extract(loaded, [], [lane])
