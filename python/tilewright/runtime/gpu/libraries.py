"""The libraries whose device tensors a call may be given. The first such input decides the call's stream,
and whose tensors the results are: its allocator knows when their memory can be used again."""

import functools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tilewright.errors import Error
from tilewright.runtime.gpu import arrays, dlpack
from tilewright.runtime.gpu.arrays import LEGACY_STREAM, NO_STREAM, DeviceArray
from tilewright.runtime.gpu.device import DEFAULT_STREAM, Device
from tilewright.targets.gpu import VECTOR_BYTES


class Library:
    """Any that has DLPack. Its results are our own arrays."""

    def ordinal(self, value: Any) -> int | None:
        """The GPU that the value is on, if it is on one."""
        kind, ordinal = value.__dlpack_device__()
        return int(ordinal) if kind in (dlpack.CUDA, dlpack.MANAGED) else None

    def stream(self, ordinal: int) -> int:
        return DEFAULT_STREAM

    def capsule(self, value: Any, stream: int) -> Any:
        """Work on that stream is to see the value's contents."""
        return value.__dlpack__(stream=stream or LEGACY_STREAM)

    def dense_copy(self, value: Any) -> Any:
        return None

    def empty(self, device: Device, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
        """A tensor and its address."""
        array = arrays.empty(device, shape, dtype)
        return array, array.address


class _Own(Library):
    def ordinal(self, value: Any) -> int | None:
        return int(value.__dlpack_device__()[1])


class _Torch(Library):
    def __init__(self, torch: Any):
        self._torch = torch
        self._device = functools.cache(lambda ordinal: torch.device("cuda", ordinal))
        self._dtype = functools.cache(lambda dtype: getattr(torch, dtype.name, None))
        # The public way takes as long as three launches.
        self._stream = getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
            lambda ordinal: torch.cuda.current_stream(ordinal).cuda_stream
        )

    def ordinal(self, value: Any) -> int | None:
        return value.get_device() if value.is_cuda else None

    def stream(self, ordinal: int) -> int:
        return int(self._stream(ordinal))

    def capsule(self, value: Any, stream: int) -> Any:
        value = value.detach() if value.requires_grad else value
        if value.is_neg():  # It would be exported without its sign.
            raise BufferError("it is a lazily negated view; call resolve_neg() on it")
        if stream == self._stream(value.get_device()):
            return self._torch.utils.dlpack.to_dlpack(value)
        return super().capsule(value, stream)

    def dense_copy(self, value: Any) -> Any:
        return value.detach().clone(memory_format=self._torch.contiguous_format)

    def empty(self, device: Device, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
        if (own := self._dtype(dtype)) is None or own.itemsize != dtype.itemsize:
            raise Error(f"a result is {dtype}, which PyTorch lacks; call the model with numpy arrays")
        tensor = self._torch.empty(shape, dtype=own, device=self._device(device.place[1]))
        return tensor, tensor.data_ptr()


class _CuPy(Library):
    def __init__(self, cupy: Any):
        self._cupy = cupy

    def stream(self, ordinal: int) -> int:
        return int(self._cupy.cuda.get_current_stream(ordinal).ptr)

    def capsule(self, value: Any, stream: int) -> Any:
        if stream == self.stream(value.device.id):
            return value.__dlpack__(stream=NO_STREAM)
        return super().capsule(value, stream)

    def dense_copy(self, value: Any) -> Any:
        return value.copy(order="C")

    def empty(self, device: Device, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
        array = self._cupy.empty(shape, dtype)  # On the device whose context is current.
        return array, array.data.ptr


OTHER, OWN = Library(), _Own()
_KNOWN = (("torch", "Tensor", functools.cache(_Torch)), ("cupy", "ndarray", functools.cache(_CuPy)))


@functools.lru_cache(maxsize=64)
def _library_for(kind: type) -> Library | None:
    if issubclass(kind, np.ndarray) or not hasattr(kind, "__dlpack_device__"):
        return None
    for name, tensor, make in _KNOWN:
        if name in sys.modules and issubclass(kind, getattr(sys.modules[name], tensor)):
            return make(sys.modules[name])
    return OWN if kind is DeviceArray else OTHER


def library_of(value: Any) -> Library | None:
    """None unless the value is a tensor on a device."""
    library = _library_for(type(value))  # type: ignore[arg-type]
    return library if library is not None and library.ordinal(value) is not None else None


def first_on_device(values: Iterable[Any]) -> tuple[Library, int | None] | tuple[None, None]:
    """It looks one level into tuples and lists."""
    for value in values:
        for each in value if isinstance(value, tuple | list) else (value,):
            if (library := library_of(each)) is not None:
                return library, library.ordinal(each)
    return None, None


def borrow(
    what: str,
    value: Any,
    library: Library,
    dtype: np.dtype[Any],
    device: Device,
    stream: int,
    is_written: bool,
) -> DeviceArray:
    """The value's own memory, unless kernels can't read it as it lies. Its shape is not checked."""
    if library is OWN and value.__dlpack_device__() != device.place:
        raise Error(f"{what} is on another device than the {device.name}; move it there")
    if library is OWN and stream == DEFAULT_STREAM and value.dtype == dtype:
        array: DeviceArray = value
        return array
    if device.place[0] != dlpack.CUDA and library is not OWN:
        raise Error(f"{what} is on a GPU, which the emulator can't reach; copy it to the CPU")
    try:
        found = dlpack.read_capsule(capsule := library.capsule(value, stream))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{what} can't be passed by DLPack: {error}") from None
    if found.dtype != _name_of(dtype):
        raise Error(f"{what} must be {dtype}, not {found.dtype}; convert it")
    if found.ordinal != device.place[1]:
        raise Error(f"{what} is on GPU {found.ordinal}, and another input on GPU {device.place[1]}; move one")
    if 0 in found.shape:  # Its address could be anything, even another tensor's.
        return DeviceArray(device, 0, found.shape, dtype, capsule)
    if found.is_dense and found.address % VECTOR_BYTES == 0:
        return DeviceArray(device, found.address, found.shape, dtype, capsule)
    if is_written or (copy := library.dense_copy(value)) is None:
        reason = "is written in place, so it" if is_written else "is on a GPU, where it"
        raise Error(f"{what} {reason} must be contiguous and start at a multiple of {VECTOR_BYTES} bytes")
    return borrow(what, copy, library, dtype, device, stream, False)


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """numpy takes microseconds to work this out."""
    return dtype.name
