"""Links object files into this process with LLVM, on any operating system."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Sequence

import llvmlite.binding as llvm

from tilewright.errors import Error
from tilewright.runtime.linking.loader import SYSTEM_LIBRARIES
from tilewright.runtime.services import Library, runtime_symbols

# llvmlite takes this lock around each call. If another thread held it during a fork, the child would hang.
_LLVM_LOCK = llvm.ffi.lib._lock
os.register_at_fork(
    before=_LLVM_LOCK.__enter__, after_in_parent=_LLVM_LOCK.__exit__, after_in_child=_LLVM_LOCK.__exit__
)


def link(objects: Sequence[bytes], entry: str) -> Library:
    """Link `objects` with each other, the thread pool, the heap, libc and libm."""
    _prepare()
    builder = llvm.JITLibraryBuilder().add_current_process().export_symbol(entry)
    for name, address in runtime_symbols(objects).items():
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


def compile_resident(source: str, exports: Sequence[str]) -> dict[str, int]:
    _prepare()
    jit = llvm.create_lljit_compiler(use_jit_link=True)
    builder = llvm.JITLibraryBuilder().add_ir(source).add_current_process()
    for name in exports:
        builder.export_symbol(name)
    library = builder.link(jit, "runtime")
    # Other threads may run this code until the process ends, so it must never be unloaded.
    library.detach()
    jit.detach()
    return {name: int(library[name]) for name in exports}


def _unload(code: llvm.ResourceTracker, jit: llvm.LLJIT) -> None:
    code.close()  # First, because it points into the JIT.
    jit.close()


@functools.cache
def _prepare() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in filter(None, SYSTEM_LIBRARIES):
        with contextlib.suppress(OSError):  # On macOS both are part of libSystem.
            ctypes.CDLL(name, mode=ctypes.RTLD_GLOBAL)
