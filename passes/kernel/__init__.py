"""Passes that take a kernel from the loop dialect to the llvm dialect."""
