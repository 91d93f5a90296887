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
    op, _, overloads = key.partition(".")
    for overload in (overloads or "default").split("|"):
        yield key if op == "higher_order" else f"aten.{op}.{overload}"


CONVERTERS: dict[str, Converter] = {
    name: converter
    for family in _FAMILIES
    for key, converter in family.CONVERTERS.items()
    for name in _full_names(key)
}
