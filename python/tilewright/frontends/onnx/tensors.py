"""ONNX's element types, and the data of its tensors, in the model or beside it."""

import math
import os
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper

from tilewright.dialects.graph.declare import expect
from tilewright.dialects.loop.narrow import limits_of
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.tensor_type import HALVES, NARROW, STORED, TensorType, itemsize

_NAMES = {
    "FLOAT": "float32",
    "DOUBLE": "float64",
    "FLOAT8E8M0": "float8_e8m0fnu",
    "FLOAT4E2M1": "float4_e2m1fn",
    "FLOAT6E2M3": "float6_e2m3fn",
    "FLOAT6E3M2": "float6_e3m2fn",
    **{dtype.replace("_", "").upper(): dtype for dtype in STORED},
}
DTYPE_CODES: dict[int, str] = {
    code: _NAMES[name] for name, code in TensorProto.DataType.items() if name in _NAMES
}


def dtype_of(code: int) -> str:
    if code in DTYPE_CODES:
        return DTYPE_CODES[code]
    expect(code != 0 and code in TensorProto.DataType.values(), f"{code} is not an ONNX element type")
    raise Error(f"the element type {TensorProto.DataType.Name(code).lower()} is not supported")


def bit_width(dtype: str) -> int:
    if dtype not in NARROW:
        return 8 * itemsize(dtype)
    return int(limits_of(dtype).bits)


def read_tensor(tensor: TensorProto | SparseTensorProto, model_path: Path | None) -> Array:
    """The tensor's data, in an array that shares nothing with the proto."""
    if isinstance(tensor, SparseTensorProto):
        return _read_sparse(tensor, model_path)
    expect(not tensor.HasField("segment"), "tensors stored in segments are not supported")
    declared = TensorType(tuple(tensor.dims), dtype_of(tensor.data_type))
    # These types are read as their bits, which is also how a list of numbers holds them.
    plain = "uint16" if declared.dtype in HALVES else "uint8" if declared.dtype in NARROW else declared.dtype
    stored = np.dtype("uint8" if plain == "bool" else plain).newbyteorder("<")
    count, bits = math.prod(tensor.dims), bit_width(declared.dtype)
    size = -(-count * bits // 8)
    if tensor.data_location == TensorProto.EXTERNAL:
        flat = _read_external(tensor, declared, size, model_path).view(stored)
    elif raw := tensor.raw_data:
        expect(len(raw) == size, f"{declared} takes {size} bytes, but it has {len(raw)}")
        flat = np.frombuffer(raw, stored)
    else:
        numbers = getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type))
        # A list packs 2 and 4 bits into bytes, but not 6.
        bits, length = (bits, size) if bits in (2, 4) else (max(bits, 8), count)
        expect(len(numbers) == length, f"{declared} has {length} elements, but it holds {len(numbers)}")
        widened = helper.tensor_dtype_to_storage_tensor_dtype(tensor.data_type)
        unsigned = declared.dtype in ("uint32", "uint64")
        flat = np.fromiter(numbers, "uint64" if unsigned else DTYPE_CODES[widened], length)
    flat = flat.astype(plain, copy=False)
    return (
        (_unpacked(flat, bits, count) if bits < 8 else flat)
        .view(declared.dtype)
        .reshape(declared.static_shape)
    )


def _unpacked(data: Array, bits: int, count: int) -> Array:
    """A byte for each element. The first is in the lowest bits."""
    if 8 % bits == 0:
        fields: Array = (data[:, None] >> np.arange(0, 8, bits, dtype="uint8")) & (2**bits - 1)
        return fields.reshape(-1)[:count]
    rows = np.unpackbits(data, bitorder="little")[: count * bits].reshape(count, bits)
    return np.packbits(rows, axis=1, bitorder="little").reshape(count)


def _read_sparse(tensor: SparseTensorProto, model_path: Path | None) -> Array:
    values, indices = read_tensor(tensor.values, model_path), read_tensor(tensor.indices, model_path)
    shape = TensorType(tuple(tensor.dims), values.dtype.name).static_shape
    try:
        dense = np.zeros(shape, values.dtype)
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense.reshape(-1)[np.ravel_multi_index(tuple(indices.T), shape)] = values
    except (IndexError, MemoryError, TypeError, ValueError) as error:
        raise Error(f"can't make the sparse tensor dense: {error}") from None
    return dense


def _read_external(tensor: TensorProto, declared: TensorType, size: int, model_path: Path | None) -> Array:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = str(entries.get("location", ""))
    if model_path is None:
        raise Error(f'its data is in the file "{location}": give from_onnx the path of the model')
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
        expect(length == size, f"{declared} takes {size} bytes, but it has {length}")
        path = _locate(location, model_path)
        expect(path.is_file(), f'its data file "{location}" is missing: keep it beside the model')
        expect(0 <= offset <= path.stat().st_size - size, f'its data file "{location}" is cut short')
        return np.fromfile(path, np.uint8, size, offset=offset)
    except (OSError, ValueError) as error:
        raise Error(f'can\'t read its data file "{location}": {error}') from None


def _locate(location: str, model_path: Path) -> Path:
    path = Path(os.path.realpath(model_path.parent / location))
    # In Hugging Face's cache, the model and its data are both links into one other folder.
    folders = os.path.realpath(model_path.parent), os.path.dirname(os.path.realpath(model_path))
    stays = not os.path.isabs(location) and os.pardir not in Path(os.path.normpath(location)).parts
    inside = stays and any(map(path.is_relative_to, folders))
    expect(inside, f'its data file "{location}" is outside the model\'s folder')
    return path
