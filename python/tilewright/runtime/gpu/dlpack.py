"""DLPack capsules of device memory, which numpy can neither open nor make."""

import ctypes
import functools
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from tilewright.runtime.dlpack import tensor_in
from tilewright.runtime.memory import bytes_at, words_at
from tilewright.symbolic import format_shape

CPU, CUDA, MANAGED = 1, 2, 13
# The words of a DLTensor. ELEMENT has the rank in its low half, and then a type's code, bits and lanes.
_DATA, _PLACE, _ELEMENT, _SHAPE, _STRIDES, _OFFSET = range(6)
_TENSOR = struct.Struct("6q")
_WIDTHS = (8, 16, 32, 64)
_FLOAT8S = ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
_TYPES = {
    **{
        f"{kind}{bits}": (code, bits)
        for code, kind in enumerate(("int", "uint", "float"))
        for bits in _WIDTHS
    },
    **{f"float8_{name}": (code, 8) for code, name in enumerate(_FLOAT8S, 10)},
    "bfloat16": (4, 16),
    "bool": (6, 8),
}
_CODES = {name: code | bits << 8 | 1 << 16 for name, (code, bits) in _TYPES.items()}
_NAMES = {code: name for name, code in _CODES.items()}


class Contents(NamedTuple):
    address: int
    ordinal: int
    shape: tuple[int, ...]
    dtype: str
    is_dense: bool


def read_capsule(capsule: Any) -> Contents:
    """The capsule is not used up, so the memory stays valid while it lives."""
    data, place, element, sizes, strides, offset = _TENSOR.unpack_from(bytes_at(tensor_in(capsule)))
    length = 8 * (element & 0xFFFF_FFFF)
    shape, dtype, is_dense = _layout(
        element >> 32, bytes_at(sizes)[:length], bytes_at(strides)[: length if strides else 0]
    )
    return Contents(data + offset, place >> 32, shape, dtype, is_dense)


@functools.lru_cache(maxsize=1024)
def _layout(code: int, sizes: bytes, strides: bytes) -> tuple[tuple[int, ...], str, bool]:
    """No strides mean that it is dense."""
    shape, steps = tuple(memoryview(sizes).cast("q")), memoryview(strides).cast("q")
    is_dense = all(
        shape[axis] == 1 or step == math.prod(shape[axis + 1 :]) for axis, step in enumerate(steps)
    )
    return shape, _NAMES.get(code, "another type"), is_dense


class _Anchor(ctypes.c_int64):
    owner: object


def make_capsule(
    owner: object, address: int, place: tuple[int, int], shape: tuple[int, ...], dtype: str, **options: Any
) -> Any:
    """numpy makes one of a stand-in that holds on to the owner, and so takes care of deleting it."""
    if dtype not in _CODES:
        raise BufferError(f"DLPack can't pass a tensor of {dtype} and shape {format_shape(shape)}")
    anchor: Any = _Anchor()
    anchor.owner = owner
    capsule = np.ndarray(shape, np.uint8, anchor, strides=(0,) * len(shape)).__dlpack__(**options)
    words = words_at(tensor_in(capsule))
    words[_DATA], words[_PLACE] = address, place[0] | place[1] << 32
    words[_ELEMENT] = len(shape) | _CODES[dtype] << 32
    for axis in range(len(shape) if words[_STRIDES] else 0):
        words_at(words[_STRIDES])[axis] = math.prod(shape[axis + 1 :])
    return capsule
