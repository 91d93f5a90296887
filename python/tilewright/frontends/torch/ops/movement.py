"""Ops that copy, reshape, reorder, repeat, pad and join."""

import itertools
from collections.abc import Sequence
from typing import Any

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    axes_of,
    axis_of,
    broadcast_to,
    concatenate,
    flipped,
    full,
    padded,
    sliced,
    transposed,
)
from tilewright.frontends.rearranging import tiled
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import as_value
from tilewright.frontends.torch.sizes import Number
from tilewright.frontends.training_marks import without_gradient
from tilewright.frontends.values import Value, apply, require_at_most
from tilewright.symbolic import Dim
from tilewright.tensor_type import itemsize


def _reshape(node: Node, x: Value, *_: Any) -> Value:
    return x.reshape(node.shape)


def _squeeze(node: Node, x: Value, dims: Sequence[int] | int) -> Value:
    # The rank is fixed at compile time, so a symbolic size must not turn out to be 1.
    for axis in axes_of([dims] if isinstance(dims, int) else dims, x.rank) if x.rank else ():
        if not isinstance(x.shape[axis], int) and node.example.ndim == x.rank:
            require_at_most(2, x.shape[axis], f"can't tell whether to squeeze {x.shape[axis]}")
    return x.reshape(node.shape)


def _reinterpret(node: Node, x: Value, _: Any) -> Value:
    expect(
        itemsize(x.dtype) == itemsize(node.dtype), f"can't view {x.dtype} as {node.dtype}, of another width"
    )
    return apply(elementwise.bitcast, x, dtype=node.dtype)


def _repeat(node: Node, x: Value, repeats: Sequence[Dim]) -> Value:
    return tiled(x.reshape((1,) * (len(repeats) - x.rank) + x.shape), repeats)


def _flip(node: Node, x: Value, dims: Sequence[int]) -> Value:
    return flipped(x, *axes_of(dims, x.rank)) if x.rank else x


def _concatenate(node: Node, values: Sequence[Value], dim: int) -> Value:
    # An empty vector may stand among tensors of any rank.
    parts = [as_value(x, node.dtype) for x in values if x.type.size != 0]
    return concatenate(parts, axis_of(dim, parts[0].rank)) if parts else full(node.shape, 0, node.dtype)


def _split(node: Node, x: Value, sizes: Sequence[Dim], dim: int) -> list[Value]:
    axis, starts = axis_of(dim, x.rank), itertools.accumulate([0, *sizes])
    return [sliced(x, {axis: (start, size, 1)}) for start, size in zip(starts, sizes, strict=False)]


def _pad(mode: str) -> Converter:
    def convert(node: Node, x: Value, amounts: Sequence[Dim], fill: Number = 0) -> Value:
        """The amounts come in pairs, from the last axis back."""
        untouched: list[Dim] = [0] * (x.rank - len(amounts) // 2)
        before, after = ([*untouched, *reversed(amounts[side::2])] for side in (0, 1))
        if mode == "constant":
            return padded(x, before, after, mode, as_value(fill, x.dtype))
        # What a negative amount crops can still be repeated on the other side.
        grown = padded(x, [sym.maximum(n, 0) for n in before], [sym.maximum(n, 0) for n in after], mode)
        cuts = zip(before, node.shape, strict=True)
        return sliced(grown, {axis: (sym.maximum(-n, 0), size, 1) for axis, (n, size) in enumerate(cuts)})

    return convert


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(["alias", "clone", "lift_fresh_copy"], lambda node, x: x),
    "detach": lambda node, x: without_gradient(x),
    "_to_copy": lambda node, x: as_value(x, node.dtype),
    "copy": lambda node, x, source, _: broadcast_to(as_value(source, x.dtype), x.shape),
    **dict.fromkeys(["view", "_unsafe_view", "unsqueeze"], _reshape),
    "squeeze.dim|dims": _squeeze,
    "view.dtype": _reinterpret,
    "permute": lambda node, x, dims: transposed(x, axes_of(dims, x.rank)),
    "expand": lambda node, x, _, implicit: broadcast_to(x, node.shape),
    "repeat": _repeat,
    "flip": _flip,
    "cat": _concatenate,
    "split_with_sizes": _split,
    "constant_pad_nd": _pad("constant"),
    **{f"reflection_pad{count}d": _pad("reflect") for count in (1, 2, 3)},
    **{f"replication_pad{count}d": _pad("edge") for count in (1, 2, 3)},
}
