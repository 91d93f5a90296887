"""Tensors in device memory."""

import functools
import math
from typing import Any

import numpy as np

from tilewright.runtime.gpu import dlpack
from tilewright.runtime.gpu.device import DEFAULT_STREAM, Device
from tilewright.runtime.gpu.pool import Block, Pool
from tilewright.runtime.memory import Array, address_of, allocate

# How DLPack's consumers name the default stream, and how they say that they will do the waiting.
LEGACY_STREAM, NO_STREAM = 1, -1


class DeviceArray:
    """A dense tensor on a GPU. Other libraries take it by DLPack, and `numpy.asarray` copies it to the host.

    Those that callers get to see belong to the default stream.
    """

    def __init__(self, device: Device, address: int, shape: tuple[int, ...], dtype: Any, owner: object):
        self._device, self.address, self.shape, self.dtype, self._owner = device, address, shape, dtype, owner

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, on the {self._device.name})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor on a GPU has to be copied to become a numpy array")
        array = allocate(self.shape, self.dtype)
        with self._device.current():
            self._device.download(address_of(array), self.address, array.nbytes, DEFAULT_STREAM)
            self._device.synchronize(DEFAULT_STREAM)
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device.place

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        if copy or (dl_device is not None and tuple(dl_device) != self._device.place):
            raise BufferError("a tensor on a GPU is only passed where it is; numpy.asarray copies it")
        if stream not in (None, DEFAULT_STREAM, LEGACY_STREAM, NO_STREAM):
            with self._device.current():
                ready = self._device.event()
                ready.record(DEFAULT_STREAM)
                ready.hold_back(stream)
        if isinstance(self._owner, Block) and stream not in (None, DEFAULT_STREAM, LEGACY_STREAM):
            self._owner.is_reusable = False
        options = {} if max_version is None else {"max_version": max_version}
        return dlpack.make_capsule(
            self, self.address, self._device.place, self.shape, self.dtype.name, **options
        )


@functools.cache
def _default_pool(device: Device) -> Pool:
    return Pool(device)


def empty(
    device: Device, shape: tuple[int, ...], dtype: np.dtype[Any], pool: Pool | None = None
) -> DeviceArray:
    block = (pool or _default_pool(device)).lend(math.prod(shape) * dtype.itemsize)
    return DeviceArray(device, block.address, shape, dtype, block)


def to_device(device: Device, array: Array) -> DeviceArray:
    array = np.asarray(array, order="C")
    with device.current():
        copy = empty(device, array.shape, array.dtype)
        device.upload(copy.address, address_of(array), array.nbytes, DEFAULT_STREAM)
        device.synchronize(DEFAULT_STREAM)
    return copy
