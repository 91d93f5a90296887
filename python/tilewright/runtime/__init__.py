"""Loads and runs compiled code. Nothing here imports MLIR or the compiler."""
