"""Times launches on the device, by events."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from tilewright.errors import Error
from tilewright.runtime.callbacks import remember_exception
from tilewright.runtime.gpu.code import DeviceKernel
from tilewright.runtime.gpu.device import LAUNCH_TYPE, Device, Work
from tilewright.runtime.memory import function_address

# An event costs as much as a small kernel, so each launch is timed as a graph of many in a row.
_ROW_SECONDS, _LONGEST_ROW, _ROUNDS = 5e-4, 100, 3


class LaunchTime(NamedTuple):
    """A call of cuBLAS has no grid and no block."""

    name: str
    seconds: float
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    shared_bytes: int = 0


class _Loaded(Protocol):
    device: Device
    kernels: dict[int, DeviceKernel]


class Watch:
    """`marks` has a site, its operations, its bytes and the seconds so far, twice for each traced launch."""

    def __init__(self) -> None:
        self.launches: list[LaunchTime] = []
        self.marks: list[tuple[int, int, int, float]] = []
        self.seconds = 0.0
        self._known: dict[Hashable, float] = {}
        self._launchers: dict[_Loaded, Any] = {}

    def mark(self, site: int, flops: int, moved: int) -> None:
        self.marks.append((site, flops, moved, self.seconds))

    def time(self, device: Device, name: str, key: Hashable, work: Work, stream: int, *geometry: Any) -> None:
        if key not in self._known:
            self._known[key] = seconds_for(device, work, stream)
        self.launches.append(LaunchTime(name, self._known[key], *geometry))
        self.seconds += self._known[key]

    def launcher(self, loaded: _Loaded) -> int:
        """The address of a function that stands in for the device's own."""
        device, real = loaded.device, LAUNCH_TYPE(loaded.device.launch_address)

        def launch(handle: int, *arguments: Any) -> int:
            shape, (stream, places, _), kernel = arguments[:7], arguments[7:], loaded.kernels[handle]

            def again(stream: int) -> None:
                if status := real(handle, *shape, stream, places, None):
                    raise Error(f"can't launch kernel {kernel.name}: {device.describe_status(status)}")

            if status := int(real(handle, *arguments)):
                return status
            with remember_exception():
                key = handle, *kernel.parameters_at(places)[kernel.buffer_count + 1 : -1]
                self.time(device, kernel.name, key, again, stream or 0, shape[:3], shape[3:6], shape[6])
                return 0
            return 1

        return function_address(self._launchers.setdefault(loaded, LAUNCH_TYPE(launch)))


def seconds_for(device: Device, work: Work, stream: int) -> float:
    once = device.time(work, stream)
    if not device.has_graphs:
        return once
    count = min(int(_ROW_SECONDS / max(once, 1e-6)) + 1, _LONGEST_ROW)
    row = device.capture(lambda stream: [work(stream) for _ in range(count)]).launch

    def timed() -> float:
        row(stream)  # The device is then busy while the host queues the one that counts.
        return device.time(row, stream)

    return min(timed() for _ in range(_ROUNDS)) / count


_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)
current_watch = _watch.get


@contextmanager
def watching() -> Iterator[Watch]:
    """Calls inside repeat each launch to time it, with warm caches, so their results mean nothing."""
    token = _watch.set(watch := Watch())
    try:
        yield watch
    finally:
        _watch.reset(token)
