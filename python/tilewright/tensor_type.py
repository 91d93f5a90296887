"""The type of a tensor, as the compiler and the runtime both see it."""

import importlib
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from tilewright.errors import Error
from tilewright.limits import MAX_BYTES, check_rank
from tilewright.symbolic import Dim, Shape, format_shape, product

HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
NUMBERS = FLOATS + INTEGERS
DTYPES = (*NUMBERS, "bool")
# These take a byte each, as in ml_dtypes. They can be moved and cast, but have no arithmetic.
NARROW_FLOATS = (
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
    *("float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"),
)
NARROW_INTEGERS = ("int4", "uint4", "int2", "uint2")
NARROW = NARROW_FLOATS + NARROW_INTEGERS
STORED = DTYPES + NARROW


def check_dtype(dtype: str) -> str:
    if dtype not in STORED:
        raise Error(f"the element type {dtype} is not supported; these are: {', '.join(STORED)}")
    if dtype == "bfloat16" or dtype in NARROW:
        # numpy only knows these names once ml_dtypes is imported, which takes longer than loading a model.
        importlib.import_module("ml_dtypes")
    return dtype


@cache
def itemsize(dtype: str) -> int:
    return np.dtype(dtype).itemsize


def accumulator(dtype: str) -> str:
    """The type that arithmetic on `dtype` is done in."""
    return "float32" if dtype in HALVES else dtype


@dataclass(frozen=True)
class TensorType:
    """A dense, row-major tensor whose dimensions are integers or symbolic expressions."""

    shape: Shape
    dtype: str

    def __post_init__(self) -> None:
        check_dtype(self.dtype)
        check_rank(self.rank)
        static = [size for size in self.shape if isinstance(size, int)]
        if any(size < 0 for size in static):
            raise Error(f"the shape {format_shape(self.shape)} has a negative dimension")
        if math.prod(max(size, 1) for size in static) * itemsize(self.dtype) > MAX_BYTES:
            raise Error(f"{self} is larger than the limit of 2**48 bytes")

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def nbytes(self) -> Dim:
        return self.size * itemsize(self.dtype)

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    @property
    def static_shape(self) -> tuple[int, ...]:
        assert self.is_static
        return tuple(size for size in self.shape if isinstance(size, int))

    def __str__(self) -> str:
        return f"{self.dtype}{format_shape(self.shape)}"
