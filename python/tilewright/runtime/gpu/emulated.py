"""The emulator as a device. Its memory is the host's, and its work is done by the time that it is queued."""

import contextlib
import ctypes
import functools
import itertools
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tilewright import symbolic as sym
from tilewright.launch_plan import Launch
from tilewright.runtime import abi
from tilewright.runtime.callbacks import remember_exception
from tilewright.runtime.emulator import Buffer, Emulator, Program
from tilewright.runtime.gpu.code import DeviceCode, DeviceKernel
from tilewright.runtime.gpu.device import DEFAULT_STREAM, LAUNCH_TYPE, Device, Functions, Memory, Work
from tilewright.runtime.gpu.dlpack import CPU
from tilewright.runtime.memory import function_address


class EmulatedDevice(Device):
    name, place, has_graphs = "emulated GPU", (CPU, 0), False

    def __init__(self) -> None:
        self._emulator, self._handles = Emulator(), itertools.count(1)
        self._functions: dict[int, tuple[Program, DeviceKernel, Launch]] = {}
        self._callback = LAUNCH_TYPE(self._launch)
        self.launch_address = function_address(self._callback)

    def current(self) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def expect_to_run(self, code: DeviceCode) -> None:
        pass

    def release(self, free: Callable[[], object]) -> None:
        free()

    def load(self, code: DeviceCode) -> Functions:
        functions = Functions([])
        for kernel in code.kernels:
            program = self._emulator.load(kernel.text)
            for launch in kernel.plan.launches:
                functions.handles.append(handle := next(self._handles))
                self._functions[handle] = program, kernel, launch
                weakref.finalize(functions, self._functions.pop, handle).atexit = False
        return functions

    def _launch(self, handle: int, *arguments: int) -> int:
        grid, block, (shared_bytes, _, places, _) = arguments[:3], arguments[3:6], arguments[6:]
        with remember_exception():
            program, kernel, launch = self._functions[handle]
            parameters = _with_bounds(kernel, kernel.parameters_at(places))
            label = f'kernel "{kernel.name}"'
            self._emulator.launch(program, launch.entry, grid, block, shared_bytes, parameters, label)
            return 0
        return 1

    def allocate(self, size: int) -> Memory:
        memory = Memory(self._emulator.allocate(max(size, 1)), size)
        weakref.finalize(memory, self._emulator.free, memory.address).atexit = False
        return memory

    def allocate_mapped(self, size: int) -> Memory:
        return self.allocate(size)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        ctypes.memmove(target, source, size)

    upload = download = copy

    def fill(self, target: int, byte: int, size: int, stream: int) -> None:
        ctypes.memset(target, byte, size)

    def synchronize(self, stream: int) -> None:
        pass

    def event(self) -> "_Passed":
        return _Passed()

    def time(self, work: Work, stream: int = DEFAULT_STREAM) -> float:
        start = time.perf_counter()
        work(stream)
        return time.perf_counter() - start

    def is_capturing(self, stream: int) -> bool:
        return False

    def describe_status(self, status: int) -> str:
        return f"status {status}"


class _Passed:
    def record(self, stream: int) -> None:
        pass

    def wait(self) -> None:
        pass

    def hold_back(self, stream: int) -> None:
        pass


def _with_bounds(kernel: DeviceKernel, words: Sequence[int]) -> list[Buffer | int]:
    values = words[kernel.buffer_count + 1 : -1]
    sizes = dict(zip(kernel.plan.symbols, values, strict=True))
    buffers: list[tuple[sym.Dim, str, Any]] = [
        *((size, f"input {k}", "read") for k, size in enumerate(kernel.input_bytes)),
        *((size, f"output {k}", "write") for k, size in enumerate(kernel.output_bytes)),
        (kernel.plan.scratch_bytes, "the scratch", "write"),
    ]
    bounded = [
        Buffer(address, sym.evaluate(size, sizes), name, access)
        for address, (size, name, access) in zip(words, buffers, strict=False)
    ]
    return [*bounded, *values, Buffer(words[-1], abi.STATE_BYTES, "the state", "state")]


@functools.cache
def emulated_device() -> EmulatedDevice:
    return EmulatedDevice()
