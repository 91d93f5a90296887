"""A compiled model whose kernels run on a GPU."""

import ctypes
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.runtime.call import Call
from tilewright.runtime.executable import Executable, Plan
from tilewright.runtime.externs import ExternCall, Function
from tilewright.runtime.gpu import arrays, services
from tilewright.runtime.gpu.arrays import DeviceArray
from tilewright.runtime.gpu.device import Device
from tilewright.runtime.gpu.driver import cuda_device
from tilewright.runtime.gpu.libraries import first_on_device
from tilewright.runtime.gpu.objects import DeviceProgram
from tilewright.runtime.gpu.passage import Passage
from tilewright.runtime.gpu.replay import Replay
from tilewright.runtime.gpu.timing import current_watch
from tilewright.runtime.gpu.workspace import Resident, State, Workspace, Workspaces
from tilewright.runtime.memory import Array
from tilewright.tensor_type import check_dtype


class GpuExecutable(Executable):
    """Its code and weights go to a device at the first call there, so it can be made and saved with none."""

    def _prepare(self, externs: Mapping[str, Function] | None) -> None:
        assert self._image.device is not None
        self._code = self._image.device
        self._externs = {
            k: services.external(each, externs)
            for k, each in enumerate(self._image.constants)
            if isinstance(each, ExternCall)
        }
        self._workspaces: dict[Device, Workspaces] = {}
        self._loading = threading.Lock()

    def device(self, ordinal: int | None = None) -> Device:
        """By default, where it runs when no input is on a GPU."""
        if not self._code.is_emulated:
            return cuda_device(ordinal)
        from tilewright.runtime.gpu.emulated import emulated_device

        return emulated_device()

    def to_device(self, array: Array) -> DeviceArray:
        """A copy on the GPU, which calls take as it lies."""
        if not isinstance(array, np.ndarray | np.generic):
            raise Error(f"to_device takes a numpy array, not a {type(array).__name__}")
        # By name, which is in this machine's byte order.
        return arrays.to_device(self.device(), np.asarray(array, check_dtype(array.dtype.name)))

    def __call__(self, /, *positional: object, **named: object) -> Any:
        self._expect_features()
        given = self._signature.in_order(positional, named)
        library, ordinal = first_on_device(given)
        device = self.device(ordinal)
        with device.current():
            passage = Passage(self._signature, device, library)
            passage.read_inputs(given, self._direct_inputs)
            passage.must_wait |= not self._code.is_replayable
            plan = self._plan(tuple([each.shape for each in passage.inputs.values()]))
            if self._signature.written:
                passage.expect_apart(self._direct_inputs, [])
            workspaces = self._workspaces.get(device) or self._load(device)
            if device.is_capturing(passage.stream):
                self._join_capture(workspaces, passage, plan)
            else:
                workspace = workspaces.take(passage.stream)
                try:
                    self._run(workspace, given, passage, plan)
                except Error:
                    workspaces.put_back(workspace)
                    raise
                if not self._shares_closures:
                    workspaces.put_back(workspace)
        return passage.results[0] if len(passage.results) == 1 else tuple(passage.results)

    def _load(self, device: Device) -> Workspaces:
        with self._loading:
            if device not in self._workspaces:
                resident = Resident(device, self._image, self._code, self._externs, self._library)
                count = len(self._signature.inputs) + len(self._signature.outputs) + 1
                self._workspaces[device] = Workspaces(resident, count)
        return self._workspaces[device]

    def _run(self, workspace: Workspace, given: Sequence[Any], passage: Passage, plan: Plan) -> None:
        # A closure may go on reading these after the caller has changed them.
        passage.place(plan, workspace.rooms, copies_all=self._shares_closures)
        if not self._code.is_replayable:
            self._run_program(workspace, given, passage, plan)
            return
        self._replay(workspace, passage.buffers, plan)
        passage.copy_back()
        if passage.must_wait:
            workspace.finish()
        elif self._code.can_fail:
            workspace.wait_for_checks()

    def _replay(self, workspace: Workspace, buffers: list[int], plan: Plan) -> None:
        """A call is captured when its sizes come for the second time."""
        # Where cuBLAS keeps an address is its own secret, so there each set of them has its own graph.
        can_move = not self._externs and len(set(buffers)) == len(buffers)
        sizes, fixed = bytes(plan.sizes), buffers[-1:] if can_move else buffers
        key = sizes, workspace.scratch.address, *fixed
        if key not in workspace.graphs or current_watch() is not None or not workspace.device.has_graphs:
            self._launch(workspace, buffers, plan, workspace.stream)
            workspace.remember((sizes, workspace.scratch.address, *fixed), None)
            return
        if (replay := workspace.graphs.pop(key)) is None:
            graph = workspace.device.capture(lambda stream: self._launch(workspace, buffers, plan, stream))
            replay = Replay(graph, buffers, workspace.resident.kernels if can_move else None)
        replay.launch(buffers, workspace.stream)
        workspace.remember(key, replay)

    def _launch(self, workspace: Workspace, buffers: list[int], plan: Plan, stream: int) -> None:
        call = Call(DeviceProgram(workspace, None, stream), False) if self._image.uses_heap else None
        state = workspace.new_state(stream) if call is None else call.state
        self._enter(buffers, plan, state)

    def _enter(self, buffers: list[int], plan: Plan, state: State) -> Any:
        """Return the buffers, with the results that are objects."""
        words = (ctypes.c_int64 * len(buffers))(*buffers)
        self._entry(words, state[abi.CONSTANTS], plan.sizes, state)
        if state[abi.FAILURE]:
            state.workspace.raise_failure(state)
        return words

    def _run_program(self, workspace: Workspace, given: Sequence[Any], passage: Passage, plan: Plan) -> None:
        call = Call(DeviceProgram(workspace, passage.library, passage.stream), self._shares_closures)
        for k, (name, value_type) in enumerate(self._signature.inputs):
            if k not in passage.inputs:
                passage.buffers[k] = call.write(f'input "{name}"', given[k], value_type)
        if self._signature.written and call.spans:
            passage.expect_apart(self._direct_inputs, call.spans)
        buffers = self._enter(passage.buffers, plan, call.state)
        passage.copy_back()
        workspace.finish()
        for k, (_, value_type) in enumerate(self._signature.outputs):
            if passage.results[k] is None:
                passage.results[k] = call.read(buffers[len(given) + k], value_type)
        workspace.device.synchronize(passage.stream)  # A result may be a copy of another library's tensor.

    def _join_capture(self, workspaces: Workspaces, passage: Passage, plan: Plan) -> None:
        """The caller is capturing a graph of its own. No host will be there to hear of a bad index."""
        if passage.must_wait or passage.has_host_inputs:
            raise Error(
                "this call can't be captured in a CUDA graph: its inputs must be one library's tensors on "
                "the GPU, and the model must have no control flow and no sizes that depend on data"
            )
        workspace = workspaces.take_for_good(passage.stream, bytes(plan.sizes))
        passage.place(plan, workspace.rooms, copies_all=False)
        self._launch(workspace, passage.buffers, plan, passage.stream)
