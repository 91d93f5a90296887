"""A real GPU, through the driver API. It works in the primary context, as PyTorch and CuPy do."""

import collections
import contextlib
import functools
import logging
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

from tilewright.errors import Error
from tilewright.runtime.cpus import available_cpus
from tilewright.runtime.gpu.code import DeviceCode, DeviceKernel
from tilewright.runtime.gpu.device import DEFAULT_STREAM, Device, Functions, Memory, Work
from tilewright.runtime.gpu.dlpack import CUDA
from tilewright.runtime.gpu.driver_objects import CudaEvent, CudaGraph, is_capturing
from tilewright.targets import cuda_driver
from tilewright.targets.cuda_driver import OutOfDeviceMemory, call, driver, generation

# A kernel gets more shared memory than this only if it asks.
_DEFAULT_SHARED_BYTES = 48 << 10
# The version of `cuLaunchKernel` that `LAUNCH_TYPE` describes, in which stream 0 is the legacy default one.
_API_VERSION, _LEGACY_STREAM = 12000, 1
_PORTABLE_AND_MAPPED, _NON_BLOCKING, _WITHOUT_TIMING = 3, 1, 2
_LOG_BYTES = 4096
_ALREADY_CURRENT = contextlib.nullcontext()


class CudaDevice(Device):
    has_graphs = True

    def __init__(self, ordinal: int):
        self.name, self.gpu = cuda_driver.describe_gpu(ordinal)
        self.place = CUDA, ordinal
        # It is never released, since memory that other libraries hold may be ours.
        self._context = call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", ordinal))
        self._context_address, self._pushed = int(self._context), _Pushed(self._context)
        self.launch_address = int(call("cuGetProcAddress", b"cuLaunchKernel", _API_VERSION, _LEGACY_STREAM))
        if not self.launch_address:
            raise cuda_driver.too_old("cuLaunchKernel")
        self._garbage: collections.deque[tuple[Callable[[], object], bool]] = collections.deque()
        # Freeing waits for the whole device, which no thread may do during a capture.
        self._capturing = threading.Lock()
        with self.current():
            self._capture_stream = int(call("cuStreamCreate", _NON_BLOCKING))

    def current(self) -> AbstractContextManager[object]:
        return _ALREADY_CURRENT if int(call("cuCtxGetCurrent")) == self._context_address else self._pushed

    def expect_to_run(self, code: DeviceCode) -> None:
        needed = max((launch.shared_bytes for _, launch in code.launches), default=0)
        if generation(code.chip) > generation(self.gpu.chip):
            problem = f"is {self.gpu.chip}"
        elif needed > self.gpu.shared_bytes:
            problem = f"has {self.gpu.shared_bytes:,} bytes of shared memory a block, not {needed:,}"
        else:
            return
        raise Error(
            f'code for {code.chip} can\'t run on the {self.name}, which {problem}; compile for "cuda"'
        )

    def load(self, code: DeviceCode) -> Functions:
        self.expect_to_run(code)
        functions = Functions([])
        # The driver compiles PTX as it loads it, unless it has that in its cache.
        with ThreadPoolExecutor(available_cpus()) as pool:
            for handles in pool.map(functools.partial(self._load_kernel, functions), code.kernels):
                functions.handles += handles
        return functions

    def _load_kernel(self, owner: Functions, kernel: DeviceKernel) -> list[int]:
        api, log = driver(), bytearray(_LOG_BYTES)
        options = [
            api.CUjit_option.CU_JIT_ERROR_LOG_BUFFER,
            api.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ]
        allowance = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        with self.current():
            try:
                module = call("cuModuleLoadDataEx", kernel.text.encode() + b"\0", 2, options, [log, len(log)])
            except Error as error:
                reason = log.partition(b"\0")[0].decode(errors="replace").partition("\n")[0]
                raise Error(": ".join(filter(None, [f"kernel {kernel.name}", str(error), reason]))) from None
            self._release_with(owner, "cuModuleUnload", module)
            handles = []
            for launch in kernel.plan.launches:
                function = call("cuModuleGetFunction", module, launch.entry.encode())
                most = max(each.shared_bytes for each in kernel.plan.launches if each.entry == launch.entry)
                if most > _DEFAULT_SHARED_BYTES:
                    call("cuFuncSetAttribute", function, allowance, most)
                handles.append(int(function))
        return handles

    def allocate(self, size: int) -> Memory:
        try:
            memory = Memory(int(call("cuMemAlloc", max(size, 1))), size)
        except OutOfDeviceMemory:
            raise OutOfDeviceMemory(
                f"out of memory: the {self.name} has no room for {size:,} bytes"
            ) from None
        self._release_with(memory, "cuMemFree", memory.address)
        return memory

    def allocate_mapped(self, size: int) -> Memory:
        memory = Memory(int(call("cuMemHostAlloc", size, _PORTABLE_AND_MAPPED)), size)
        self._release_with(memory, "cuMemFreeHost", memory.address)
        return memory

    def upload(self, target: int, source: int, size: int, stream: int) -> None:
        if size:
            call("cuMemcpyHtoDAsync", target, source, size, stream)

    def download(self, target: int, source: int, size: int, stream: int) -> None:
        if size:
            call("cuMemcpyDtoHAsync", target, source, size, stream)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        if size:
            call("cuMemcpyDtoDAsync", target, source, size, stream)

    def fill(self, target: int, byte: int, size: int, stream: int) -> None:
        if size:
            call("cuMemsetD8Async", target, byte, size, stream)

    def synchronize(self, stream: int) -> None:
        call("cuStreamSynchronize", stream)

    def event(self, flags: int = _WITHOUT_TIMING) -> CudaEvent:
        event = CudaEvent(call("cuEventCreate", flags))
        self._release_with(event, "cuEventDestroy", event.handle)
        return event

    @functools.cached_property
    def _clock(self) -> tuple[threading.Lock, CudaEvent, CudaEvent]:
        return threading.Lock(), self.event(0), self.event(0)

    def time(self, work: Work, stream: int = DEFAULT_STREAM) -> float:
        lock, start, end = self._clock
        with lock:
            start.record(stream)
            work(stream)
            end.record(stream)
            end.wait()
            return float(call("cuEventElapsedTime", start.handle, end.handle)) / 1e3

    def capture(self, work: Work) -> CudaGraph:
        """On a stream of our own, since the default one can't be captured."""
        mode = driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        with self._capturing:
            call("cuStreamBeginCapture", self._capture_stream, mode)
            try:
                work(self._capture_stream)
            except BaseException:
                with contextlib.suppress(Error):  # It fails too if the work broke the capture.
                    call("cuGraphDestroy", call("cuStreamEndCapture", self._capture_stream))
                raise
            graph = CudaGraph(call("cuStreamEndCapture", self._capture_stream))
        self._release_with(graph, "cuGraphDestroy", graph.captured)
        graph.executable = call("cuGraphInstantiate", graph.captured, 0)
        self._release_with(graph, "cuGraphExecDestroy", graph.executable)
        self._collect()
        return graph

    def is_capturing(self, stream: int) -> bool:
        return is_capturing(stream)

    def describe_status(self, status: int) -> str:
        return cuda_driver.describe_status(status)

    def _release_with(self, owner: object, name: str, handle: Any) -> None:
        # The driver itself keeps events and graphs until their work is done.
        waits = name not in ("cuEventDestroy", "cuGraphDestroy", "cuGraphExecDestroy")
        weakref.finalize(owner, self.release, functools.partial(call, name, handle), waits).atexit = False

    def release(self, free: Callable[[], object], waits: bool = True) -> None:
        self._garbage.append((free, waits))
        self._collect()

    def _collect(self) -> None:
        while self._garbage and self._capturing.acquire(blocking=False):
            try:
                with self.current():
                    while self._garbage:
                        free, waits = self._garbage.popleft()
                        if waits:
                            call("cuCtxSynchronize")
                        free()
            except Error as error:  # Nobody is there to catch it.
                self._garbage.clear()
                logging.getLogger(__name__).warning("warning: can't free GPU memory: %s", error)
            finally:
                self._capturing.release()


class _Pushed:
    def __init__(self, context: Any):
        self._context = context

    def __enter__(self) -> None:
        call("cuCtxPushCurrent", self._context)

    def __exit__(self, *_: object) -> None:
        call("cuCtxPopCurrent")


_devices: dict[int, CudaDevice] = {}


def cuda_device(ordinal: int | None = None) -> CudaDevice:
    ordinal = cuda_driver.current_ordinal() if ordinal is None else ordinal
    return _devices.get(ordinal) or _devices.setdefault(ordinal, CudaDevice(ordinal))
