"""Register tile sizes, from a target's vector unit. Weight packing and the schedules must agree on them."""

import math

from tilewright.symbolic import Dim
from tilewright.targets.target import Target
from tilewright.tensor_type import accumulator, itemsize

# Each row of a tile needs a general register for its address.
_MAX_ROWS = 8
# So many independent sums hide the latency of a multiply-add. With one row, the columns must provide them.
SUMS_IN_FLIGHT = 8


def power_of_two(least: float) -> int:
    return 1 << max(math.ceil(least) - 1, 0).bit_length()


def lanes(target: Target, dtype: str) -> int:
    return target.vector_bytes // itemsize(accumulator(dtype))


def tile_columns(target: Target, dtype: str, columns: Dim, single_row: bool) -> int:
    """The width of a product's tile, and so of a packed panel: whole vectors, with little padding."""
    width, most = lanes(target, dtype), SUMS_IN_FLIGHT if single_row else target.vector_registers // 8
    if not isinstance(columns, int):
        return width * min(most, 2)
    needed = max(-(-columns // width), 1)
    panels = -(-needed // most)
    return width * -(-needed // panels)


def tile_rows(target: Target, dtype: str, columns: int) -> int:
    """As many rows of sums as fit beside one row of the panel and two broadcast values."""
    vectors = -(-columns // lanes(target, dtype))
    return min(max((target.vector_registers - vectors - 2) // vectors, 1), _MAX_ROWS)
