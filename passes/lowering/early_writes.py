"""Moves each write, with the kernel that makes its values, up to where it can first run.

A weight is then updated while its gradient is in cache, and the next gradient takes that one's memory.
"""

from collections.abc import Iterable

from mlir import ir

from tilewright.dialects.graph import checks, constants, in_place, structure
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import body, operations, producer
from tilewright.passes.lowering.aliases import readers, viewed
from tilewright.value_types import sizes_of

# These run no code.
_FREE = ("graph.reshape", *constants.NAMES, structure.TUPLE)


def move_writes_up(function: ir.Operation) -> None:
    """No write passes an op that can fail or has an effect, so a failure stops the same writes."""
    steps = operations(body(function))
    if all(op.name != in_place.WRITE for op in steps):
        return
    barrier: ir.Operation | None = None
    last_write: ir.Operation | None = None
    for op in steps:
        if op.name == in_place.WRITE and in_place.is_whole(op):
            kernel, others = producer(viewed(op.operands[1])), readers(op.operands[0])
            if kernel is not None and kernel.name == "func.call":
                _move_up(kernel, [barrier, *others])
            _move_up(op, [barrier, *others])
            if last_write is None or last_write.is_before_in_block(op):
                last_write = op
        elif op.name in checks.NAMES:
            _move_up(op, [barrier, last_write])
            barrier = op
        elif op.name not in ("func.call", *_FREE) and not _is_static_shape(op):
            barrier = op


def _is_static_shape(op: ir.Operation) -> bool:
    return op.name == "graph.shape" and all(isinstance(n, int) for n in sizes_of(value_type(op.result)))


def _move_up(op: ir.Operation, after: Iterable[ir.Operation | None]) -> None:
    """To just after the last of these and of its operands' producers, of those that now come before it."""
    barrier, *_ = limits = list(after)
    for source in map(producer, op.operands):
        if source is not None and (source.name in _FREE or _is_static_shape(source)):
            _move_up(source, [barrier])
        limits.append(source)
    latest = None
    for limit in limits:
        if (
            limit is not None
            and limit.is_before_in_block(op)
            and (latest is None or latest.is_before_in_block(limit))
        ):
            latest = limit
    if latest is not None:
        op.move_after(latest)
    elif (first := op.block.operations[0].operation) != op:
        op.move_before(first)
