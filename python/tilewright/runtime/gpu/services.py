"""What the host function calls back for. `abi.py` describes each."""

import ctypes
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tilewright.runtime import abi
from tilewright.runtime.callbacks import remember_exception
from tilewright.runtime.externs import ExternCall, Function
from tilewright.runtime.gpu import abi as gpu_abi
from tilewright.runtime.gpu import cublas
from tilewright.runtime.gpu.timing import current_watch
from tilewright.runtime.gpu.workspace import Workspace
from tilewright.runtime.memory import address_of, allocate, function_address, words_at


def _workspace_of(state: int) -> Workspace:
    word: Any = ctypes.py_object.from_address(state + 8 * gpu_abi.WORKSPACE)
    workspace: Workspace = word.value
    return workspace


def _service(function: Callable[..., int | None], count: int) -> Any:
    """`function` takes the workspace, the state and so many words."""

    def guarded(state: int, *words: int) -> int:
        with remember_exception():
            answer = function(_workspace_of(state), state, *words) or 0
            words_at(state)[abi.FAILURE] = 0
            return answer
        return 0

    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (count + 2))(guarded)


def _allocate(workspace: Workspace, state: int, owner: int, size: int) -> int:
    block = workspace.blocks[owner] = workspace.pool.lend(size)
    words = words_at(owner)
    words[abi.CHILD_COUNT], words[abi.TAG], words[abi.CHILDREN] = abi.FOREIGN, function_address(_FREE), state
    return block.address


def _free(owner: int) -> None:
    del _workspace_of(words_at(owner)[abi.CHILDREN]).blocks[owner]


def _read(workspace: Workspace, _state: int, address: int, size: int) -> int:
    workspace.last_read = workspace.read(address, (size,), np.uint8)
    return address_of(workspace.last_read)


def _set(workspace: Workspace, _state: int, address: int, byte: int) -> None:
    workspace.device.fill(address, byte, 1, workspace.stream)


def _grow(workspace: Workspace, state: int, size: int) -> None:
    words = words_at(state)
    words[gpu_abi.SCRATCH] = workspace.scratch.at_least(size)
    words[gpu_abi.SCRATCH_BYTES] = workspace.scratch.size


def _reported(workspace: Workspace, state: int) -> None:
    if not workspace.is_captured_by_caller:
        workspace.reported.record(words_at(state)[gpu_abi.STREAM])


def _mark(_state: int, site: int, flops: int, moved: int) -> None:
    if (watch := current_watch()) is not None:
        watch.mark(site, flops, moved)


_FREE = ctypes.CFUNCTYPE(None, ctypes.c_int64)(_free)
_SERVICES = {
    gpu_abi.ALLOCATE: _service(_allocate, 2),
    gpu_abi.READ: _service(_read, 2),
    gpu_abi.SET: _service(_set, 2),
    gpu_abi.GROW: _service(_grow, 1),
    gpu_abi.REPORTED: _service(_reported, 0),
    gpu_abi.MARK: ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(_mark),
}


def addresses() -> dict[str, int]:
    return {name: function_address(function) for name, function in _SERVICES.items()}


def external(call: ExternCall, given: Mapping[str, Function] | None) -> Any:
    """A ctypes function for the table of constants, which is valid while it lives."""
    tensors = *call.inputs, *call.outputs
    run = _multiply if call.name in cublas.FUNCTIONS else functools.partial(_on_host, call.resolve(given))

    def guarded(data: int, dimensions: int, state: int) -> int:
        with remember_exception():
            sizes = iter(words_at(dimensions)[: sum(tensor.rank for tensor in tensors)])
            shapes = [tuple(next(sizes) for _ in tensor.shape) for tensor in tensors]
            addresses, stream = words_at(data)[: len(tensors)], words_at(state)[gpu_abi.STREAM]
            status = int(run(call, _workspace_of(state), stream, addresses, shapes))
            words_at(state)[abi.FAILURE] = 0
            return status
        return 1

    return ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 3)(guarded)


def _multiply(call: ExternCall, workspace: Workspace, stream: int, addresses: list[int], shapes: Any) -> int:
    work = functools.partial(workspace.cublas.multiply, call.name, addresses, shapes)
    work(stream)
    if (watch := current_watch()) is not None:
        watch.time(workspace.device, call.name, (call.name, *shapes), work, stream)
    return 0


def _on_host(
    function: Any, call: ExternCall, workspace: Workspace, stream: int, addresses: list[int], shapes: Any
) -> int:
    """A function of the user's runs on the CPU, on copies."""
    count = len(call.inputs)
    arrays = [
        workspace.read(address, shape, tensor.dtype) if k < count else allocate(shape, tensor.dtype)
        for k, (address, shape, tensor) in enumerate(
            zip(addresses, shapes, (*call.inputs, *call.outputs), strict=True)
        )
    ]
    sizes = [size for shape in shapes for size in shape]
    status = call.as_native(function)(
        (ctypes.c_void_p * len(arrays))(*map(address_of, arrays)), (ctypes.c_int64 * len(sizes))(*sizes)
    )
    for address, array in zip(addresses[count:], arrays[count:], strict=True):
        workspace.device.upload(address, address_of(array), array.nbytes, stream)
    return int(status)
