"""Keeps the length of a sequence symbolic through a recurrent layer.

PyTorch finds such a layer's shapes by running each step, which fixes their number. While we trace, the
layer is an op of our own with the same arguments, whose shapes take no steps to find.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

LAYERS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_library = torch.library.Library("tilewright", "FRAGMENT")


def _shapes(x: torch.Tensor, first: Any, *arguments: Any) -> tuple[torch.Tensor, ...]:
    state, bidirectional = first if isinstance(first, list | tuple) else [first], arguments[-2]
    outputs = x.new_empty((*x.shape[:2], state[0].shape[-1] * (1 + bidirectional)))
    return outputs, *(each.new_empty(each.shape) for each in state)


for _name in LAYERS:
    _signature = str(getattr(torch.ops.aten, _name).input._schema).partition("(")
    _library.define(_name + "".join(_signature[1:]))
    torch.library.register_fake(f"tilewright::{_name}", _shapes, lib=_library)
    _library.impl(_name, getattr(torch.ops.aten, _name).input, "CPU")


class WholeSequences(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        for name in LAYERS:
            # The other overload takes a packed sequence, and has its flag `has_biases` one place later.
            if function is getattr(torch, name) and not kwargs and isinstance(args[3], bool):
                return getattr(torch.ops.tilewright, name)(*args)
        return function(*args, **kwargs or {})
