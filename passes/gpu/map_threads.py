"""Rewrites a launch as the program that each of its threads runs.

Six loops go around it all, one for each axis of the grid and the block, and the bound loops inside give way
to tests of those counters. Only innermost statements are tested, so all threads go the same way through
the loops that remain around them, where a barrier is therefore safe. A statement that is outside any loop
bound to an axis is run by thread 0 along that axis.
"""

from contextlib import ExitStack

from mlir import ir
from mlir.dialects import arith

from tilewright import symbolic as sym
from tilewright.dialects.attributes import STRING
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import KIND, loop_thread
from tilewright.dialects.module import Module
from tilewright.dialects.walk import body, constant, nested, operations
from tilewright.passes.gpu.launches import (
    GRID_AXES,
    THREAD_AXES,
    UNIFORM,
    all_launches,
    at_most,
    block_shape,
    bound_loops,
    grid_extent,
    lengthen,
    new_guard,
    new_loop,
    statements,
)
from tilewright.passes.registry import register
from tilewright.symbolic import Dim

_AXES = GRID_AXES + THREAD_AXES


@register("map-threads")
def map_threads(module: Module) -> None:
    """Replace bound loops by the counters of the grid and of the block, with tests where they overshoot."""
    for launch in all_launches(module):
        with launch.location:
            _Mapper(launch).run()


class _Mapper:
    def __init__(self, launch: ir.Operation):
        self._launch, reader = launch, IndexReader(all_emitted=True)
        self._extents: dict[str, Dim] = {**dict.fromkeys(GRID_AXES, 1), **block_shape(launch)}
        self._extents |= {loop_thread(x): grid_extent(x, reader) for x in bound_loops(launch, GRID_AXES)}
        self._sizes = reader
        # Read while each loop still has its own counter, whose range the proofs need.
        self._trips = {loop.operands[1]: reader.trip_count(loop) for loop in nested(launch, "scf.for")}
        self._counters: dict[str, ir.Value] = {}

    def run(self) -> None:
        for loop in nested(self._launch, "scf.for"):
            if loop_thread(loop).startswith("vthread"):
                loop.attributes[KIND] = STRING.encode("unroll")
        self._make_loops_uniform()
        old = operations(body(self._launch))[:-1]
        with ExitStack() as stack:
            stack.enter_context(ir.InsertionPoint.at_block_begin(body(self._launch)))
            for axis, extent in self._extents.items():
                self._counters[axis] = stack.enter_context(new_loop(self._sizes.emit(extent), axis))
            end = ir.InsertionPoint.current.ref_operation
        for op in old:
            op.move_before(end)
        self._map(end.block, [], frozenset())

    def _make_loops_uniform(self) -> None:
        """A loop around a barrier must turn as often in every thread, even where the tests around it fail."""
        reader, loops = self._sizes, bound_loops(self._launch, THREAD_AXES)
        threads = sym.leaves(*(reader(body(loop).arguments[0]) for loop in loops))
        for loop in nested(self._launch, "scf.for"):
            if loop_thread(loop) in _AXES or not _is_collective(loop):
                continue
            with ir.InsertionPoint(loop):
                if sym.leaves(trips := self._trips[loop.operands[1]]) & threads:
                    lengthen(loop, reader.emit(grid_extent(loop, reader)))
                else:  # Anew, since its unsigned divisions may have relied on those tests.
                    loop.operands[1] = reader.emit(trips)

    def _map(self, block: ir.Block, conditions: list[ir.Value], bound: frozenset[str]) -> None:
        place = None
        impure = set(statements(block))
        for op in operations(block)[:-1]:
            if op not in impure:
                if place is not None:
                    op.move_before(place.parent)
            elif _is_collective(op):
                self._map_collective(op, conditions, bound)
                place = None
            else:
                place = self._guard(op, conditions, bound) if place is None else place
                op.move_before(place)

    def _guard(self, op: ir.Operation, conditions: list[ir.Value], bound: frozenset[str]) -> ir.Operation:
        idle = [
            self._counters[axis] for axis in THREAD_AXES if axis not in bound and self._extents[axis] != 1
        ]
        with ir.InsertionPoint(op):
            first = [at_most(counter, index_constant(0)) for counter in idle]
            return new_guard([*conditions, *first]).ref_operation

    def _map_collective(self, op: ir.Operation, conditions: list[ir.Value], bound: frozenset[str]) -> None:
        if op.name == "scf.if":
            with ir.InsertionPoint(op):
                tests = op.operands[0], arith.xori(op.operands[0], constant(op.operands[0].type, 1))
            for region, test in zip(op.regions, tests, strict=True):
                for side in region.blocks:
                    self._map(side, [*conditions, test], bound)
            _dissolve(op)
        elif (axis := loop_thread(op)) in _AXES:
            counter = self._counters[axis]
            if self._trips[op.operands[1]] != self._extents[axis]:
                with ir.InsertionPoint(op):
                    conditions = [
                        *conditions,
                        at_most(arith.addi(counter, index_constant(1)), op.operands[1]),
                    ]
            body(op).arguments[0].replace_all_uses_with(counter)
            self._map(body(op), conditions, bound | {axis})
            _dissolve(op)
        elif op.name == "scf.for":
            self._map(body(op), conditions, bound)
            op.attributes[UNIFORM] = ir.UnitAttr.get()


def _is_collective(op: ir.Operation) -> bool:
    inside = nested(op, "scf.for", "scf.execute_region") if len(op.regions) else []
    return any(loop_thread(each) in _AXES or UNIFORM in each.attributes for each in inside)


def _dissolve(op: ir.Operation) -> None:
    for block in (block for region in op.regions for block in region.blocks):
        for inner in operations(block)[:-1]:
            inner.move_before(op)
    op.erase()
