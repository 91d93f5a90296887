"""Moves masks that are cheap to compute, such as a causal one, into the attention kernels that use them."""

from mlir import ir

from tilewright.dialects.graph import ops
from tilewright.dialects.graph.attention import SCORING
from tilewright.dialects.graph.movement import broadcast_to
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, is_unused, operations, producer, users
from tilewright.passes.registry import register
from tilewright.symbolic import Shape

_MOST_OPS = 10


@register("recompute-masks")
def recompute_masks(module: Module) -> None:
    """Give each attention its own copy of a mask's ops, so that no tensor of queries by keys is stored."""
    for function in functions(module).values():
        replaced: set[ir.Operation] = set()
        for scores in [op for op in operations(body(function)) if ops.declaration(op) in SCORING]:
            value, shape = scores.result, type_of(scores.result).shape
            while len(found := users(value)) == 1 and ops.is_elementwise(step := found[0]):
                for position, mask in enumerate(step.operands):
                    parts = None if mask == value else _parts(mask, _MOST_OPS)
                    if parts and type_of(step.result).shape == shape:
                        with ir.InsertionPoint(step), step.location:
                            step.operands[position] = _copied(mask, shape)
                        replaced.update(parts)
                value = step.result
        for op in reversed(operations(body(function))):
            if op in replaced and is_unused(op):
                op.erase()


def _is_square(value: ir.Value) -> bool:
    """Whether it varies along both the keys and the queries of a tile."""
    shape = type_of(value).shape
    return len(shape) >= 2 and 1 not in shape[-2:]


def _parts(value: ir.Value, most: int) -> list[ir.Operation] | None:
    """The few elementwise ops that make it of rows and columns, if that is how it is made."""
    if not _is_square(value):
        return []
    if (op := producer(value)) is None or not ops.is_elementwise(op) or most < 1:
        return None
    found = [op]
    for operand in op.operands:
        if (inner := _parts(operand, most - len(found))) is None:
            return None
        found += inner
    return found


def _copied(value: ir.Value, shape: Shape) -> ir.Value:
    """In the scores' own shape, since fusion leaves out an op whose result would be read many times."""
    if (op := producer(value)) is not None and _is_square(value):
        return ops.rebuild(op, *(_copied(operand, shape) for operand in op.operands))
    return value if type_of(value).rank == 0 else broadcast_to(value, shape=shape)
