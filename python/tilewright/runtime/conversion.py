"""From whatever a caller passes for a tensor to an array that compiled code can read."""

from typing import Any

import numpy as np

from tilewright.errors import Error
from tilewright.runtime.dlpack import from_dlpack
from tilewright.runtime.memory import Array
from tilewright.tensor_type import FLOATS, INTEGERS, TensorType
from tilewright.value_types import without_unnamed


def as_array(what: str, value: Any, tensor: TensorType) -> Array:
    """A dense array of the right element type. Its shape is not checked."""
    try:
        if isinstance(value, np.ndarray | np.generic):
            array = np.asarray(value)
        elif hasattr(value, "__dlpack__"):
            array = from_dlpack(value, tensor.dtype)
        else:
            array = _from_python(value, tensor.dtype)
    except (BufferError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{what} must be an array of {without_unnamed(tensor)} on the CPU: {error}") from None
    if array.dtype != tensor.dtype and array.dtype != np.dtype(tensor.dtype).newbyteorder():
        remedy = f'convert it with .astype("{tensor.dtype}")'
        raise Error(f"{what} must be {tensor.dtype}, not {array.dtype}; {remedy}")
    dense = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    return array if dense else np.array(array, tensor.dtype, order="C")


def _from_python(value: Any, dtype: str) -> Array:
    """Python numbers have no width, so they take the input's, unless that would change their kind."""
    plain = np.asarray(value)
    kinds = "fiu" if dtype in FLOATS else "b" if dtype == "bool" else "iu"
    if plain.size and plain.dtype.kind not in kinds:
        raise TypeError(f"it is a {type(value).__name__} that holds {plain.dtype}")
    if not isinstance(value, list | tuple | int | float):
        return plain
    array = np.asarray(value, dtype)
    # numpy refuses a Python integer that doesn't fit, but wraps its own around.
    if dtype in INTEGERS and plain.dtype != dtype and (lost := plain[array != plain]).size:
        raise OverflowError(f"{lost[0]} is out of bounds for {dtype}")
    return array
