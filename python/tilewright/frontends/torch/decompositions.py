"""Which of PyTorch's own decompositions run: those to Core ATen, except for the ops that have a converter."""

from collections.abc import Callable, Collection, MutableMapping
from typing import Any

import torch
from torch._decomp import get_decompositions

from tilewright.frontends.torch.survey import op_name

# Ops that Core ATen leaves whole, and that need no converter, since PyTorch can write them with others.
_FURTHER = (
    "affine_grid_generator",
    "col2im",
    "grid_sampler_2d",
    "im2col",
    "embedding_dense_backward",
    "native_batch_norm_backward",
    "native_group_norm_backward",
    "native_layer_norm_backward",
)


def adjusted(
    table: MutableMapping[Any, Callable[..., Any]], converted: Collection[str]
) -> MutableMapping[Any, Callable[..., Any]]:
    table.update(get_decompositions([getattr(torch.ops.aten, name) for name in _FURTHER]))
    for op in [op for op in table.keys() if op_name(op) in converted]:  # noqa: SIM118 (export's table is no dict)
        del table[op]
    return table
