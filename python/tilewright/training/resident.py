"""The arrays that a trainer keeps between calls, wherever its executables run."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.runtime.executable import Executable
from tilewright.runtime.gpu.arrays import DeviceArray
from tilewright.runtime.gpu.executable import GpuExecutable
from tilewright.runtime.memory import Array
from tilewright.runtime.signature import Signature


class Resident:
    """They go to a GPU with the first call there, and stay, except for those that only the host changes."""

    def __init__(self, arrays: Mapping[str, Array], on_host: Collection[str]):
        self._host, self._on_host = arrays, on_host
        self._device: dict[str, DeviceArray] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._host

    def read(self, name: str) -> Array:
        """From a GPU it is a copy, which is read-only, since a change to it would be lost."""
        if name not in self._device:
            return self._host[name]
        (copy := np.asarray(self._device[name])).flags.writeable = False
        return copy

    def write(self, name: str, values: Array | float) -> None:
        self._device.pop(name, None)
        self._host[name][...] = values

    def argument(self, name: str, executable: Executable) -> Array | DeviceArray:
        if not isinstance(executable, GpuExecutable) or name in self._on_host:
            return self._host[name]
        if name not in self._device:
            self._device[name] = executable.to_device(self._host[name])
        return self._device[name]


class Bound:
    """An executable, some of whose inputs are resident. It is called with the others."""

    def __init__(self, executable: Executable, resident: Resident):
        self._executable, self._resident, self._names = executable, resident, list(executable.inputs)
        given = tuple((name, each) for name, each in executable.inputs.items() if name not in resident)
        self._signature = Signature(given, (), (), (), 0)

    def __call__(self, positional: Sequence[object], named: Mapping[str, object]) -> Any:
        given, resident = iter(self._signature.in_order(positional, named)), self._resident
        results = self._executable(
            *[
                resident.argument(name, self._executable) if name in resident else next(given)
                for name in self._names
            ]
        )
        return tuple(map(_on_host, results)) if isinstance(results, tuple) else _on_host(results)


def _on_host(result: Any) -> Any:
    return np.asarray(result) if isinstance(result, DeviceArray) else result
