"""Runs compiled models on an NVIDIA GPU, or on the emulator of one."""
