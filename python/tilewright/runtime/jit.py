"""Links object files into this process, with no system linker."""

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Sequence

import llvmlite.binding as llvm

from tilewright.errors import Error
from tilewright.runtime import abi, heap, thread_pool


class Library:
    """Linked code. `address` is its entry function, and is valid only while this object lives."""

    def __init__(self, address: int) -> None:
        self.address = address


def link(objects: Sequence[bytes], entry: str) -> Library:
    """Link `objects` with each other, the thread pool, the heap, libc and libm."""
    _load_system_libraries()
    builder = llvm.JITLibraryBuilder().add_current_process().export_symbol(entry)
    builder.import_symbol("tw_parallel_for", thread_pool.parallel_for_address())
    if any(abi.NEW.encode() in code or abi.RELEASE.encode() in code for code in objects):
        for name, address in heap.addresses().items():
            builder.import_symbol(name, address)
    for object_code in objects:
        builder.add_object_img(object_code)
    try:
        # A JIT for each library, since a shared one keeps part of every library that it has linked.
        # JITLink keeps an object's sections together; the older linker may put them too far apart.
        jit = llvm.create_lljit_compiler(use_jit_link=True)
        code = builder.link(jit, "library")
    except RuntimeError as error:
        raise Error(f'can\'t link the compiled code of "{entry}": {error}') from None
    library = Library(code[entry])
    # Not at exit, when a daemon thread may still be running the code.
    weakref.finalize(library, _unload, code, jit).atexit = False
    return library


def _unload(code: llvm.ResourceTracker, jit: llvm.LLJIT) -> None:
    code.close()  # First, because it points into the JIT.
    jit.close()


@functools.cache
def _load_system_libraries() -> None:
    """Make libm, and the helpers that LLVM calls for float16, visible: Python may not have."""
    for name in ("libm.so.6", "libgcc_s.so.1"):
        with contextlib.suppress(OSError):  # On macOS both are part of libSystem.
            ctypes.CDLL(name, mode=ctypes.RTLD_GLOBAL)
