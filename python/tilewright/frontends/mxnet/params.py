"""Reading a `.params` file: the list of named arrays that `mx.nd.save` writes."""

import math
import struct

import numpy as np

from tilewright.dialects.graph.declare import expect
from tilewright.dialects.weights import Array
from tilewright.limits import MAX_RANK
from tilewright.tensor_type import TensorType, itemsize

MAGIC = struct.pack("<Q", 0x112)
# By MXNet's number for each.
DTYPES = (
    *("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"),
    *("int16", "uint16", "uint32", "uint64", "bfloat16"),
)
# An array starts with one of these, or in the oldest files with its rank. Version 3 has true scalars.
_VERSIONS = {0xF993FAC8: 1, 0xF993FAC9: 2, 0xF993FACA: 3}
_DAMAGED = "the file is damaged or cut short"


class _Reader:
    def __init__(self, data: bytes):
        self._rest = memoryview(data)

    def take(self, size: int) -> memoryview:
        expect(0 <= size <= len(self._rest), _DAMAGED)
        part, self._rest = self._rest[:size], self._rest[size:]
        return part

    def integer(self, code: str) -> int:
        return int(struct.unpack(f"<{code}", self.take(struct.calcsize(f"<{code}")))[0])


def read_params(data: bytes) -> dict[str, Array]:
    """The arrays are views of `data`."""
    expect(data.startswith(MAGIC), "not a .params file of MXNet")
    reader = _Reader(data)
    reader.take(16)
    arrays = [_read_array(reader) for _ in range(reader.integer("Q"))]
    expect(reader.integer("Q") == len(arrays), "its arrays have no names: save them as a dict")
    names = [bytes(reader.take(reader.integer("Q"))).decode(errors="replace") for _ in arrays]
    return {name: array for name, array in zip(names, arrays, strict=True) if array is not None}


def _read_array(reader: _Reader) -> Array | None:
    first = reader.integer("I")
    version = _VERSIONS.get(first, 0)
    if version >= 2:
        expect(reader.integer("i") == 0, 'it has a sparse array: save that with tostype("default")')
    rank = reader.integer("i") if version else first
    if rank == (-1 if version == 3 else 0):
        return None
    expect(0 <= rank <= MAX_RANK, _DAMAGED)
    shape = [reader.integer("q" if version else "I") for _ in range(rank)]
    reader.take(8)  # The device that it was on.
    code = reader.integer("i")
    expect(0 <= code < len(DTYPES) and all(0 <= size < 2**32 for size in shape), _DAMAGED)
    tensor = TensorType(tuple(shape), DTYPES[code])
    return np.frombuffer(reader.take(math.prod(shape) * itemsize(tensor.dtype)), tensor.dtype).reshape(shape)
