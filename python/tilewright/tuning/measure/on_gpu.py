"""A candidate and its arguments on a GPU, where it is timed by events."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tilewright import symbolic as sym
from tilewright.backend.isolation import WorkerSpoiled
from tilewright.errors import Error
from tilewright.launch_plan import LaunchPlan
from tilewright.runtime import abi
from tilewright.runtime.callbacks import raise_remembered
from tilewright.runtime.gpu.code import DeviceCode, DeviceKernel
from tilewright.runtime.gpu.device import DEFAULT_STREAM, LAUNCH_TYPE, Device, Memory, Work
from tilewright.runtime.gpu.driver import cuda_device
from tilewright.runtime.gpu.emulated import emulated_device
from tilewright.runtime.gpu.timing import seconds_for
from tilewright.runtime.memory import Array
from tilewright.targets import Target
from tilewright.tensor_type import itemsize
from tilewright.tuning.measure.arguments import Arguments
from tilewright.tuning.measure.protocols import BuilderResult
from tilewright.tuning.tasks import ArgInfo, Sizes


def device_for(target: Target) -> Device:
    return emulated_device() if target.is_emulated else cuda_device()


@contextmanager
def measuring_on(target: Target) -> Iterator[None]:
    with (device := device_for(target)).current():
        try:
            yield
        except Error as error:
            try:
                device.synchronize(DEFAULT_STREAM)
            except Error:  # After a kernel's fault, the driver refuses all that the process asks of it.
                raise WorkerSpoiled(str(error)) from None
            raise


class GpuArguments(Arguments):
    def __init__(
        self, target: Target, args_info: Sequence[ArgInfo], sizes: Sizes, weight_bytes: int, positive: bool
    ):
        super().__init__(args_info, sizes, weight_bytes, positive)
        self._device, self._copies = device_for(target), dict[int, Memory]()

    def address_of(self, array: Array) -> int:
        if (host := array.ctypes.data) not in self._copies:
            self._copies[host] = self._device.allocate(array.nbytes)
            self._device.upload(self._copies[host].address, host, array.nbytes, DEFAULT_STREAM)
        return self._copies[host].address

    def fill_outputs(self, byte: int) -> None:
        for array in self.outputs:
            self._device.fill(self.address_of(array), byte, array.nbytes, DEFAULT_STREAM)

    def results(self) -> list[Array]:
        for array in self.outputs:
            self._device.download(array.ctypes.data, self.address_of(array), array.nbytes, DEFAULT_STREAM)
        self._device.synchronize(DEFAULT_STREAM)
        return self.outputs


class GpuKernel:
    def __init__(self, built: BuilderResult, args_info: Sequence[ArgInfo], target: Target):
        assert target.gpu is not None
        self._device, self._plan = device_for(target), LaunchPlan.from_json(built.launch_plan)
        inputs, outputs = (
            tuple(x.type.size * itemsize(x.type.dtype) for x in args_info if (x.role == "output") == wanted)
            for wanted in (False, True)
        )
        text = built.object_code.decode()
        kernel = DeviceKernel(built.symbol, "candidate", text, self._plan, inputs, outputs)
        code = DeviceCode(target.gpu.chip, target.is_emulated, (kernel,), True, True)
        self._functions, self._launch = self._device.load(code), LAUNCH_TYPE(self._device.launch_address)
        self._state, self._scratch = self._device.allocate(abi.STATE_BYTES), self._device.allocate(0)

    def call(self, addresses: Sequence[int], sizes: Sequence[int]) -> None:
        device, state = self._device, np.zeros(abi.STATE_WORDS, np.int64)
        device.fill(self._state.address, 0, abi.STATE_BYTES, DEFAULT_STREAM)
        self._work(iter([addresses]), sizes)(DEFAULT_STREAM)
        device.download(state.ctypes.data, self._state.address, abi.STATE_BYTES, DEFAULT_STREAM)
        device.synchronize(DEFAULT_STREAM)
        if state[abi.FAILURE]:
            raise Error("an index was out of range")

    def take_turn(self, addresses: Iterator[Sequence[int]], sizes: Sequence[int]) -> float:
        return max(seconds_for(self._device, self._work(addresses, sizes), DEFAULT_STREAM), 1e-9)

    def _work(self, addresses: Iterator[Sequence[int]], sizes: Sequence[int]) -> Work:
        """Each time that it is done, it takes the next addresses."""
        values = dict(zip(self._plan.symbols, sizes, strict=True))
        if (needed := sym.evaluate(self._plan.scratch_bytes, values)) > self._scratch.size:
            self._scratch = self._device.allocate(needed)
        launches = [
            (handle, *grid, *launch.block, launch.shared_bytes)
            for handle, launch in zip(self._functions.handles, self._plan.launches, strict=True)
            for grid in [[sym.evaluate(extent, values) for extent in launch.grid]]
            if min(grid) > 0
        ]

        def work(stream: int) -> None:
            words = np.array([*next(addresses), self._scratch.address, *sizes, self._state.address], np.int64)
            places = (ctypes.c_void_p * len(words))(*(words.ctypes.data + 8 * k for k in range(len(words))))
            for launch in launches:
                if status := self._launch(*launch, stream, places, None):
                    raise_remembered()
                    raise Error(f"can't launch it: {self._device.describe_status(status)}")

        return work
