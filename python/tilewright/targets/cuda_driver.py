"""Finds NVIDIA's driver, and asks it what GPUs this machine has."""

import dataclasses
import functools
import importlib
from typing import Any

from tilewright.errors import Error
from tilewright.targets.gpu import GPUS, Gpu

_WITHOUT_ONE = 'target "cuda:sm_80" compiles without one, and "cuda-emulated" runs without one'
_OUT_OF_MEMORY, _NO_DEVICE, _INVALID_CONTEXT = 2, 100, 201


class OutOfDeviceMemory(Error):
    pass


@functools.cache
def driver() -> Any:
    """`cuda.bindings.driver`, initialised."""
    try:
        api = importlib.import_module("cuda.bindings.driver")
    except ImportError:
        raise Error("running on a GPU needs cuda-bindings: pip install 'tilewright[cuda]'") from None
    try:
        (status,) = api.cuInit(0)
    except (OSError, RuntimeError):
        raise Error(f"this machine has no NVIDIA driver, and so no GPU; {_WITHOUT_ONE}") from None
    if status == _NO_DEVICE:
        raise Error(f"the NVIDIA driver finds no GPU; {_WITHOUT_ONE}")
    if status:
        raise Error(f"the NVIDIA driver can't start a GPU: {status.name}; {_WITHOUT_ONE}")
    return api


def call(name: str, *arguments: Any) -> Any:
    """Call the driver and check its status. Return its first result, if it has any."""
    answer = answer_to(name, *arguments)
    return answer[1] if len(answer) > 1 else None


def answer_to(name: str, *arguments: Any) -> Any:
    """The status, which has been checked, and then all the results."""
    try:
        answer = getattr(driver(), name)(*arguments)
    except RuntimeError:  # cuda-bindings asks for each function as CUDA 13 has it.
        raise too_old(name) from None
    if answer[0]:
        raise _failure(name, answer[0])
    return answer


def too_old(function: str) -> Error:
    return Error(f"the NVIDIA driver has no {function}; install one for CUDA 13 or later")


def _failure(name: str, status: int) -> Error:
    kind = OutOfDeviceMemory if status == _OUT_OF_MEMORY else Error
    return kind(f"the GPU's driver failed in {name}: {describe_status(status)}")


def describe_status(status: int) -> str:
    api = driver()
    try:
        known = api.CUresult(status)
    except ValueError:
        return f"status {status}"
    failed, text = api.cuGetErrorString(known)
    return str(known.name) if failed else f"{text.decode()} ({known.name})"


def current_ordinal() -> int:
    """The GPU that PyTorch or CuPy has made current in this thread, or else the first."""
    status, device = driver().cuCtxGetDevice()
    if status and status != _INVALID_CONTEXT:
        raise _failure("cuCtxGetDevice", status)
    return 0 if status else int(device)


@functools.cache
def describe_gpu(ordinal: int) -> tuple[str, Gpu]:
    """Its name, and its real limits. The chip may be one that we have no name for."""
    major, minor, shared_bytes, multiprocessors = (
        _attribute(ordinal, name)
        for name in (
            "COMPUTE_CAPABILITY_MAJOR",
            "COMPUTE_CAPABILITY_MINOR",
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
            "MULTIPROCESSOR_COUNT",
        )
    )
    name = (
        call("cuDeviceGetName", 256, call("cuDeviceGet", ordinal))
        .partition(b"\0")[0]
        .decode(errors="replace")
    )
    return name, Gpu(f"sm_{major}{minor}", shared_bytes, multiprocessors)


def peak_flops(ordinal: int) -> float:
    """In float32 without tensor cores, at the highest clock. A multiply-add counts as two."""
    _, gpu = describe_gpu(ordinal)
    lanes = 64 if gpu.chip == "sm_80" else 128
    return 2e3 * lanes * gpu.multiprocessors * _attribute(ordinal, "CLOCK_RATE")


def _attribute(ordinal: int, name: str) -> int:
    attribute = getattr(driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", attribute, call("cuDeviceGet", ordinal)))


def generation(chip: str) -> int:
    """A GPU runs the PTX of its own generation and of earlier ones."""
    return int(chip.removeprefix("sm_"))


def this_gpu() -> Gpu:
    name, gpu = describe_gpu(current_ordinal())
    if not (runnable := [chip for chip in GPUS if generation(chip) <= generation(gpu.chip)]):
        raise Error(f"this machine's {name} is {gpu.chip}, and Tilewright needs sm_80 or later")
    return dataclasses.replace(gpu, chip=max(runnable, key=generation))
