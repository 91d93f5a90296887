"""Convolution and pooling, on tensors of (batch, channels, *space).

A setting is one integer for all spatial axes, or has an entry for each. An entry of `padding` is one
amount for both sides, or a pair (before, after).
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, movement
from tilewright.dialects.graph import window as windowed
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.dialects.graph.ops import converted
from tilewright.dialects.types import type_of
from tilewright.graph.expr import as_dims, operator
from tilewright.graph.ops.arguments import as_integer, describe, shape_of, tensor, tensors
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS, accumulator

Steps: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | tuple[int, int]]
_Geometry: TypeAlias = dict[str, Sequence[Dim]]


def _per_axis(x: ir.Value, name: str, setting: Any) -> list[Any]:
    count = len(shape_of(x)) - 2
    expect(count > 0, f"expected a tensor of (batch, channels, *space), not {describe(x)}")
    entries = list(setting) if isinstance(setting, list | tuple) else [setting] * count
    expect(len(entries) == count, f"{name} must have {count} entries for {describe(x)}, not {len(entries)}")
    return entries


def _geometry(x: ir.Value, padding: Padding, **settings: Steps) -> _Geometry:
    pairs = [p if isinstance(p, list | tuple) else (p, p) for p in _per_axis(x, "padding", padding)]
    expect(
        all(len(pair) == 2 for pair in pairs), "an entry of padding is an amount or a pair (before, after)"
    )
    geometry: _Geometry = {
        name: [as_integer(entry, name) for entry in _per_axis(x, name, setting)]
        for name, setting in settings.items()
    }
    geometry["before"], geometry["after"] = (as_dims([pair[side] for pair in pairs]) for side in (0, 1))
    return geometry


@operator
def conv(
    x: ir.Value,
    weight: ir.Value,
    strides: Steps = 1,
    padding: Padding = 0,
    dilations: Steps = 1,
    groups: int = 1,
) -> ir.Value:
    """Convolve along any number of axes with a weight of (filters, channels / groups, *window)."""
    geometry = _geometry(x, padding, strides=strides, dilations=dilations)
    return windowed.conv(*tensors("conv", x, weight), groups=as_integer(groups, "groups"), **geometry)


def _pool(op: GraphOp, x: ir.Value, geometry: _Geometry) -> ir.Value:
    """The ops take an entry for every axis."""
    leading = len(shape_of(x)) - len(geometry["window"])
    neutral = {name: 0 if name in ("before", "after") else 1 for name in geometry}
    return op(x, **{name: [*[neutral[name]] * leading, *row] for name, row in geometry.items()})


@operator
def max_pool(
    x: ir.Value, window: Steps, strides: Steps | None = None, padding: Padding = 0, dilations: Steps = 1
) -> ir.Value:
    """The maximum of each window. By default the windows don't overlap."""
    steps = window if strides is None else strides
    return _pool(
        windowed.window_max, x, _geometry(x, padding, window=window, strides=steps, dilations=dilations)
    )


@operator
def avg_pool(
    x: ir.Value,
    window: Steps,
    strides: Steps | None = None,
    padding: Padding = 0,
    count_include_pad: bool = False,
) -> ir.Value:
    """The mean of each window. By default the windows don't overlap, and padding doesn't count."""
    geometry = _geometry(
        x, padding, window=window, strides=window if strides is None else strides, dilations=1
    )
    dtype = type_of(x).dtype
    expect(dtype in FLOATS, f"avg_pool is not defined on {dtype}, only on floats")
    wide = accumulator(dtype)
    sums = _pool(windowed.window_sum, converted(x, wide), geometry)
    if count_include_pad or all(amount == 0 for amount in (*geometry["before"], *geometry["after"])):
        counts = tensor(sym.product(geometry["window"]), wide)
    else:
        counts = _pool(
            windowed.window_sum, movement.broadcast_to(tensor(1, wide), shape=shape_of(x)[2:]), geometry
        )
    return converted(elementwise.divide(sums, counts), dtype)
