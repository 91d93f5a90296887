"""The converter of each supported op, by its name in `torch.ops`.

A family's table has short keys: "add.Tensor|Scalar" for two overloads in `aten`, and "relu" for the default.
"""

from collections.abc import Iterator

from tilewright.frontends.torch.node import Converter
from tilewright.frontends.torch.ops import (
    attention,
    contraction,
    control,
    creation,
    elementwise,
    gradients,
    indexing,
    movement,
    normalization,
    pooling,
    recurrent,
    reduction,
    resampling,
    scatter,
    strided,
)

_FAMILIES = (
    attention,
    contraction,
    control,
    creation,
    elementwise,
    gradients,
    indexing,
    movement,
    normalization,
    pooling,
    recurrent,
    reduction,
    resampling,
    scatter,
    strided,
)


def _full_names(key: str) -> Iterator[str]:
    space, _, rest = key.rpartition("::")
    op, _, overloads = rest.partition(".")
    for overload in (overloads or "default").split("|"):
        yield f"{space}.{op}" if space == "higher_order" else f"{space or 'aten'}.{op}.{overload}"


CONVERTERS: dict[str, Converter] = {
    name: converter
    for family in _FAMILIES
    for key, converter in family.CONVERTERS.items()
    for name in _full_names(key)
}
