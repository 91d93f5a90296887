"""A linker for the ELF object files that LLVM writes: into a shared library, or into this process."""
