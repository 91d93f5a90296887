"""Puts a barrier wherever one statement could meet what another did in a different thread."""

from mlir import ir
from mlir.dialects import gpu

from tilewright.dialects.loop.ops import loop_thread
from tilewright.dialects.module import Module
from tilewright.dialects.walk import body, defining_op, nested, operations
from tilewright.passes.gpu.launches import PIPELINED, THREAD_AXES, UNIFORM, all_launches, buffer_of
from tilewright.passes.registry import register

# A buffer, whether it is written, and the number of the statement.
Touch = tuple[ir.Value, bool, int]


@register("place-barriers")
def place_barriers(module: Module) -> None:
    """Order the accesses of a block's threads to the memory that they share. It follows map-threads."""
    for launch in all_launches(module):
        for loop in nested(launch, "scf.for"):
            if loop_thread(loop) == THREAD_AXES[-1]:
                with launch.location:
                    _Placer().place(body(loop), frozenset())


class _Placer:
    def __init__(self) -> None:
        self._statements: list[ir.Operation] = []

    def place(self, block: ir.Block, pending: frozenset[Touch]) -> frozenset[Touch]:
        """`pending` is what has been done since the last barrier, before the block and then after it."""
        for op in operations(block):
            touches = self._touches(op)
            if op.name == "gpu.barrier" or (op.name == "scf.execute_region" and nested(op, "gpu.barrier")):
                pending = frozenset()
            elif any(_conflict(a, b) for a in touches for b in pending):
                gpu.barrier(ip=ir.InsertionPoint(op))
                pending = frozenset()
            if _is_shared_loop(op):
                # The second time, an iteration follows the end of another. The loop may not turn at all.
                pending |= self.place(body(op), self.place(body(op), frozenset()))
            else:
                pending |= touches
        return pending

    def _touches(self, op: ir.Operation) -> frozenset[Touch]:
        if _is_shared_loop(op):
            return frozenset().union(*map(self._touches, operations(body(op))))
        if op.name != "scf.if":
            return frozenset()
        if op not in self._statements:
            self._statements.append(op)
        return frozenset(
            (buffer_of(access), access.name == "memref.store", self._statements.index(op))
            for access in nested(op, "memref.load", "memref.store")
            if not _needs_no_barrier(defining_op(buffer_of(access)))
        )


def _is_shared_loop(op: ir.Operation) -> bool:
    return op.name == "scf.for" and UNIFORM in op.attributes


def _needs_no_barrier(buffer: ir.Operation) -> bool:
    return buffer.name == "memref.alloca" or PIPELINED in buffer.attributes


def _conflict(a: Touch, b: Touch) -> bool:
    """A statement never meets itself: a schedule gives each element of a block to one thread."""
    return bool(a[0] == b[0]) and (a[1] or b[1]) and a[2] != b[2]
