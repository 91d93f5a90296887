"""Which convolutions `choose-layouts` has test for their padding, rather than read a padded copy."""

import math

from mlir import ir

from tilewright.dialects.graph import ops
from tilewright.dialects.types import type_of
from tilewright.schedule.tiling import estimate
from tilewright.targets import Target
from tilewright.targets.tiles import lanes
from tilewright.tensor_type import accumulator

# Tiles then lie within a row of results, and those at its ends are slow. So rows have to be long.
_ROW_PER_PAD = 12
# Filters that outgrow the cache are fetched again for each row.
_LONG_ROW = 64
# A test serves one run of channels. With few, it only pays if each number that is copied is little used.
_FEW_CHANNELS, _FEW_USES = 8, 128


def pads_in_place(conv: ir.Operation, target: Target) -> bool:
    attributes, result, w = ops.attributes(conv), type_of(conv.result), type_of(conv.operands[1])
    before, after, row = attributes["before"], attributes["after"], estimate(result.shape[-1])
    if all(amount == 0 for amount in (*before, *after)) or result.dtype != accumulator(result.dtype):
        return False
    filters, depth, *window = map(estimate, w.shape)
    filters //= attributes["groups"]
    uses = filters * math.prod(window) / math.prod(attributes["strides"])
    return (
        filters >= lanes(target, result.dtype)
        and row >= _ROW_PER_PAD * max(estimate(before[-1] + after[-1]), 2)
        and (row >= _LONG_ROW or estimate(w.nbytes) <= 2 * target.l2_bytes)
        and (depth >= _FEW_CHANNELS or uses <= _FEW_USES)
    )
