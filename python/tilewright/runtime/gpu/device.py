"""What the runtime asks of a GPU. The driver and the emulator both answer it."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from tilewright.runtime.gpu.code import DeviceCode

# `cuLaunchKernel`: the function, the grid, the block, the shared bytes, the stream, the parameters and null.
LAUNCH_TYPE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, *[ctypes.c_uint] * 7, *[ctypes.c_void_p] * 3)
DEFAULT_STREAM = 0

# It puts work on the stream that it is given.
Work: TypeAlias = Callable[[int], object]


@dataclass(eq=False)
class Memory:
    """It is freed with this object, once the device has finished with it."""

    address: int
    size: int


@dataclass(eq=False)
class Functions:
    """A handle for each of `DeviceCode.launches`, valid while this lives."""

    handles: list[int]


class Event(Protocol):
    def record(self, stream: int) -> None: ...

    def wait(self) -> None: ...

    def hold_back(self, stream: int) -> None:
        """Later work on the stream waits for this, while the host goes on."""


class Node(Protocol):
    """A launch in a graph, with the function and the parameters that `LAUNCH_TYPE` was given."""

    function: int
    places: int

    def update(self, places: int) -> None:
        """For the graph's later launches."""


class Graph(Protocol):
    def launch(self, stream: int) -> None: ...

    def nodes(self) -> Sequence[Node]: ...


class Device(ABC):
    """But for `current`, its methods are for use inside `with device.current()`."""

    name: str
    # DLPack's type of device, and the number of this one.
    place: tuple[int, int]
    # Of a function of `LAUNCH_TYPE`.
    launch_address: int
    has_graphs: bool

    @abstractmethod
    def current(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def expect_to_run(self, code: DeviceCode) -> None: ...

    @abstractmethod
    def release(self, free: Callable[[], object]) -> None:
        """Call this once it is safe to, when the device has finished all its work so far."""

    @abstractmethod
    def load(self, code: DeviceCode) -> Functions: ...

    @abstractmethod
    def allocate(self, size: int) -> Memory: ...

    @abstractmethod
    def allocate_mapped(self, size: int) -> Memory:
        """Memory of the host's that kernels can write to, at the same address."""

    @abstractmethod
    def upload(self, target: int, source: int, size: int, stream: int) -> None:
        """Unless the source is page-locked, it has been read when this returns."""

    @abstractmethod
    def download(self, target: int, source: int, size: int, stream: int) -> None:
        """The target is ready after `synchronize`."""

    @abstractmethod
    def copy(self, target: int, source: int, size: int, stream: int) -> None: ...

    @abstractmethod
    def fill(self, target: int, byte: int, size: int, stream: int) -> None: ...

    @abstractmethod
    def synchronize(self, stream: int) -> None: ...

    @abstractmethod
    def event(self) -> Event: ...

    @abstractmethod
    def time(self, work: Work, stream: int = DEFAULT_STREAM) -> float:
        """The seconds that the device takes from the start of the work to its end."""

    def capture(self, work: Work) -> Graph:
        """For a device that `has_graphs`. It runs none of the work, which must not wait or allocate."""
        raise NotImplementedError

    @abstractmethod
    def is_capturing(self, stream: int) -> bool: ...

    @abstractmethod
    def describe_status(self, status: int) -> str: ...
