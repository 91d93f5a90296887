"""The emulated device: its memory, and loading and launching kernels."""

import ctypes
import functools
import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tilewright.errors import Error
from tilewright.runtime.emulator import layout
from tilewright.runtime.emulator.faults import describe
from tilewright.runtime.emulator.instrument import Instrumented, instrument
from tilewright.runtime.emulator.native import link_kernel
from tilewright.runtime.emulator.regions import ALIGNMENT, Buffer, Memory, Reserve
from tilewright.runtime.services import Library
from tilewright.targets.gpu import MAX_BLOCK, MAX_GRID, MAX_THREADS

_SECONDS_A_CALL = 0.05  # Python sees Ctrl-C only between native calls.
# A program's native state is its own, but emulators share programs.
_running = threading.Lock()


@dataclass(frozen=True, eq=False)
class Program:
    code: Instrumented
    library: Library


class Emulator:
    """`bank_conflicts` counts the rows that ldmatrix has had to fetch in a turn of their own."""

    def __init__(self) -> None:
        self.bank_conflicts = 0
        self._allocations: dict[int, NDArray[np.uint8]] = {}
        self._stacks: Reserve | None = None

    def allocate(self, nbytes: int) -> int:
        """The memory is all ones, so that a float that nothing has written is a NaN."""
        try:
            memory = np.full(nbytes + ALIGNMENT, 0xFF, np.uint8)
        except (MemoryError, ValueError):
            raise Error(f"the emulator is out of memory: it can't allocate {nbytes} bytes") from None
        padding = -memory.ctypes.data % ALIGNMENT
        address = int(memory.ctypes.data + padding)
        self._allocations[address] = memory[padding : padding + nbytes]
        return address

    def free(self, address: int) -> None:
        del self._allocations[address]

    def load(self, llvm_ir: str) -> Program:
        """`llvm_ir` is as LLVM prints it."""
        return _load(llvm_ir)

    def launch(
        self,
        program: Program,
        entry: str,
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        parameters: Sequence[int | Buffer],
        label: str = "",
    ) -> None:
        """Run an entry to its end, or raise at its first fault. A bare address reaches its allocation."""
        label = label or f'kernel "{entry}"'
        types = program.code.entries.get(entry)
        if types is None or len(types) != len(parameters):
            raise Error(f'{label}: the code has no entry "{entry}" of {len(parameters)} parameters')
        grid, block = _checked(label, grid, block)
        buffers = {
            i: value if isinstance(value, Buffer) else self._buffer_at(value, f"parameter {i}")
            for i, value in enumerate(parameters)
            if types[i] == "ptr"
        }
        memory = Memory(program.code.footprint, list(buffers.values()), shared_bytes, math.prod(block))
        pointers = dict(zip(buffers, memory.pointers, strict=True))
        words = np.array([pointers.get(i, value) for i, value in enumerate(parameters)], np.int64)
        launch = layout.Launch(
            entry=list(program.code.entries).index(entry),
            parameters=words.ctypes.data,
            regions=ctypes.addressof(memory.regions),
            region_count=len(memory.regions),
            shared_cell_bytes=memory.shared_cell_bytes,
            threads=math.prod(block),
            **{f"ntid_{axis}": extent for axis, extent in zip("xyz", block, strict=True)},
            **{f"nctaid_{axis}": extent for axis, extent in zip("xyz", grid, strict=True)},
        )
        with _running:
            self._run(program, launch, math.prod(grid))
        if launch.fault:
            raise Error(f"{label}, {describe(launch, memory, program.code.sites)}")

    def _run(self, program: Program, launch: layout.Launch, blocks: int) -> None:
        self._stacks = self._stacks or Reserve(MAX_THREADS * layout.THREAD_BYTES)
        launch.stacks = self._stacks.address
        run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(program.library.address)
        step = 1
        while launch.block < blocks and not launch.fault:
            launch.end_block = min(launch.block + step, blocks)
            start = time.perf_counter()
            run(ctypes.addressof(launch))
            if time.perf_counter() - start < _SECONDS_A_CALL:
                step *= 2
        self.bank_conflicts += launch.bank_conflicts

    def _buffer_at(self, address: int, name: str) -> Buffer:
        for start, memory in list(self._allocations.items()):
            if start <= address < start + memory.nbytes:
                return Buffer(address, start + memory.nbytes - address, name)
        return Buffer(address, 0, name)


@functools.lru_cache(maxsize=64)
def _load(llvm_ir: str) -> Program:
    code = instrument(llvm_ir)
    library = link_kernel(code.text)
    code.text = ""
    return Program(code, library)


def _checked(label: str, grid: Sequence[int], block: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
    """Refuse what the driver would. Return three extents of each."""
    grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
    limits = zip((*grid, *block), (*MAX_GRID, *MAX_BLOCK), strict=True)
    if not all(1 <= extent <= limit for extent, limit in limits) or math.prod(block) > MAX_THREADS:
        raise Error(f"{label}: no GPU can launch a grid of {grid} blocks of {block} threads")
    if math.prod(grid) >= 1 << layout.BLOCK_BITS:
        raise Error(f"{label}: a grid of {grid} blocks is too large to emulate; use smaller inputs")
    return grid, block
