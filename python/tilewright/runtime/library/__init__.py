"""Writes a compiled model as a shared library with a C header. It needs no linker or C compiler."""
