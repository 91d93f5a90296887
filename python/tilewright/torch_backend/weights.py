"""Tells whether the weights that were compiled in as constants are still the model's."""

import weakref

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from tilewright.frontends.torch.tensors import as_array

# A write through `.data` or numpy leaves no mark on a tensor, so some of its elements are compared too.
_COMPARED_WHOLE = 1024
_SAMPLES = 16


class Watch:
    """One weight as it was. This keeps its memory alive, so that no other tensor can take the address."""

    def __init__(self, weight: torch.Tensor):
        self._weight, self._marks = weakref.ref(weight), _marks(weight)
        elements = as_array(weight).transpose(np.argsort(weight.stride())[::-1])
        if elements.size > _COMPARED_WHOLE and elements.flags.c_contiguous:
            # One more than a round number, so that the samples of a matrix fall in different columns.
            elements = elements.reshape(-1)[:: elements.size // _SAMPLES + 1]
        self._samples, self._seen = elements, elements.tobytes()
        self.address, self.was_stepped = weight.data_ptr(), False
        _watches.add(self)

    @property
    def is_alive(self) -> bool:
        return self._weight() is not None

    def has_changed(self, weight: torch.Tensor) -> bool:
        return self.was_stepped or _marks(weight) != self._marks or self._samples.tobytes() != self._seen


def _marks(weight: torch.Tensor) -> tuple[int, int]:
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


_watches = weakref.WeakSet[Watch]()


def _after_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """A fused optimizer leaves no mark either, and may change just a few rows."""
    if watches := list(_watches):
        # Any optimizer of the process comes here, and a sparse parameter has no address.
        dense = (p for group in optimizer.param_groups for p in group["params"] if p.layout == torch.strided)
        stepped = {p.data_ptr() for p in dense if p.grad is not None}
        for watch in watches:
            watch.was_stepped |= watch.address in stepped


register_optimizer_step_post_hook(_after_step)
