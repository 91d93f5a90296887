"""Tensor types in MLIR.

The sizes of a tensor's dynamic dimensions are its encoding, in order:
`tensor<?x?x384xf32, ["batch", "seq + 1"]>`.
"""

from functools import lru_cache

from mlir import ir

from tilewright.dialects.attributes import DIMS
from tilewright.errors import Error
from tilewright.limits import check_rank
from tilewright.tensor_type import NARROW, NARROW_FLOATS, STORED, TensorType

_SPELLINGS = {
    dtype: dtype.replace("float", "f").replace("uint", "ui").replace("int", "i").replace("bool", "i1")
    for dtype in STORED
} | {dtype: "f" + dtype.removeprefix("float").replace("_", "").upper() for dtype in NARROW_FLOATS}
_DTYPES = {spelling: dtype for dtype, spelling in _SPELLINGS.items()}


@lru_cache
def element_type(dtype: str) -> ir.Type:
    return ir.Type.parse(_SPELLINGS[dtype])


@lru_cache
def scalar_type(dtype: str) -> ir.Type:
    """The type that arith computes on. It has no sign: the ops carry that.

    A bfloat16 is its bits. LLVM turns even a choice between two into calls that few C libraries have.
    So is a narrow type.
    """
    if dtype in NARROW:
        return element_type("int8")
    return element_type("int16" if dtype == "bfloat16" else dtype.removeprefix("u"))


def storage_type(dtype: str) -> ir.Type:
    """The type of an element in memory. A vector of i1 is packed, so a bool is stored as a byte."""
    return scalar_type("int8" if dtype == "bool" else dtype)


@lru_cache(maxsize=1 << 12)
def to_mlir(tensor: TensorType) -> ir.Type:
    symbolic = [size for size in tensor.shape if not isinstance(size, int)]
    encoding = DIMS.encode(symbolic) if symbolic else None
    return ir.RankedTensorType.get(_mlir_shape(tensor), element_type(tensor.dtype), encoding)


def to_storage(tensor: TensorType) -> ir.Type:
    """The tensor as upstream dialects take it: no symbols, no signs, no bools."""
    return ir.RankedTensorType.get(_mlir_shape(tensor), storage_type(tensor.dtype))


def _mlir_shape(tensor: TensorType) -> list[int]:
    return [size if isinstance(size, int) else ir.ShapedType.get_dynamic_size() for size in tensor.shape]


@lru_cache(maxsize=1 << 12)
def from_mlir(mlir_type: ir.Type) -> TensorType:
    if not isinstance(mlir_type, ir.RankedTensorType):
        raise Error(f"expected a ranked tensor, not {mlir_type}")
    check_rank(mlir_type.rank)
    dynamic = [axis for axis in range(mlir_type.rank) if mlir_type.is_dynamic_dim(axis)]
    sizes = () if mlir_type.encoding is None else DIMS.decode(mlir_type.encoding)
    if len(sizes) != len(dynamic):
        raise Error(f'{mlir_type} must name each dynamic dimension, as in tensor<?x4xf32, ["n"]>')
    shape = list(mlir_type.shape)
    for axis, size in zip(dynamic, sizes, strict=True):
        if isinstance(size, int):
            raise Error(f"{mlir_type} has a dynamic dimension that is always {size}: write it as static")
        shape[axis] = size
    spelling = str(mlir_type.element_type)
    return TensorType(tuple(shape), _DTYPES.get(spelling, spelling))


def type_of(value: ir.Value) -> TensorType:
    return from_mlir(value.type)
