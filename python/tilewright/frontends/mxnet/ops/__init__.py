"""The converter of each supported op, by the name that MXNet writes in a file."""

from tilewright.frontends.mxnet.node import Converter
from tilewright.frontends.mxnet.ops import (
    activations,
    arithmetic,
    indexing,
    layers,
    movement,
    reduction,
    window,
)

LOSSES = activations.LOSSES

CONVERTERS: dict[str, Converter] = {
    **LOSSES,
    **activations.CONVERTERS,
    **arithmetic.CONVERTERS,
    **indexing.CONVERTERS,
    **layers.CONVERTERS,
    **movement.CONVERTERS,
    **reduction.CONVERTERS,
    **window.CONVERTERS,
}
