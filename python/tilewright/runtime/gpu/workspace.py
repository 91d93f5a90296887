"""What one call on a GPU has to itself. Later calls on the same stream reuse it."""

import ctypes
import functools
import itertools
import threading
from collections.abc import Hashable, Sequence
from typing import Any

from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.runtime.call import Program
from tilewright.runtime.callbacks import raise_remembered
from tilewright.runtime.gpu import abi as gpu_abi
from tilewright.runtime.gpu.code import DeviceCode
from tilewright.runtime.gpu.cublas import Cublas
from tilewright.runtime.gpu.device import DEFAULT_STREAM, Device
from tilewright.runtime.gpu.pool import Block, Pool, Room
from tilewright.runtime.gpu.replay import Replay
from tilewright.runtime.gpu.timing import current_watch
from tilewright.runtime.image import Image, distinct_weights
from tilewright.runtime.memory import Array, address_of, allocate, function_address, words_at
from tilewright.targets.gpu import MAX_GRID

_WEIGHT_ALIGNMENT = 256
_MOST_STREAMS, _MOST_GRAPHS = 16, 64
# This handle means another stream in each thread.
_PER_THREAD_STREAM = 2


class State(ctypes.c_int64 * gpu_abi.STATE_WORDS):  # type: ignore[misc]
    """It keeps the workspace alive that one of its words points to."""

    workspace: "Workspace"


class Resident:
    """A model's code and weights on one device. `externs` has the other entries of its constants."""

    def __init__(
        self, device: Device, image: Image, code: DeviceCode, externs: dict[int, Any], library: object
    ):
        self.device, self.code = device, code
        self._functions = device.load(code)
        self.handles = (ctypes.c_void_p * len(self._functions.handles))(*self._functions.handles)
        self.kernels = {
            handle: kernel for handle, (kernel, _) in zip(self._functions.handles, code.launches, strict=True)
        }
        weights, positions = distinct_weights(image)
        starts = [0, *itertools.accumulate(len(each) + -len(each) % _WEIGHT_ALIGNMENT for each in weights)]
        memory = device.allocate(starts[-1])
        for start, weight in zip(starts, weights, strict=False):
            device.upload(memory.address + start, address_of(weight), len(weight), DEFAULT_STREAM)
        device.synchronize(DEFAULT_STREAM)
        table = (ctypes.c_void_p * len(image.constants))()
        for position, number in positions.items():
            table[position] = memory.address + starts[number]
        for position, function in externs.items():
            table[position] = function_address(function)
        kept = library, externs, table, memory
        self.program = Program(1, ctypes.addressof(table), image.failures, image.data_types, kept)


class Workspace:
    def __init__(self, resident: Resident, stream: int, buffer_count: int):
        self.resident, self.device, self.stream = resident, resident.device, stream
        self.pool, self.scratch = Pool(self.device), Room(self.device)
        # For each input and output that crosses as a copy, and last the arena.
        self.rooms = [Room(self.device) for _ in range(buffer_count)]
        # By the address of the object that owns each.
        self.blocks: dict[int, Block] = {}
        self.last_read: Array | None = None
        # None for a call that has only been seen once.
        self.graphs: dict[Hashable, Replay | None] = {}
        self.is_captured_by_caller = False
        self._device_state = self.device.allocate(abi.STATE_BYTES)
        self.device.fill(self._device_state.address, 0, abi.STATE_BYTES, stream)
        self._report, self.reported = self.device.allocate_mapped(abi.STATE_BYTES), self.device.event()
        self._reported_words = words_at(self._report.address)

    @functools.cached_property
    def cublas(self) -> Cublas:
        return Cublas(self.device)

    def new_state(self, stream: int) -> State:
        state, watch = State(1, 0, 0, 0, self.resident.program.constants), current_watch()
        state.workspace = self
        state[gpu_abi.WORKSPACE :] = (
            id(self),
            self.device.launch_address if watch is None else watch.launcher(self.resident),
            ctypes.addressof(self.resident.handles),
            stream,
            self.scratch.address,
            max(self.scratch.size, 0),
            self._device_state.address,
            self._report.address,
        )
        return state

    def remember(self, key: Hashable, graph: Replay | None) -> None:
        """Those that were used longest ago come first, and go first."""
        self.graphs[key] = self.graphs.pop(key, graph)
        if len(self.graphs) > _MOST_GRAPHS:
            del self.graphs[next(iter(self.graphs))]

    def read(self, address: int, shape: Sequence[int], dtype: Any) -> Array:
        """A copy, once all work so far is done. After a kernel has failed, data means nothing."""
        array = allocate(tuple(shape), dtype)
        self.device.download(address_of(array), address, array.nbytes, self.stream)
        self.finish()
        return array

    def finish(self) -> None:
        """Wait for all work so far, and raise what a kernel has found wrong."""
        if can_fail := self.resident.code.can_fail:
            self.device.download(
                self._report.address, self._device_state.address, abi.STATE_BYTES, self.stream
            )
        self.device.synchronize(self.stream)
        if can_fail:
            self._raise_reported()

    def wait_for_checks(self) -> None:
        """The kernels after the last check go on running."""
        self.reported.wait()
        self._raise_reported()

    def _raise_reported(self) -> None:
        if self._reported_words[abi.FAILURE]:
            found = self._reported_words[: abi.STATE_WORDS]
            self.device.fill(self._device_state.address, 0, abi.STATE_BYTES, self.stream)
            self.resident.program.raise_failure(found)

    def raise_failure(self, state: Sequence[int]) -> None:
        """The host code has failed. If a kernel did so before, that is the cause."""
        try:
            raise_remembered()
        finally:
            if not self.device.is_capturing(state[gpu_abi.STREAM]):
                self.finish()
        code, number, detail = state[abi.FAILURE], state[abi.FIRST_DETAIL], state[abi.SECOND_DETAIL]
        if code == abi.IN_PYTHON:
            raise Error("the call was interrupted")
        if code not in (gpu_abi.LAUNCH_FAILED, gpu_abi.GRID_TOO_LARGE):
            self.resident.program.raise_failure(state)
        name = self.resident.code.launches[number][0].name
        if code == gpu_abi.LAUNCH_FAILED:
            raise Error(f"the GPU's driver can't launch kernel {name}: {self.device.describe_status(detail)}")
        limits = " by ".join(f"{most:,}" for most in MAX_GRID)
        raise Error(
            f"kernel {name} needs {detail:,} blocks along one axis of its grid, and a GPU has at most "
            f"{limits}; use smaller inputs, or bind the long loop to blockIdx.x"
        )


class Workspaces:
    """The idle ones of a model on one device. Work that one has queued may still be running."""

    def __init__(self, resident: Resident, buffer_count: int):
        self.resident, self._buffer_count = resident, buffer_count
        self._idle: dict[Hashable, list[Workspace]] = {}
        self._captured: list[Workspace] = []

    def take(self, stream: int) -> Workspace:
        try:
            return self._idle[_key(stream)].pop()
        except LookupError:
            return Workspace(self.resident, stream, self._buffer_count)

    def put_back(self, workspace: Workspace) -> None:
        self._idle.setdefault(_key(workspace.stream), []).append(workspace)
        if len(self._idle) > _MOST_STREAMS:
            self._idle.pop(next(iter(list(self._idle))), None)

    def take_for_good(self, stream: int, sizes: Hashable) -> Workspace:
        """For a graph of the caller's, which will hold its addresses. A capture can't allocate."""
        for idle in list(self._idle.values()):
            for workspace in list(idle):
                if any(key[0] == sizes for key in list(workspace.graphs)):  # type: ignore[index]
                    idle.remove(workspace)
                    workspace.stream, workspace.is_captured_by_caller = stream, True
                    self._captured.append(workspace)
                    return workspace
        raise Error("before each call that a CUDA graph captures, make one with the same sizes outside it")


def _key(stream: int) -> Hashable:
    return (stream, threading.get_ident()) if stream == _PER_THREAD_STREAM else stream
