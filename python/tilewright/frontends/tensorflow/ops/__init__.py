"""The converter of each supported op, by its TensorFlow name."""

from tilewright.frontends.tensorflow.node import Converter
from tilewright.frontends.tensorflow.ops import (
    contraction,
    control,
    creation,
    elementwise,
    image,
    indexing,
    lists,
    movement,
    reduction,
    searching,
    slicing,
    variables,
    window,
)

# These hand on whatever they are given, even what is absent.
ROUTING = control.CONVERTERS
# These take variables or lists. All other converters only ever get tensors.
STATEFUL = lists.CONVERTERS | variables.CONVERTERS

CONVERTERS: dict[str, Converter] = {
    **ROUTING,
    **STATEFUL,
    **contraction.CONVERTERS,
    **creation.CONVERTERS,
    **elementwise.CONVERTERS,
    **image.CONVERTERS,
    **indexing.CONVERTERS,
    **movement.CONVERTERS,
    **reduction.CONVERTERS,
    **searching.CONVERTERS,
    **slicing.CONVERTERS,
    **window.CONVERTERS,
}
