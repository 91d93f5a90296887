"""Memory for code in this process."""

import contextlib
import ctypes
import mmap
import os
import weakref
from ctypes import c_int, c_size_t, c_void_p

from tilewright.errors import Error

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes, _libc.mmap.restype = (
    [c_void_p, c_size_t, c_int, c_int, c_int, c_size_t],
    ctypes.c_ssize_t,
)
_libc.mprotect.argtypes, _libc.munmap.argtypes = [c_void_p, c_size_t, c_int], [c_void_p, c_size_t]


class Pages:
    """They start out writable, and are valid only while this object lives."""

    def __init__(self, size: int):
        size, flags = max(size, 1), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        self.start: int = _checked(_libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0))
        # Not at exit, when a daemon thread may still be running the code.
        self._unmap = weakref.finalize(self, _libc.munmap, self.start, size)
        self._unmap.atexit = False

    def write(self, address: int, data: bytes | bytearray) -> None:
        ctypes.memmove(address, bytes(data), len(data))

    def make_executable(self, size: int) -> None:
        """The first `size` bytes, which can then no longer be written."""
        _checked(_libc.mprotect(self.start, size, mmap.PROT_READ | mmap.PROT_EXEC))
        # On arm64, instructions have a cache of their own. Linux also updates it, as it maps the pages.
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL("libgcc_s.so.1")["__clear_cache"](c_void_p(self.start), c_void_p(self.start + size))

    def keep_for_ever(self) -> None:
        self._unmap.detach()


def _checked(result: int) -> int:
    if result == -1:
        raise Error(f"can't map memory for compiled code: {os.strerror(ctypes.get_errno())}")
    return result
