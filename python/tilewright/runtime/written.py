"""The checks on inputs that a model writes in place."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from tilewright.errors import Error
from tilewright.runtime.conversion import as_array
from tilewright.runtime.dlpack import from_dlpack
from tilewright.runtime.memory import Array, address_of
from tilewright.tensor_type import TensorType

# What a contiguous tensor is, its address and its bytes.
Span: TypeAlias = tuple[str, int, int]


def as_written_array(what: str, value: Any, tensor: TensorType) -> Array:
    """The caller's own memory. A write to a converted copy would be lost."""
    problem = f"{what} is written in place, so it must be"
    if not isinstance(value, np.ndarray) and (
        isinstance(value, np.generic) or not hasattr(value, "__dlpack__")
    ):
        raise Error(f"{problem} an array, not a {type(value).__name__}")
    array = as_array(what, value, tensor)
    own = value if isinstance(value, np.ndarray) else from_dlpack(value, tensor.dtype)
    if not (own.flags.c_contiguous and own.flags.aligned and own.dtype.isnative):
        raise Error(f"{problem} contiguous, aligned and in native byte order; make it with numpy.zeros")
    if array.size and address_of(array) != address_of(own):
        raise Error(f"{problem} memory of its own, and this {type(value).__name__} only gives copies")
    if not own.flags.writeable:
        raise Error(f"{problem} writable, and this array is read-only")
    return array


def span_of(what: str, array: Array) -> Span:
    return what, address_of(array), array.nbytes


def expect_apart(written: Iterable[Span], read: Iterable[Span]) -> None:
    """No input may change because another is written."""
    spans = [
        (start, length, is_written, what)
        for is_written, group in enumerate((read, written))
        for what, start, length in group
        if length
    ]
    # How far the arrays so far reach, and which one does: of those that are only read, and of the written.
    reach = [(0, ""), (0, "")]
    for start, length, is_written, what in sorted(spans):
        end, other = max(reach) if is_written else reach[1]
        if start < end:
            raise Error(f"{other} and {what} share memory, but one of them is written in place; pass a copy")
        reach[is_written] = max(reach[is_written], (start + length, what))
