"""Moves reshapes and transposes down past the ops that don't mind them.

Opposite ones then meet and cancel, and elementwise ops end up next to the product that they can fuse with.
"""

from collections.abc import Sequence

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import ops
from tilewright.dialects.graph.indexing import take
from tilewright.dialects.graph.movement import (
    broadcast_to,
    concat,
    pad,
    reshape,
    reshape_groups,
    strided_slice,
    transpose,
)
from tilewright.dialects.graph.pool_gradients import window_argmax, window_put, window_spread, window_take
from tilewright.dialects.graph.reduction import reduce_max, reduce_mean, reduce_min, reduce_prod, reduce_sum
from tilewright.dialects.graph.window import window_max, window_sum
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import users
from tilewright.passes.graph import simplify
from tilewright.passes.graph.rewrite import Rules, Sweep, elementwise_ops, rewrite
from tilewright.passes.registry import register
from tilewright.symbolic import Dim, Shape

# Enough for the steps of a cubic resizing.
_LOOK_AHEAD = 24


@register("sink-views")
def sink_views(module: Module) -> None:
    """Move reshapes and transposes past elementwise ops, reductions, pooling, padding, takes and joins."""
    rules: Rules = [
        *simplify.RULES,
        (elementwise_ops(), _past_broadcast),
        (elementwise_ops(), _past_elementwise),
        ([pad, strided_slice, window_max, window_sum], _past_axis_by_axis),
        ([reduce_sum, reduce_prod, reduce_max, reduce_min, reduce_mean], _past_reduction),
        ([window_argmax, window_take, window_put, window_spread], _past_pool_gradient),
        ([take], _past_take),
        ([concat], _past_concat),
    ]
    rewrite(module, rules)


def _source(value: ir.Value) -> ir.Value:
    while (view := ops.produced_by(value, reshape, transpose)) is not None:
        value = view.operands[0]
    return value


def _inverse(axes: Sequence[int]) -> list[int]:
    return [axes.index(axis) for axis in range(len(axes))]


def _past_broadcast(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """An elementwise op broadcasts by itself. A broadcast has no layout, so it must not decide the op's."""
    views = [ops.produced_by(operand, broadcast_to) for operand in op.operands]
    if all(view is None for view in views):
        return None
    result = ops.rebuild(
        op, *(x if view is None else view.operands[0] for x, view in zip(op.operands, views, strict=True))
    )
    return result if result.type == op.result.type else broadcast_to(result, shape=type_of(op.result).shape)


def _past_elementwise(op: ir.Operation, sweep: Sweep) -> ir.Value | None:
    """Follow the operand that is computed last. The others are in memory by then, in any layout."""
    shape = type_of(op.result).shape
    whole = [operand for operand in op.operands if type_of(operand).shape == shape]
    leader = max(whole, key=lambda operand: sweep.depth(_source(operand)), default=None)
    view = leader and ops.produced_by(leader, reshape, transpose)
    if view is None or sweep.depth(_source(leader)) <= 1:
        return None
    inner = view.operands[0]
    aligned = [(1,) * (len(shape) - t.rank) + t.shape for t in map(type_of, op.operands)]
    is_reshape = ops.declaration(view) is reshape
    shapes = [_before_reshape(own, shape, type_of(inner).shape) for own in aligned] if is_reshape else aligned
    if None in shapes:
        return None

    def undo(operand: ir.Value, own: Shape | None) -> ir.Value:
        if operand == leader or type_of(operand).rank == 0:
            return inner if operand == leader else operand
        operand = reshape(operand, shape=own)
        return operand if is_reshape else transpose(operand, axes=_inverse(ops.attributes(view)["axes"]))

    return ops.rebuild(view, ops.rebuild(op, *map(undo, op.operands, shapes)))


def _before_reshape(own: Shape, outer: Shape, inner: Shape) -> Shape | None:
    """The shape that broadcasts to `inner` as `own` does to `outer`, if there is one."""
    result: list[Dim] = []
    for before, after in reshape_groups(inner, outer):
        part = own[after.start : after.stop]
        if sym.product(part) == 1:
            result += [1] * len(before)
        elif part == outer[after.start : after.stop]:
            result += inner[before.start : before.stop]
        else:
            return None
    return tuple(result)


def _transposed(value: ir.Value) -> tuple[ir.Value, tuple[int, ...]] | None:
    view = ops.produced_by(value, transpose)
    return view and (view.operands[0], ops.attributes(view)["axes"])


def _past_axis_by_axis(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """For ops whose every attribute has one entry an axis."""
    first, *others = op.operands
    if (found := _transposed(first)) is None:
        return None
    inner, axes = found
    return _rebuilt_before(op, axes, inner, *others)


def _rebuilt_before(op: ir.Operation, axes: Sequence[int], *operands: ir.Value) -> ir.Value:
    permuted = {key: [entries[k] for k in _inverse(axes)] for key, entries in ops.attributes(op).items()}
    return transpose(ops.rebuild(op, *operands, **permuted), axes=axes)


def _past_pool_gradient(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """The last operand comes from the way forward, whose layout the way back should have too."""
    if (found := _transposed(list(op.operands)[-1])) is None:
        return None
    axes = found[1]
    moving = [axis for axis, size in zip(axes, ops.attributes(op)["window"], strict=True) if size != 1]
    if moving != sorted(moving) and ops.declaration(op) is not window_spread:
        return None  # A window's elements would get other numbers, and another would be first in a tie.
    return _rebuilt_before(op, axes, *(transpose(x, axes=_inverse(axes)) for x in op.operands))


def _past_reduction(op: ir.Operation, _: Sweep) -> ir.Value | None:
    if (found := _transposed(op.operands[0])) is None:
        return None
    inner, axes = found
    return transpose(
        ops.rebuild(op, inner, axes=sorted(axes[k] for k in ops.attributes(op)["axes"])), axes=axes
    )


def _past_take(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """As resizing has. Not onto the last axis, where whole vectors could no longer be taken."""
    x, indices = op.operands
    if (found := _transposed(x)) is None or type_of(indices).rank != 1:
        return None
    inner, axes = found
    axis = axes[ops.attributes(op)["axis"]]
    if axis == len(axes) - 1 or not _leads_to_a_transpose(op):
        return None
    return transpose(take(inner, indices, axis=axis), axes=axes)


def _leads_to_a_transpose(op: ir.Operation) -> bool:
    """If none is there to cancel it, a transpose had better come before the tensor grows."""
    passable = {take, concat, pad, *elementwise_ops()}
    for _ in range(_LOOK_AHEAD):
        if ops.declaration(op) not in passable or not (after := users(op.result)):
            break
        op = after[0]
    return ops.declaration(op) is transpose


def _past_concat(op: ir.Operation, _: Sweep) -> ir.Value | None:
    a, b = map(_transposed, op.operands)
    if a is None or b is None or a[1] != b[1]:
        return None
    return transpose(concat(a[0], b[0], axis=a[1][ops.attributes(op)["axis"]]), axes=a[1])
