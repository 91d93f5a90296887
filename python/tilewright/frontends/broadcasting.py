"""Numpy's broadcasting where a symbolic size may turn out to be 1. Graph ops only stretch a static 1."""

import functools
from collections.abc import Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph import contraction, ops
from tilewright.dialects.graph.declare import Kind
from tilewright.dialects.walk import producer
from tilewright.frontends.arrays import positions, take
from tilewright.frontends.values import Value, require_at_most
from tilewright.symbolic import Dim

# Attention scales and caps its scores before it adds a mask to them.
_STEPS_FROM_PRODUCT = 5


def _joint(names: set[str]) -> Dim:
    """What symbols broadcast to: the largest, or 0 if one is 0."""
    sizes = [sym.symbol(name) for name in sorted(names)]
    return sym.minimum(functools.reduce(sym.maximum, sizes), sym.product(sizes))  # type: ignore[arg-type]


def _may_stretch(size: Dim) -> bool:
    """A size that is worked out from others, such as past + seq, is taken to be meant in full."""
    return not isinstance(size, int) and (_is_at_most_one(size) or size == _joint(sym.symbol_names(size)))


def _is_at_most_one(size: Dim) -> bool:
    """As x[:1] is, whose size is min(1, n)."""
    return not isinstance(size, int) and sym.prove_nonnegative(1 - size)


def common_size(sizes: Sequence[Dim]) -> Dim:
    others = [size for size in dict.fromkeys(sizes) if size != 1] or [1]
    others = [size for size in others if not _is_at_most_one(size)] or others
    firm = [size for size in others if _is_at_most_one(size) or not _may_stretch(size)]
    return firm[0] if firm else _joint(sym.symbol_names(*others))


def stretched(x: Value, shape: Sequence[Dim | None]) -> Value:
    """Repeat each symbolic axis that turns out to be 1. Shapes line up at their ends; None skips an axis."""
    for axis, wanted in zip(reversed(range(x.rank)), reversed(shape), strict=False):
        size = x.shape[axis]
        if wanted is not None and wanted not in (1, size) and _may_stretch(size):
            x = repeated_if_one(x, axis, wanted)
    return x


def repeated_if_one(x: Value, axis: int, wanted: Dim) -> Value:
    """The call fails unless the axis turns out to have that size, or 1."""
    size = x.shape[axis]
    is_one = sym.maximum(1 - sym.maximum(size - 1, 1 - size), 0)
    problem = f"can't broadcast a size of {size} to {wanted}"
    require_at_most(size, sym.maximum(wanted, 1), problem)
    require_at_most(wanted, sym.maximum(size, wanted * is_one), problem)
    return take(x, positions(wanted) * (1 - is_one), axis)


def _is_scores(x: Value) -> bool:
    """Whether it comes straight from a product of two tensors of (batch, heads, rows, columns)."""
    op = None if x.elements is not None else producer(x.mlir)
    for _ in range(_STEPS_FROM_PRODUCT):
        if op is None or (declared := ops.declaration(op)) is None:
            return False
        if declared is contraction.matmul:
            return all(operand.type.rank > 3 for operand in op.operands)
        op = (
            producer(max(op.operands, key=lambda v: v.type.rank))
            if declared.kind is Kind.ELEMENTWISE
            else None
        )
    return False


def aligned(*values: Value, skip: int = 0) -> list[Value]:
    """The values, such that graph ops can broadcast them. The last `skip` axes are left alone.

    Attention's scores are never stretched, only the mask that meets them, so that they stay in one kernel.
    """
    shape: list[Dim | None] = [None] * skip
    for back in range(skip + 1, max(x.rank for x in values) + 1):
        having = [x for x in values if x.rank >= back and x.shape[-back] != 1]
        if len({x.shape[-back] for x in having}) < 2:
            shape.insert(0, None)
        else:
            shape.insert(0, common_size([x.shape[-back] for x in [*filter(_is_scores, having)] or having]))
    return [stretched(x, shape) for x in values]
