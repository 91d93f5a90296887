"""The memory of one launch: its regions, and the cells that track who has touched them."""

import ctypes
import mmap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from tilewright.errors import Error
from tilewright.runtime.emulator.layout import CELL_BYTES, REGION_BITS, SHARED_START, Region

ALIGNMENT = 256


@dataclass(frozen=True)
class Buffer:
    """What a pointer parameter may reach. Any thread may set the "state" without that being a race."""

    address: int
    nbytes: int
    name: str
    access: Literal["read", "write", "state"] = "write"


@dataclass(frozen=True)
class Static:
    """A constant, or an array of which each thread has its own."""

    name: str
    nbytes: int
    is_local: bool


@dataclass
class Footprint:
    """What a module needs of memory. Every write is made of whole, aligned granules."""

    statics: list[Static] = field(default_factory=list)
    shared_granule: int = 16
    global_granule: int = 16

    def add(self, static: Static) -> int:
        """Return its region."""
        self.statics.append(static)
        return len(self.statics)


def start_of(region: int) -> int:
    """The middle of the region's range, so that what is before its start is known to be its too."""
    return region << REGION_BITS | 1 << REGION_BITS - 1


class Reserve:
    """Zeroed memory that takes room only where it is touched."""

    def __init__(self, nbytes: int) -> None:
        try:
            self._map = mmap.mmap(-1, max(nbytes, 1), flags=mmap.MAP_PRIVATE)
        except (OSError, OverflowError):
            raise Error(
                f"the emulator can't get {nbytes:,} bytes for its checks; use smaller inputs"
            ) from None
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._map))


class Memory:
    """Shared memory is region 0. The module's statics follow, and then the buffers."""

    def __init__(
        self, footprint: Footprint, buffers: Sequence[Buffer], shared_bytes: int, threads: int
    ) -> None:
        self._reserves: list[Reserve] = []
        self.names = ["shared memory", *(x.name for x in footprint.statics), *(x.name for x in buffers)]
        self.shared_cell_bytes = -(-shared_bytes // footprint.shared_granule) * CELL_BYTES
        real, cells = self._take(shared_bytes), self._take(self.shared_cell_bytes)
        regions = [Region(SHARED_START, shared_bytes, real, 0, True, cells, _log2(footprint.shared_granule))]
        for static in footprint.statics:
            stride = -(-static.nbytes // 16) * 16 if static.is_local else 0
            real = self._take(stride * threads)
            ctypes.memset(real, 0xFF, stride * threads)
            regions.append(Region(start_of(len(regions)), static.nbytes, real, stride, static.is_local))
        # Buffers that overlap share cells, so each must start at a granule.
        bits = min([_log2(footprint.global_granule), *(_log2(x.address & -x.address or 16) for x in buffers)])
        for buffer, cells in zip(buffers, self._cells(buffers, bits), strict=True):
            start = start_of(len(regions)) + buffer.address % ALIGNMENT
            regions.append(
                Region(start, buffer.nbytes, buffer.address, 0, buffer.access != "read", cells, bits)
            )
        self.regions = (Region * len(regions))(*regions)
        self.pointers = [region.start for region in regions[len(regions) - len(buffers) :]]

    def _take(self, nbytes: int) -> int:
        self._reserves.append(Reserve(nbytes))
        return self._reserves[-1].address

    def _cells(self, buffers: Sequence[Buffer], bits: int) -> list[int]:
        """The address of each buffer's first cell, or 0 if nothing can write to it."""
        groups: list[list[Buffer]] = []
        for buffer in sorted((x for x in buffers if x.access != "state"), key=lambda x: x.address):
            if groups and buffer.address < _end(groups[-1]):
                groups[-1].append(buffer)
            else:
                groups.append([buffer])
        cells: dict[Buffer, int] = {}
        for group in groups:
            if any(buffer.access == "write" for buffer in group):
                start = group[0].address
                first = self._take(((_end(group) - start >> bits) + 1) * CELL_BYTES)
                cells |= {buffer: first + (buffer.address - start >> bits) * CELL_BYTES for buffer in group}
        return [cells.get(buffer, 0) for buffer in buffers]


def _end(buffers: list[Buffer]) -> int:
    return max(buffer.address + buffer.nbytes for buffer in buffers)


def _log2(power: int) -> int:
    return power.bit_length() - 1
