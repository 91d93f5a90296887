"""cuBLAS's matrix product, as external functions. The buffers are as in `runtime/cblas.py`."""

import ctypes
import functools
import importlib
import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any

from tilewright.errors import Error
from tilewright.runtime.gpu.device import Device
from tilewright.runtime.gpu.dlpack import CUDA
from tilewright.tensor_type import itemsize

_COMPUTE_32F, _COMPUTE_64F = 68, 70
# BLAS's letter, and the `cudaDataType`.
PRECISIONS = {"float16": ("h", 2), "bfloat16": ("b", 14), "float32": ("s", 0), "float64": ("d", 1)}
_DEFAULT_ALGORITHM = -1
# Without this, partial sums of a product of halves may be rounded to halves.
_FULL_PRECISION_REDUCTIONS = 16
# What NVIDIA recommends for Hopper. With none, cuBLAS would allocate inside a graph.
_WORKING_BYTES = 32 << 20

_INT, _LONG, _POINTER = ctypes.c_int, ctypes.c_longlong, ctypes.c_void_p
_MATRICES = (_POINTER, _INT, _INT, _LONG)  # The address, the type, the leading dimension and the stride.
PARAMETERS = {
    "cublasCreate_v2": (_POINTER,),
    "cublasDestroy_v2": (_POINTER,),
    "cublasSetMathMode": (_POINTER, _INT),
    "cublasSetStream_v2": (_POINTER, _POINTER),
    "cublasSetWorkspace_v2": (_POINTER, _POINTER, ctypes.c_size_t),
    "cublasGemmStridedBatchedEx": (
        *(_POINTER, *[_INT] * 5),
        *(_POINTER, *_MATRICES, *_MATRICES, _POINTER, *_MATRICES),
        *[_INT] * 3,
    ),
}


def gemm_name(dtype: str, transpose_a: bool, transpose_b: bool) -> str:
    """As in "cublas.sgemm.nt". Saved models hold these names."""
    return f"cublas.{PRECISIONS[dtype][0]}gemm.{'nt'[transpose_a]}{'nt'[transpose_b]}"


FUNCTIONS = {gemm_name(*each): each for each in itertools.product(PRECISIONS, (False, True), (False, True))}


@functools.cache
def library() -> Any:
    try:
        path = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cublas").abs_path
        found = ctypes.CDLL(path)
    except (ImportError, OSError, RuntimeError):
        raise Error("-libs=cublas needs cuBLAS: pip install nvidia-cublas, or a CUDA toolkit") from None
    for name, parameters in PARAMETERS.items():
        getattr(found, name).argtypes = parameters
    found.cublasGetStatusString.restype = ctypes.c_char_p
    return found


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        raise Error(f"cuBLAS failed in {name}: {library().cublasGetStatusString(status).decode()}")


class Cublas:
    """A handle, for one thread at a time."""

    def __init__(self, device: Device):
        if device.place[0] != CUDA:
            raise Error("the emulator can't run cuBLAS; leave -libs=cublas out")
        self._device, self._handle, self._stream = device, _POINTER(), -1
        self._working = device.allocate(_WORKING_BYTES)
        _call("cublasCreate_v2", ctypes.byref(self._handle))
        destroy = functools.partial(_call, "cublasDestroy_v2", self._handle)
        weakref.finalize(self, device.release, destroy).atexit = False
        _call("cublasSetMathMode", self._handle, _FULL_PRECISION_REDUCTIONS)

    def multiply(
        self, name: str, addresses: Sequence[int], shapes: Sequence[Sequence[int]], stream: int
    ) -> None:
        dtype, transpose_a, transpose_b = FUNCTIONS[name]
        (batch, rows, columns), depth = shapes[2], shapes[0][1 if transpose_a else 2]
        if max(batch, rows, columns, depth) >= 2**31:
            raise Error("cuBLAS takes sizes below 2**31; leave -libs=cublas out")
        if 0 in (batch, rows, columns, depth):
            self._device.fill(addresses[2], 0, math.prod(shapes[2]) * itemsize(dtype), stream)
            return
        if stream != self._stream:
            _call("cublasSetStream_v2", self._handle, stream)  # This forgets the working memory.
            _call("cublasSetWorkspace_v2", self._handle, self._working.address, _WORKING_BYTES)
            self._stream = stream
        real, compute = (
            (ctypes.c_double, _COMPUTE_64F) if dtype == "float64" else (ctypes.c_float, _COMPUTE_32F)
        )
        a, b, c = (
            (address, PRECISIONS[dtype][1], width, height * width if count > 1 else 0)
            for address, (count, height, width) in zip(addresses, shapes, strict=True)
        )
        # cuBLAS reads by columns, so it is asked for the transposed product: b's transpose by a's.
        _call(
            "cublasGemmStridedBatchedEx",
            *(self._handle, transpose_b, transpose_a, columns, rows, depth),
            *(ctypes.byref(real(1)), *b, *a, ctypes.byref(real(0)), *c),
            *(batch, compute, _DEFAULT_ALGORITHM),
        )
