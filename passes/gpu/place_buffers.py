"""Gives each buffer that is not in registers its part of shared memory, or of the kernel's scratch memory.

Each becomes a view of a pool of bytes: one allocated at the start of its launch, and one before them all.
"""

import math

from mlir import ir
from mlir.dialects import memref

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.types import scalar_type
from tilewright.dialects.walk import ancestors, body, defining_op, nested, operations, replace, users
from tilewright.errors import ScheduleError
from tilewright.passes.gpu.launches import (
    GRID_AXES,
    PIPELINED,
    THREAD_AXES,
    accesses,
    block_shape,
    bound_around,
    buffer_of,
    gpu_of,
    grid_extent,
    in_symbols,
    launches_in,
    offset_of,
    scope_of,
    static_bytes,
)
from tilewright.passes.kernel.buffers import element_bytes, flat_type, shape_of
from tilewright.passes.registry import register
from tilewright.symbolic import Dim
from tilewright.targets import Target
from tilewright.targets.gpu import VECTOR_BYTES, Gpu

# An allocation, where its first slice starts, the bytes of a slice, and the loops that pick one.
Placement = tuple[ir.Operation, Dim, Dim, list[tuple[ir.Operation, Dim]]]


@register("place-buffers")
def place_buffers(module: Module, target: Target) -> None:
    """Put buffers in shared memory where they fit, and the rest in scratch memory."""
    for kernel in lowered_kernels(module):
        with kernel.location:
            if not (launches := launches_in(kernel)):
                continue
            scratch, between = (
                _Pool(kernel),
                [op for op in operations(body(kernel)) if op.name == "memref.alloc"],
            )
            for allocation in between:
                allocation.move_before(launches[0])
                scratch.add(allocation, {})
            for launch in launches:
                _place_in_launch(launch, scratch, gpu_of(target))
            scratch.emit([*between, *launches][0])


def _place_in_launch(launch: ir.Operation, scratch: "_Pool", gpu: Gpu) -> None:
    shared, reader = _Pool(launch.parent), IndexReader()
    for address in nested(launch, "loop.address"):
        first, last = map(defining_op, address.operands)
        _check_row(first, last, launch)
    for allocation in sorted(nested(launch, "memref.alloc"), key=lambda op: not _must_be_shared(op)):
        threads: dict[ir.Operation, Dim] = {
            loop: block_shape(launch)[axis] for axis, loop in bound_around(allocation, THREAD_AXES).items()
        }
        size = static_bytes(allocation.result)
        needed = (
            size
            if size == math.inf
            else shared.size + _whole_vectors(int(size)) * sym.product(threads.values())
        )
        if isinstance(needed, int) and needed <= gpu.shared_bytes:
            shared.add(allocation, threads)
        elif _must_be_shared(allocation):
            amount = "of a symbolic size" if size == math.inf else f"of {needed:,} bytes"
            raise ScheduleError(
                f"a block would need shared memory {amount}, and on {gpu.chip} it can have "
                f"{gpu.shared_bytes:,}; compute the shared blocks at an inner loop, or use smaller tiles"
            )
        else:
            blocks = bound_around(allocation, GRID_AXES).values()
            scratch.add(allocation, threads | {loop: grid_extent(loop, reader) for loop in blocks})
    shared.emit(operations(body(launch))[0])


def _check_row(first: ir.Operation, last: ir.Operation, launch: ir.Operation) -> None:
    """`ldmatrix` takes a row as one aligned vector of shared memory."""
    reader, lanes = IndexReader(), VECTOR_BYTES // element_bytes(first.result.type)
    start, end = reader(offset_of(first)), reader(offset_of(last))
    if (
        launch not in ancestors(defining_op(buffer_of(first)))
        or sym.mod(start, lanes)
        or end - start != lanes - 1
    ):
        raise ScheduleError(
            f"a tensor core's operands must be in shared memory, in rows that start at multiples of "
            f"{VECTOR_BYTES} bytes; cache_read them there, and compute_at a loop that is bound to blockIdx"
        )


def _must_be_shared(allocation: ir.Operation) -> bool:
    loaded = (value for op in accesses(allocation.result) for value in op.results)
    return scope_of(allocation) == "shared" or any(x.name == "loop.address" for v in loaded for x in users(v))


def _whole_vectors(size: Dim) -> Dim:
    return sym.ceildiv(size, VECTOR_BYTES) * VECTOR_BYTES


class _Pool:
    def __init__(self, kernel: ir.Operation):
        self.size: Dim = 0
        self._placed: list[Placement] = []
        self._reader = IndexReader()
        for symbol in nested(kernel, "loop.symbol"):
            self._reader(symbol.result)

    def add(self, allocation: ir.Operation, owners: dict[ir.Operation, Dim]) -> None:
        """Each iteration of the loops in `owners`, which have at most those extents, gets a slice."""
        (count,) = shape_of(allocation.result, self._reader)
        size = _whole_vectors(in_symbols(count) * element_bytes(allocation.result.type.element_type))
        self._placed.append((allocation, self.size, size, list(owners.items())))
        self.size += size * sym.product(owners.values())

    def emit(self, before: ir.Operation) -> None:
        if not self._placed:
            return
        reader = self._reader
        with ir.InsertionPoint(before):
            sizes = [] if isinstance(self.size, int) else [reader.emit(self.size)]
            pool = memref.alloc(flat_type(scalar_type("int8"), self.size), sizes, [])
        for allocation, start, size, owners in self._placed:
            for loop, extent in owners:
                start, size = start + size * reader(body(loop).arguments[0]), size * extent
            with ir.InsertionPoint(allocation):
                view = memref.view(allocation.result.type, pool, reader.emit(start), allocation.operands)
            if PIPELINED in allocation.attributes:
                defining_op(view).attributes[PIPELINED] = ir.UnitAttr.get()
            replace(allocation, view)
