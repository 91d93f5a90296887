"""What the commands do differently for a model that runs on a GPU."""

from collections.abc import Callable, Mapping

from tilewright.errors import Error
from tilewright.printable import counted
from tilewright.runtime.executable import Executable
from tilewright.runtime.gpu.device import DEFAULT_STREAM
from tilewright.runtime.gpu.executable import GpuExecutable
from tilewright.runtime.memory import Array
from tilewright.targets import parse_target
from tilewright.targets.cuda_driver import peak_flops

# Well past the cache.
_COPIED_BYTES, _COPIES = 256 << 20, 5


def describe_workers(executable: Executable, will_run: bool = True) -> str:
    if isinstance(executable, GpuExecutable):
        return f" on the {executable.device().name}" if will_run else ""
    return f" with {counted(executable.threads, 'thread')}"


def call_to_time(executable: Executable, inputs: Mapping[str, Array]) -> Callable[[], object]:
    """On a GPU, the inputs are already there, and the call ends when the results are ready there."""
    if not isinstance(executable, GpuExecutable):
        return lambda: executable(**inputs)
    device, resident = executable.device(), {name: executable.to_device(x) for name, x in inputs.items()}

    def call() -> None:
        with device.current():
            executable(**resident)
            device.synchronize(DEFAULT_STREAM)

    return call


def expect_real(target: str) -> None:
    if parse_target(target).is_emulated:
        raise Error("the emulator's times say nothing of a GPU's; profile with --target \"cuda\"")


def roofline(executable: GpuExecutable) -> tuple[float, float]:
    """Operations a second without tensor cores, and the bytes a second that a copy reads and writes."""
    device = executable.device()
    with device.current():
        target, source = device.allocate(_COPIED_BYTES), device.allocate(_COPIED_BYTES)
        seconds = min(
            device.time(lambda stream: device.copy(target.address, source.address, _COPIED_BYTES, stream))
            for _ in range(_COPIES)
        )
    return peak_flops(device.place[1]), 2 * _COPIED_BYTES / seconds
