"""How a program with objects runs on a GPU: the objects are the host's, and their tensors the device's."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tilewright.runtime.call import Program
from tilewright.runtime.conversion import as_array
from tilewright.runtime.gpu import arrays
from tilewright.runtime.gpu.libraries import Library, borrow, library_of
from tilewright.runtime.gpu.workspace import Workspace
from tilewright.runtime.memory import address_of
from tilewright.runtime.values import Placed, Tensors
from tilewright.runtime.written import span_of
from tilewright.tensor_type import TensorType


class DeviceTensors(Tensors):
    """Results are the `library`'s, or with none numpy's."""

    are_on_host = False

    def __init__(self, workspace: Workspace, library: Library | None):
        self._workspace, self._library = workspace, library

    def take(self, what: str, value: Any, wanted: TensorType, copy: bool) -> Placed:
        device, stream, dtype = self._workspace.device, self._workspace.stream, np.dtype(wanted.dtype)
        if (library := library_of(value)) is None:
            array = as_array(what, value, wanted)
            tensor = arrays.empty(device, array.shape, dtype, self._workspace.pool)
            device.upload(tensor.address, address_of(array), array.nbytes, stream)
            return Placed(tensor.address, tensor.shape, span_of(what, array), (tensor, array))
        given = tensor = borrow(what, value, library, dtype, device, stream, False)
        if copy:
            tensor = arrays.empty(device, given.shape, dtype, self._workspace.pool)
            device.copy(tensor.address, given.address, given.nbytes, stream)
        return Placed(tensor.address, tensor.shape, (what, given.address, given.nbytes), (tensor, given))

    def give(self, address: int, shape: Sequence[int], dtype: str) -> Any:
        workspace = self._workspace
        if self._library is None:
            return workspace.read(address, shape, dtype)
        result, target = self._library.empty(workspace.device, tuple(shape), np.dtype(dtype))
        size = TensorType(tuple(shape), dtype).nbytes
        workspace.device.copy(target, address, size, workspace.stream)  # type: ignore[arg-type]
        return result


class DeviceProgram(Program):
    """For one call, and the closures that it returns."""

    def __init__(self, workspace: Workspace, library: Library | None, stream: int):
        shared = workspace.resident.program
        tensors = DeviceTensors(workspace, library)
        super().__init__(1, shared.constants, shared.failures, shared.data_types, shared.code, tensors)
        self._workspace, self._stream = workspace, stream

    def new_state(self) -> Any:
        return self._workspace.new_state(self._stream)

    def raise_failure(self, state: Sequence[int]) -> None:
        self._workspace.raise_failure(state)

    def finish(self) -> None:
        self._workspace.finish()

    def entered(self) -> AbstractContextManager[object]:
        return self._workspace.device.current()
