"""Keeps device memory for reuse, since freeing it waits for the whole device."""

import weakref

from tilewright.runtime.gpu.device import Device, Memory
from tilewright.targets.cuda_driver import OutOfDeviceMemory

_SMALLEST = 256
# Memory that lies idle beyond this, and beyond the most that was ever in use, goes back to the driver.
_IDLE_BYTES = 64 << 20


class Block:
    """Memory on loan, which goes back with this object."""

    def __init__(self, pool: "Pool", memory: Memory):
        self._pool, self._memory, self.address = weakref.ref(pool), memory, memory.address
        # Unless work on another stream may still be using it.
        self.is_reusable = True

    def __del__(self) -> None:
        if (pool := self._pool()) is not None:
            pool.take_back(self._memory, self.is_reusable)


class Pool:
    """For one stream, whose order keeps a block's next use behind its last."""

    def __init__(self, device: Device):
        self._device = device
        self._idle: dict[int, list[Memory]] = {}
        self._idle_bytes = self._lent_bytes = self._most_lent = 0

    def lend(self, size: int) -> Block:
        step = max(1 << max(size.bit_length() - 3, 0), _SMALLEST)
        size = max(-(-size // step), 1) * step
        try:
            memory = self._idle[size].pop()
            self._idle_bytes -= size
        except LookupError:
            memory = self._allocate(size)
        self._lent_bytes += size
        self._most_lent = max(self._most_lent, self._lent_bytes)
        return Block(self, memory)

    def take_back(self, memory: Memory, is_reusable: bool) -> None:
        self._lent_bytes -= memory.size
        if is_reusable:
            self._idle.setdefault(memory.size, []).append(memory)
            self._idle_bytes += memory.size

    def _allocate(self, size: int) -> Memory:
        if self._idle_bytes > max(_IDLE_BYTES, self._most_lent):
            self._idle, self._idle_bytes = {}, 0
        try:
            return self._device.allocate(size)
        except OutOfDeviceMemory:
            self._idle, self._idle_bytes = {}, 0
        return self._device.allocate(size)


class Room:
    """Memory that only grows, so that its address settles and a graph can hold it."""

    def __init__(self, device: Device):
        self._device = device
        self._memory: Memory | None = None
        self.address, self.size = 0, -1

    def at_least(self, size: int) -> int:
        if size > self.size:
            # Sizes that grow once tend to go on growing.
            size += size // 4 if self._memory is not None else 0
            self._memory, self.address, self.size = None, 0, -1  # So that the two never take memory together.
            self._memory = self._device.allocate(size)
            self.address, self.size = self._memory.address, size
        return self.address
