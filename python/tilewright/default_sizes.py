"""The sizes that running and tuning give the symbols that nobody else has."""

from collections.abc import Iterable

from tilewright import symbolic as sym
from tilewright.tensor_type import TensorType

DEFAULT_SIZE = 32
_DEFAULT_BATCH = 1


def default_sizes(inputs: Iterable[TensorType]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for tensor in inputs:
        for axis, dim in enumerate(tensor.shape):
            for name in sorted(sym.symbol_names(dim)):
                sizes.setdefault(name, _DEFAULT_BATCH if axis == 0 and tensor.rank > 1 else DEFAULT_SIZE)
    return sizes
