"""Makes up the inputs that a command line doesn't give."""

from collections.abc import Mapping

import numpy as np

from tilewright import symbolic as sym
from tilewright.cli.arrays import saved_dtype
from tilewright.default_sizes import default_sizes
from tilewright.dimension_names import expect_dimension
from tilewright.errors import Error
from tilewright.runtime.memory import Array
from tilewright.tensor_type import FLOATS, TensorType
from tilewright.value_types import plain_symbol


def make_inputs(
    types: Mapping[str, TensorType], given: Mapping[str, Array], dims: Mapping[str, int]
) -> tuple[dict[str, Array], dict[str, int]]:
    """Every input, and the sizes that were chosen for the symbols that `given` and `dims` leave open."""
    for name in sorted(given.keys() - types.keys()):
        raise Error(f'there is no input "{name}"; the inputs are {", ".join(types) or "none"}')
    defaults = default_sizes(types.values())
    for name in sorted(dims):
        expect_dimension(name, defaults)
    decided = _decided_sizes(types, given, dims)
    random = np.random.default_rng(0)
    inputs = {
        name: _as_saved(given[name], tensor)
        if name in given
        else _random_array(tensor, defaults | decided, random)
        for name, tensor in types.items()
    }
    return inputs, {name: size for name, size in defaults.items() if name not in decided}


def _as_saved(array: Array, wanted: TensorType) -> Array:
    """A type that numpy's files have no name for is saved as bytes of no type."""
    return array.view(wanted.dtype) if array.dtype == saved_dtype(wanted.dtype) else array


def _decided_sizes(
    types: Mapping[str, TensorType], given: Mapping[str, Array], dims: Mapping[str, int]
) -> dict[str, int]:
    """The executable refuses arrays that don't fit or that disagree, but it never sees `dims`."""
    sizes = dict(dims)
    for name, array in given.items():
        for symbol, size in zip(map(plain_symbol, types[name].shape), array.shape, strict=False):
            if symbol is None:
                continue
            if dims.get(symbol, size) != size:
                raise Error(f'{symbol} is {dims[symbol]} by --dim, but {size} in the input "{name}"')
            sizes.setdefault(symbol, size)
    return sizes


def _random_array(tensor: TensorType, sizes: Mapping[str, int], random: np.random.Generator) -> Array:
    shape = TensorType(tuple(sym.evaluate(dim, sizes) for dim in tensor.shape), tensor.dtype).static_shape
    if tensor.dtype in FLOATS:
        return random.standard_normal(shape, np.float32).astype(tensor.dtype, copy=False)
    # Integers may be token ids, type ids or a mask. 0 and 1 are valid as all three.
    return random.integers(0, 2, shape, np.uint8).astype(tensor.dtype)
