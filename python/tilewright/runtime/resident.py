"""Loads the runtime's own native code, which stays until the process ends."""

from collections.abc import Sequence

import llvmlite.binding as llvm


def load_resident(source: str, exports: Sequence[str]) -> dict[str, int]:
    """Compile LLVM IR, and return the addresses of some of its functions."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    jit = llvm.create_lljit_compiler(use_jit_link=True)
    builder = llvm.JITLibraryBuilder().add_ir(source).add_current_process()
    for name in exports:
        builder.export_symbol(name)
    library = builder.link(jit, "runtime")
    # Other threads may run this code until the process ends, so it must never be unloaded.
    library.detach()
    jit.detach()
    return {name: int(library[name]) for name in exports}
