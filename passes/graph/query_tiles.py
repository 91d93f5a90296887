"""Lays out the queries and the masks of a fused attention in tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import ops
from tilewright.dialects.graph.contraction import pack
from tilewright.dialects.graph.movement import broadcast_to, reshape, transpose
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import producer

# How many elementwise ops deep a mask is followed.
_MOST_STEPS = 8


@dataclass(frozen=True)
class QueryTiles:
    """Takes (..., queries, n) to (..., tiles, n, width)."""

    rank: int
    width: int

    def with_rank(self, x: ir.Value) -> ir.Value:
        shape = type_of(x).shape
        return x if len(shape) == self.rank else reshape(x, shape=(1,) * (self.rank - len(shape)) + shape)

    def of(self, x: ir.Value) -> ir.Value:
        return pack(ops.swapped(x), width=self.width)

    def of_mask(self, x: ir.Value) -> ir.Value:
        """It need only broadcast to the scores. One that is computed is computed in tiles to begin with."""
        return self._followed(x, range(self.rank - type_of(x).rank, self.rank), _MOST_STEPS)

    def _followed(self, x: ir.Value, places: Sequence[int], steps_left: int) -> ir.Value:
        """`places` has the scores' axis for each of x's. That of an axis of size 1 doesn't matter."""
        shape, op = type_of(x).shape, producer(x)
        spans = {place: size for place, size in zip(places, shape, strict=True) if size != 1}
        is_square = spans.keys() >= {self.rank - 2, self.rank - 1}
        if op is None or not (is_square and steps_left) or (declared := ops.declaration(op)) is None:
            return self._stored(x, places, spans)
        inner = type_of(op.operands[0]).shape if len(op.operands) else ()
        if declared is transpose:
            axes = ops.attributes(op)["axes"]
            return self._followed(
                op.operands[0], [places[axes.index(k)] for k in range(len(axes))], steps_left
            )
        if declared is reshape and [size for size in inner if size != 1] == list(spans.values()):
            kept = iter(spans)
            return self._followed(op.operands[0], [0 if n == 1 else next(kept) for n in inner], steps_left)
        if declared is not broadcast_to and not ops.is_elementwise(op):
            return self._stored(x, places, spans)
        operands = [
            self._followed(each, places[len(places) - type_of(each).rank :], steps_left - 1)
            for each in op.operands
        ]
        return operands[0] if declared is broadcast_to else ops.rebuild(op, *operands)

    def _stored(self, x: ir.Value, places: Sequence[int], spans: Mapping[int, sym.Dim]) -> ir.Value:
        if not places:
            return x
        if list(spans) != sorted(spans):
            x = transpose(x, axes=sorted(range(len(places)), key=places.__getitem__))
        *batch, queries, keys = shape = [spans.get(axis, 1) for axis in range(self.rank)]
        return reshape(x, shape=(*batch, 1, keys, 1)) if queries == 1 else self.of(reshape(x, shape=shape))
