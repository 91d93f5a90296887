"""Arrays as compiled code sees them: aligned memory at an address."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tilewright.errors import Error
from tilewright.limits import MAX_BYTES
from tilewright.runtime import abi

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# The words or the bytes at an address, however many there are.
bytes_at: Callable[[int], Any] = (ctypes.c_char * MAX_BYTES).from_address
words_at = (ctypes.c_int64 * 2**32).from_address
_word_at = ctypes.c_size_t.from_address
# In numpy's binary interface, the pointer to the data is the first field after Python's own.
_DATA_FIELD = object.__basicsize__
_BYTE = np.dtype(np.uint8)


def address_of(array: Array) -> int:
    """The same as `array.ctypes.data`, which alone would take a third of a small model's call."""
    return _word_at(id(array) + _DATA_FIELD).value


def function_address(function: Any) -> int:
    """Of a ctypes function."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def allocate(shape: tuple[int, ...], dtype: str | np.dtype[Any]) -> Array:
    """An uninitialised array that starts on a cache line, so that no aligned vector straddles two."""
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    try:
        memory = np.empty(size + abi.ALIGNMENT, _BYTE)
        return np.ndarray(shape, dtype, memory, -address_of(memory) % abi.ALIGNMENT)
    except (MemoryError, ValueError):
        raise Error(f"out of memory: can't allocate {size:,} bytes for an array of shape {shape}") from None


def bytes_of(array: Array) -> Array:
    """A view of a dense array of any element type."""
    return array.reshape(-1).view(_BYTE)


def view(address: int | None, shape: Sequence[int], dtype: str) -> Array:
    """An array on memory that something else keeps alive."""
    return np.ndarray(shape, dtype, bytes_at(address) if address else None)
