"""Decides, by op kind, which graph ops share a kernel."""

import heapq
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from mlir import ir

from tilewright.dialects.graph import constants, ops
from tilewright.dialects.graph.attention import SCORING, WEIGHING
from tilewright.dialects.graph.contraction import matmul_packed
from tilewright.dialects.graph.conv_gradients import conv_filter_gradient
from tilewright.dialects.graph.declare import Kind
from tilewright.dialects.graph.movement import only_splits, reshape, transpose
from tilewright.dialects.graph.pool_gradients import window_put, window_spread
from tilewright.dialects.graph.reduction import layer_norm, layer_norm_gradient, log_softmax, softmax
from tilewright.dialects.graph.variants import choose
from tilewright.dialects.graph.window import conv_depthwise, conv_packed, conv_padded
from tilewright.dialects.graph.winograd import conv_winograd, winograd_input
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import producer, users
from tilewright.schedule.tiling import estimate
from tilewright.symbolic import prove_nonnegative

# Bounds a kernel's size, and the depth of the expressions in it.
_MAX_OPS = 48
_READ_IN_VECTORS = (
    conv_depthwise,
    conv_filter_gradient,
    conv_winograd,
    window_put,
    window_spread,
    winograd_input,
)
# These walk each row several times.
_READ_IN_ROWS = (layer_norm, layer_norm_gradient, log_softmax, softmax)
_MOST_PLANES = 4
# A product with so many rows, terms and columns gains more from a copy of its left operand than that costs.
_WORTH_A_COPY = 192


@dataclass(eq=False)
class _Group:
    members: list[ir.Operation] = field(default_factory=list)


@dataclass(frozen=True)
class _Place:
    """Where in a kernel a value is computed."""

    group: _Group
    # Values at the same site are read at the same indices, so one computation serves all their uses.
    site: Hashable = None
    # Whether an element is asked for many times. Arithmetic there would be repeated.
    repeated: bool = False


def partition(block_ops: Sequence[ir.Operation]) -> list[list[ir.Operation]]:
    """Groups of ops in program order. Only the last op of a group is used outside it.

    A reshape that is in no group is a view of memory, and costs nothing.
    """
    position = {op: index for index, op in enumerate(block_ops)}
    places: dict[ir.Operation, _Place] = {}
    groups = []

    def start(members: list[ir.Operation]) -> None:
        groups.append(_Group(members))
        places.update(dict.fromkeys(members, _Place(groups[-1])))

    for op in block_ops:
        if _kind(op) in (Kind.REDUCTION, Kind.ANCHOR):
            members = _with_epilogue(op, block_ops, position, places)
            if (scores := _group_of_scores(op, places)) is not None:
                groups.remove(scores)
                members = scores.members + members
            start(members)
    for op in reversed(block_ops):
        if _kind(op) is None or op in places:
            continue
        if (place := _place_among_users(op, places)) is not None:
            place.group.members.append(op)
            places[op] = place
        elif ops.declaration(op) is not reshape:
            start([op])
    ordered = [_without_views(sorted(group.members, key=position.__getitem__)) for group in groups]
    return sorted(ordered, key=lambda members: position[members[-1]])


def _kind(op: ir.Operation) -> Kind | None:
    """None for an op that is in no kernel."""
    declared = ops.declaration(op)
    return None if declared is None or declared is choose else declared.kind


def _group_of_scores(op: ir.Operation, places: dict[ir.Operation, _Place]) -> _Group | None:
    """The two halves of an attention share a kernel."""
    source = producer(op.operands[0]) if ops.declaration(op) in WEIGHING else None
    if source is None or source not in places or len(users(source.result)) != 1:
        return None
    group = places[source].group
    return group if ops.declaration(group.members[0]) in SCORING and group.members[-1] == source else None


def _with_epilogue(
    anchor: ir.Operation,
    block_ops: Sequence[ir.Operation],
    position: dict[ir.Operation, int],
    taken: dict[ir.Operation, _Place],
) -> list[ir.Operation]:
    """The longest run of elementwise users that leaves just one value for the rest of the graph."""
    shape, members, closed = type_of(anchor.result).shape, [anchor], 1
    waiting: list[int] = []
    while len(members) < _MAX_OPS:
        next_users = {position[user] for user in users(members[-1].result)}
        for index in next_users.difference(waiting):
            heapq.heappush(waiting, index)
        if not waiting:
            break
        op = block_ops[heapq.heappop(waiting)]
        if _kind(op) is not Kind.ELEMENTWISE or op in taken or type_of(op.result).shape != shape:
            break
        members.append(op)
        if not waiting:
            closed = len(members)
    return members[:closed]


def _place_among_users(op: ir.Operation, places: dict[ir.Operation, _Place]) -> _Place | None:
    found = {_place_of_operand(use.owner.operation, use.operand_number, places) for use in op.result.uses}
    place = found.pop() if len(found) == 1 else None
    if place is None or len(place.group.members) >= _MAX_OPS:
        return None
    if ops.declaration(op) is reshape and not only_splits(
        type_of(op.operands[0]).shape, type_of(op.result).shape
    ):
        return None
    anchor = place.group.members[0]
    if (place.repeated or ops.declaration(anchor) in _READ_IN_ROWS) and would_be_gathered(op, anchor):
        return None
    return place if _kind(op) is Kind.STRIDED or not place.repeated else None


def would_be_gathered(op: ir.Operation, anchor: ir.Operation) -> bool:
    """Whether the anchor would walk a transposed operand across its rows, several times over."""
    if ops.declaration(op) is not transpose or ops.attributes(op)["axes"][-1] == type_of(op.result).rank - 1:
        return False
    if ops.declaration(anchor) is matmul_packed:
        # Each term of a sum would be in a cache line of its own, which few of a cache's sets can take.
        sizes = type_of(op.result).shape[-2:] + type_of(anchor.result).shape[-1:]
        return all(estimate(size) >= _WORTH_A_COPY for size in sizes)
    if ops.declaration(anchor) in (conv_packed, conv_padded):
        # It loads number by number, and can follow a few planes, such as colours, side by side. Planes of
        # unknown size would need a register each for every row of a tile.
        _, *plane, planes = type_of(op.result).shape
        return not (prove_nonnegative(_MOST_PLANES - planes) and all(isinstance(n, int) for n in plane))
    return ops.declaration(anchor) in _READ_IN_VECTORS + _READ_IN_ROWS


def _place_of_operand(user: ir.Operation, number: int, places: dict[ir.Operation, _Place]) -> _Place | None:
    if (place := places.get(user)) is None:
        return None
    kind, operand, result = _kind(user), type_of(user.operands[number]), type_of(user.result)
    if kind is Kind.ELEMENTWISE and operand.shape == result.shape:
        return place
    # That n*m is at least n can't be proved, since m may be 0.
    shrinks = operand.rank == result.rank and all(
        b in (a, 1) for a, b in zip(operand.shape, result.shape, strict=True)
    )
    stretched = not (kind is Kind.INJECTIVE or shrinks or prove_nonnegative(operand.size - result.size))
    return _Place(place.group, (user, number), place.repeated or stretched or kind is Kind.ANCHOR)


def _without_views(members: list[ir.Operation]) -> list[ir.Operation]:
    """Leave reshapes of the kernel's inputs outside, so that more kernels come out equal."""
    kept: dict[ir.Value, ir.Operation] = {}
    for op in members:
        if ops.declaration(op) is not reshape or op.operands[0] in kept or is_scalar(op.operands[0]):
            kept[op.result] = op
    return list(kept.values())


def is_scalar(value: ir.Value) -> bool:
    """Such a constant is copied into each kernel that uses it."""
    return constants.scalar_value(value) is not None
