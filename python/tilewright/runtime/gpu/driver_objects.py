"""The driver's events and graphs. Whoever makes one destroys its handles."""

from typing import Any

from tilewright.runtime.gpu.device import DEFAULT_STREAM
from tilewright.targets.cuda_driver import answer_to, call

_EXTERNAL, _KERNEL_NODE = 1, 0


def is_capturing(stream: int) -> bool:
    return stream != DEFAULT_STREAM and bool(call("cuStreamIsCapturing", stream))


class CudaEvent:
    def __init__(self, handle: Any):
        self.handle = handle

    def record(self, stream: int) -> None:
        """In a capture, each replay is to record it."""
        call("cuEventRecordWithFlags", self.handle, stream, _EXTERNAL if is_capturing(stream) else 0)

    def wait(self) -> None:
        call("cuEventSynchronize", self.handle)

    def hold_back(self, stream: int) -> None:
        call("cuStreamWaitEvent", stream, self.handle, 0)


class CudaNode:
    def __init__(self, executable: Any, handle: Any):
        self._executable, self._handle = executable, handle
        self._launch = call("cuGraphKernelNodeGetParams", handle)
        self.function, self.places = int(self._launch.func), int(self._launch.kernelParams)

    def update(self, places: int) -> None:
        self._launch.kernelParams = places
        call("cuGraphExecKernelNodeSetParams", self._executable, self._handle, self._launch)


class CudaGraph:
    """The graph that was captured has to stay, since its nodes name those of the one that runs."""

    def __init__(self, captured: Any):
        self.captured = captured
        self.executable: Any = None

    def launch(self, stream: int) -> None:
        call("cuGraphLaunch", self.executable, stream)

    def nodes(self) -> list[CudaNode]:
        *_, count = answer_to("cuGraphGetNodes", self.captured, 0)
        handles = call("cuGraphGetNodes", self.captured, count) if count else []
        kernels = [each for each in handles if call("cuGraphNodeGetType", each) == _KERNEL_NODE]
        return [CudaNode(self.executable, each) for each in kernels]
