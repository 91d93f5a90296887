"""Puts the memory that compiled CPU code uses against pages that can't be touched.

That is its inputs, outputs, weights and arena, each tensor of the arena on its own, the objects on its heap
and its kernels' working space. New memory is all ones, so a float that nothing has written is a NaN. Buffers
on a kernel's stack have no guard, and a heap tensor has up to 56 bytes of padding before its guard.
"""

import ctypes
import functools
import math
import mmap
from ctypes import CFUNCTYPE, c_int64, c_void_p
from dataclasses import dataclass
from unittest import mock

import numpy as np

from tilewright.backend import build
from tilewright.dialects import pointers
from tilewright.dialects.types import type_of
from tilewright.passes.lowering import emit_host
from tilewright.runtime import abi, executable, heap, jit, thread_pool
from tilewright.runtime.memory import address_of

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes, _libc.free.argtypes = [c_void_p, ctypes.c_size_t, ctypes.c_int], [c_void_p]
_PLACE = "tw_fuzz_place"
_PARALLEL_FOR = CFUNCTYPE(None, c_int64, c_void_p, c_void_p, c_int64)


@dataclass(frozen=True)
class Setting:
    """Every parallel loop is shared between the threads, however little work it has."""

    threads: int = 1
    guard: str = "after"
    intermediates: str = "in the arena"

    def __str__(self):
        return f"threads={self.threads}, guards {self.guard} buffers, intermediates {self.intermediates}"


SETTINGS = [
    Setting(1, "after", "apart"),
    Setting(2, "after", "in the arena"),
    Setting(2, "before", "apart"),
]
_setting = Setting()
_allocated, _intermediates = {}, []


def call(compiled, feed, setting):
    """For an executable that was compiled after `install`."""
    global _setting
    _setting = setting
    try:
        return compiled(**{name: _copy(array) for name, array in feed.items()})
    finally:
        _setting = Setting()
        _intermediates.clear()
        compiled._idle.clear()  # Or the next call would get an arena with room to spare.


@functools.cache
def install():
    """For the rest of this process."""
    symbols, place, entry, source = (
        jit.runtime_symbols,
        emit_host._place_in_arena,
        build._table_entry,
        heap.source,
    )
    hooks = {name: ctypes.cast(hook, c_void_p).value for name, hook in _HOOKS.items()}

    def placed(main, frame, arena):
        # Kernels are untouched. The host function asks where to put each tensor that it would have placed.
        return {
            value: pointers.call_external(
                _PLACE, pointers.pointer(), address, frame.size(type_of(value).nbytes)
            )
            for value, address in place(main, frame, arena).items()
        }

    def heap_source():
        text = source()
        for called, hook in ("call ptr @malloc(", "object_malloc"), ("call void @free(", "free"):
            assert called in text
            text = text.replace(called, f"{called.partition('@')[0]}inttoptr (i64 {hooks[hook]} to ptr)(")
        return text

    for owner, name, replacement in [
        (executable, "allocate", _allocate),
        (build, "_table_entry", lambda *arguments: _copy(entry(*arguments))),
        (jit, "runtime_symbols", lambda objects: symbols(objects) | hooks),
        (emit_host, "_place_in_arena", placed),
        (heap, "source", heap_source),
    ]:
        mock.patch.object(owner, name, replacement).start()


def _allocate(shape, dtype):
    size, page = math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    room = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page, mmap.MAP_PRIVATE), "uint8")
    memory[page : page + room] = 0xFF
    for guard in 0, page + room:
        assert _libc.mprotect(address_of(memory) + guard, page, 0) == 0
    return np.ndarray(shape, dtype, memory, page + (room - size if _setting.guard == "after" else 0))


def _copy(array):
    copy = _allocate(array.shape, array.dtype)
    copy[...] = array
    return copy


def _malloc(size):
    block = _allocate((size,), "uint8")
    _allocated[address_of(block)] = block
    return address_of(block)


def _free(address):
    if _allocated.pop(address, None) is None:
        _libc.free(address)  # LLVM makes a calloc of a malloc that is then zeroed.


def _place(address, size):
    if _setting.intermediates != "apart":
        return address
    _intermediates.append(_allocate((max(size, 0),), "uint8"))
    return address_of(_intermediates[-1])


def _parallel_for(_threads, task, closure, count):
    _PARALLEL_FOR(thread_pool.parallel_for_address())(_setting.threads, task, closure, count)


# A kernel asks for more than it needs, so as never to ask for nothing. The extra would hide a tail.
_HOOKS = {
    "malloc": CFUNCTYPE(c_void_p, c_int64)(lambda size: _malloc(size - abi.ALIGNMENT)),
    "aligned_alloc": CFUNCTYPE(c_void_p, c_int64, c_int64)(lambda _, size: _malloc(size - abi.ALIGNMENT)),
    "object_malloc": CFUNCTYPE(c_void_p, c_int64)(lambda size: _malloc(-(-size // 8) * 8)),
    "free": CFUNCTYPE(None, c_void_p)(_free),
    _PLACE: CFUNCTYPE(c_void_p, c_void_p, c_int64)(_place),
    abi.PARALLEL_FOR: _PARALLEL_FOR(_parallel_for),
}
