"""ONNX's element types, and the data of its tensors, in the model or beside it."""

import math
import os
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from tilewright.dialects.graph.declare import expect
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.tensor_type import DTYPES, HALVES, TensorType, itemsize

_DTYPES: dict[int, str] = {helper.np_dtype_to_tensor_dtype(np.dtype(dtype)): dtype for dtype in DTYPES}
_MAX_RANK = 32


def dtype_of(code: int) -> str:
    if code in _DTYPES:
        return _DTYPES[code]
    expect(code != 0 and code in TensorProto.DataType.values(), f"{code} is not an ONNX element type")
    name = TensorProto.DataType.Name(code).lower()
    advice = ": export the model in float32" if "float" in name else ""
    raise Error(f"the element type {name} is not supported{advice}")


def read_tensor(tensor: TensorProto, model_path: Path | None) -> Array:
    """The tensor's data, in an array that shares nothing with the proto."""
    expect(len(tensor.dims) <= _MAX_RANK, f"a tensor can't have {len(tensor.dims)} axes")
    expect(not tensor.HasField("segment"), "tensors stored in segments are not supported")
    declared = TensorType(tuple(tensor.dims), dtype_of(tensor.data_type))
    # Half precision is read as its bits, which is also how a list of numbers holds it.
    plain = "uint16" if declared.dtype in HALVES else declared.dtype
    stored = np.dtype("uint8" if plain == "bool" else plain).newbyteorder("<")
    count = math.prod(tensor.dims)
    if tensor.data_location == TensorProto.EXTERNAL:
        flat = _read_external(tensor, declared, model_path).view(stored)
    elif raw := tensor.raw_data:
        expect(
            len(raw) == declared.nbytes, f"{declared} takes {declared.nbytes} bytes, but it has {len(raw)}"
        )
        flat = np.frombuffer(raw, stored)
    else:
        numbers = getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type))
        expect(len(numbers) == count, f"{declared} has {count} elements, but it holds {len(numbers)}")
        widened = helper.tensor_dtype_to_storage_tensor_dtype(tensor.data_type)
        unsigned = declared.dtype in ("uint32", "uint64")
        flat = np.fromiter(numbers, "uint64" if unsigned else _DTYPES[widened], count)
    return flat.astype(plain, copy=False).view(declared.dtype).reshape(declared.static_shape)


def _read_external(tensor: TensorProto, declared: TensorType, model_path: Path | None) -> Array:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, size = str(entries.get("location", "")), math.prod(tensor.dims) * itemsize(declared.dtype)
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
