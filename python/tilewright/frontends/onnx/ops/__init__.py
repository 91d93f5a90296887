"""The converter of each supported op, by its ONNX name."""

from tilewright.frontends.onnx.node import Converter
from tilewright.frontends.onnx.ops import (
    activations,
    contraction,
    creation,
    elementwise,
    indexing,
    movement,
    normalization,
    reduction,
    window,
)

CONVERTERS: dict[str, Converter] = {
    **activations.CONVERTERS,
    **contraction.CONVERTERS,
    **creation.CONVERTERS,
    **elementwise.CONVERTERS,
    **indexing.CONVERTERS,
    **movement.CONVERTERS,
    **normalization.CONVERTERS,
    **reduction.CONVERTERS,
    **window.CONVERTERS,
}
