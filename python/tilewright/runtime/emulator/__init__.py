"""Runs a GPU kernel's device IR on the CPU, one fiber a thread, and checks all that it does."""

from tilewright.runtime.emulator.emulator import Emulator, Program
from tilewright.runtime.emulator.regions import Buffer

__all__ = ["Buffer", "Emulator", "Program"]
