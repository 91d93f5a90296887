"""Cuts a kernel into launches, since only the end of one makes all blocks wait for each other."""

import math
from contextlib import ExitStack

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import INTS
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import loop_thread, marked_loops
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import (
    ancestors,
    body,
    clone,
    defining_op,
    erase_unused_arithmetic,
    nested,
    operations,
    producer,
    terminator,
    users,
)
from tilewright.errors import ScheduleError
from tilewright.passes.gpu.launches import (
    BLOCK_SHAPE,
    GRID_AXES,
    THREAD_AXES,
    bound_around,
    bound_loops,
    buffer_of,
    constant_fill,
    launches_in,
    most_trips,
    new_loop,
    new_region,
    offset_of,
    redirect,
    statements,
    static_bytes,
)
from tilewright.passes.kernel.guards import fold_known_guards, take_side
from tilewright.passes.registry import register
from tilewright.targets.gpu import MAX_BLOCK, MAX_GRID, MAX_THREADS, WARP

_FILLING_THREADS = 256
# A larger buffer of the kernel's own is worth a launch to fill.
_SMALL_BYTES = 256 << 10


@register("group-launches")
def group_launches(module: Module) -> None:
    """Make each outermost nest that is bound to blocks a launch, and each run of the others one too."""
    for kernel in lowered_kernels(module):
        with kernel.location:
            _drop_decided_branches(kernel)
            for statement in statements(body(kernel)):
                _spread_fill(statement)
            for group in _groups(kernel):
                _wrap(group, kernel)
            for launch in launches_in(kernel):
                _check_bindings(launch)
                _adopt_buffers(launch)


def _drop_decided_branches(kernel: ir.Operation) -> None:
    fold_known_guards(kernel)
    for branch in reversed(nested(kernel, "scf.if")):
        if (holds := _decided(branch.operands[0])) is not None:
            take_side(branch, 0 if holds else 1)
    erase_unused_arithmetic(kernel)


def _decided(condition: ir.Value) -> bool | None:
    if (op := producer(condition)) is None or op.name not in ("arith.constant", "arith.andi"):
        return None
    if op.name == "arith.constant":
        return bool(op.attributes["value"].value)
    sides = set(map(_decided, op.operands))
    return False if False in sides else None if None in sides else True


def _spread_fill(statement: ir.Operation) -> None:
    """An explicit block's result starts as zeros, and no schedule has the loops that store those."""
    store, loops, reader = constant_fill(statement), nested(statement, "scf.for"), IndexReader()
    if store is None or not loops or any(map(loop_thread, loops)) or nested(statement, "scf.if"):
        return
    extents, allocation = tuple(map(reader.trip_count, loops)), defining_op(buffer_of(store))
    if allocation.name == "memref.alloc" and static_bytes(allocation.result) <= _SMALL_BYTES:
        return
    if any(leaf.kind != "symbol" for leaf in sym.leaves(*extents)):
        return
    total, offset = sym.product(extents), reader(offset_of(store))
    with ir.InsertionPoint(statement), ExitStack() as stack:
        blocks = reader.emit(sym.ceildiv(total, _FILLING_THREADS))
        first = reader(stack.enter_context(new_loop(blocks, GRID_AXES[0]))) * _FILLING_THREADS
        threads = reader.emit(sym.minimum(total - first, _FILLING_THREADS))
        digits = sym.digits(first + reader(stack.enter_context(new_loop(threads, THREAD_AXES[0]))), extents)
        counters = [reader(body(loop).arguments[0]) for loop in loops]
        moved = {old: new for old, new in zip(counters, digits, strict=True) if isinstance(old, sym.Expr)}
        place = reader.emit(sym.recombine(sym.substitute(offset, moved)))
        mapping: dict[ir.Value, ir.Value] = {}
        clone(defining_op(store.operands[0]), mapping)
        redirect(clone(store, mapping), buffer_of(store), place)
    statement.erase()


def _groups(kernel: ir.Operation) -> list[list[ir.Operation]]:
    groups: list[list[ir.Operation]] = []
    for statement in statements(body(kernel)):
        joined = [*groups[-1], statement] if groups else []
        is_one_block = not any(bound_loops(each, GRID_AXES) for each in (*joined[:1], statement))
        # A nest has no results, and so can always start a launch.
        if joined and is_one_block and (statement.name != "scf.for" or _fits(_shape(joined))):
            groups[-1] = joined
        else:
            groups.append([statement])
    return groups


def _shape(group: list[ir.Operation]) -> list[int]:
    """Where threads of a warp work together, the block is rounded up to whole warps of whole rows."""
    reader, shape = IndexReader(), [1, 1, 1]
    for loop in (loop for statement in group for loop in bound_loops(statement, THREAD_AXES)):
        if (extent := most_trips(loop, reader)) == math.inf:
            raise ScheduleError(
                f"the loop bound to {loop_thread(loop)} has {reader.trip_count(loop)} iterations, "
                "and a block's size must be known; split it first"
            )
        axis = THREAD_AXES.index(loop_thread(loop))
        shape[axis] = max(shape[axis], int(extent))
    reduces = any(loop_thread(x) == THREAD_AXES[0] for each in group for x in marked_loops(each, "reduce"))
    if reduces or any(nested(statement, "nvvm.mma.sync") for statement in group):
        x, y, z = shape
        shape[0] = x = -(-x // WARP) * WARP if x > WARP else 1 << (x - 1).bit_length()
        rows = WARP // math.gcd(x * z, WARP)
        shape[1] = -(-y // rows) * rows
    return shape


def _fits(shape: list[int]) -> bool:
    return math.prod(shape) <= MAX_THREADS and all(a <= b for a, b in zip(shape, MAX_BLOCK, strict=True))


def _wrap(group: list[ir.Operation], kernel: ir.Operation) -> None:
    """At the end of the kernel, so that all that is pure comes before the first launch."""
    if not _fits(shape := _shape(group)):
        raise ScheduleError(
            f"a block of {' x '.join(map(str, shape))} threads is past the GPU's limit of {MAX_THREADS}, "
            f"or of {MAX_BLOCK[2]} along z; bind shorter loops to threadIdx"
        )
    with ir.InsertionPoint(terminator(body(kernel))):
        end = new_region(BLOCK_SHAPE, INTS.encode(shape)).ref_operation
    for statement in group:
        statement.move_before(end)


def _check_bindings(launch: ir.Operation) -> None:
    for loop in bound_loops(launch, GRID_AXES + THREAD_AXES):
        if bound_around(loop, [axis := loop_thread(loop)]):
            raise ScheduleError(
                f"a loop bound to {axis} is inside another; only a block in shared memory can bind it again"
            )
        most = dict(zip(GRID_AXES, MAX_GRID, strict=True)).get(axis, math.inf)
        if (least := sym.interval(IndexReader().trip_count(loop))[0]) > most:
            raise ScheduleError(
                f"the loop bound to {axis} has {least:,} iterations, and a grid can have {most:,} blocks "
                "along that axis; split it, or bind it to blockIdx.x, which is the longest"
            )
        blocks = [outer.block for outer in (loop, *ancestors(loop)) if launch in ancestors(outer)]
        if axis in GRID_AXES and any(len(statements(block)) > 1 for block in blocks):
            raise ScheduleError(
                f"a block is computed outside the loop bound to {axis}, and a GPU's blocks can't wait for "
                "each other; compute it inside that loop, or at the root"
            )


def _adopt_buffers(launch: ir.Operation) -> None:
    """A launch of one block can keep on the chip what no other launch uses."""
    if bound_loops(launch, GRID_AXES):
        return
    for op in operations(launch.block):
        if op.name == "memref.alloc" and all(launch in ancestors(user) for user in users(op.result)):
            op.move_before(operations(body(launch))[0])
