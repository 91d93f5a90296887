"""A compiled model whose kernels run on a GPU."""

import ctypes
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.runtime.call import Call
from tilewright.runtime.executable import Executable, Plan
from tilewright.runtime.externs import ExternCall, Function
from tilewright.runtime.gpu import arrays, services
from tilewright.runtime.gpu.arrays import DeviceArray
from tilewright.runtime.gpu.device import DEFAULT_STREAM, Device
from tilewright.runtime.gpu.driver import cuda_device
from tilewright.runtime.gpu.libraries import OTHER, Library, borrow, first_on_device, library_of
from tilewright.runtime.gpu.objects import DeviceProgram
from tilewright.runtime.gpu.replay import Replay
from tilewright.runtime.gpu.timing import current_watch
from tilewright.runtime.gpu.workspace import Resident, Workspace, Workspaces
from tilewright.runtime.memory import Array, address_of, allocate
from tilewright.runtime.signature import as_array
from tilewright.runtime.written import Span, as_written_array, expect_apart, span_of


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
        return arrays.to_device(self.device(), array)

    def __call__(self, /, *positional: object, **named: object) -> Any:
        self._expect_features()
        given = self._signature.in_order(positional, named)
        library, ordinal = first_on_device(given)
        device = self.device(ordinal)
        with device.current():
            stream = DEFAULT_STREAM if library is None else library.stream(device.place[1])
            inputs, must_wait = self._inputs(given, library, device, stream)
            plan = self._plan(tuple([each.shape for each in inputs.values()]))
            workspaces = self._workspaces.get(device) or self._load(device)
            if device.is_capturing(stream):
                return self._join_capture(workspaces, stream, inputs, plan, library, must_wait)
            workspace = workspaces.take(stream)
            try:
                results = self._run(workspace, given, inputs, plan, library, must_wait)
            except Error:
                workspaces.put_back(workspace)
                raise
            if not self._shares_closures:
                workspaces.put_back(workspace)
        return results[0] if len(results) == 1 else tuple(results)

    def _load(self, device: Device) -> Workspaces:
        with self._loading:
            if device not in self._workspaces:
                resident = Resident(device, self._image, self._code, self._externs, self._library)
                count = len(self._signature.inputs) + len(self._signature.outputs) + 1
                self._workspaces[device] = Workspaces(resident, count)
        return self._workspaces[device]

    def _inputs(
        self, given: Sequence[Any], library: Library | None, device: Device, stream: int
    ) -> tuple[dict[int, Any], bool]:
        """Those passed as bare memory, on the host or the device, and whether the call must wait to end."""
        inputs: dict[int, Any] = {}
        must_wait = library is None or not self._code.is_replayable
        for k, dtype, what, tensor in self._direct_inputs:
            is_written = k in self._signature.written
            if library is None or (owner := library_of(given[k])) is None:
                inputs[k] = (as_written_array if is_written else as_array)(what, given[k], tensor)
                must_wait |= is_written
            else:
                inputs[k] = borrow(what, given[k], owner, dtype, device, stream, is_written)
                # Another library doesn't know our stream, and could reuse the memory while we read it.
                must_wait |= owner is not library or owner is OTHER
        if self._signature.written:
            self._expect_apart_on_device(inputs, [])
        return inputs, must_wait

    def _expect_apart_on_device(self, inputs: Mapping[int, Any], in_objects: list[Span]) -> None:
        """Addresses are unique across the host and the devices."""
        read = {
            k: (what, x.address, x.nbytes) if type(x := inputs[k]) is DeviceArray else span_of(what, x)
            for k, _, what, _ in self._direct_inputs
        }
        written = [read.pop(k) for k in self._signature.written]
        expect_apart(written, [*read.values(), *in_objects])

    def _run(
        self,
        workspace: Workspace,
        given: Sequence[Any],
        inputs: Mapping[int, Any],
        plan: Plan,
        library: Library | None,
        must_wait: bool,
    ) -> list[Any]:
        stream = workspace.stream
        buffers, results, copies = self._buffers(workspace, inputs, plan, library, must_wait)
        call = None
        if self._code.is_replayable:
            self._replay(workspace, buffers, plan)
        else:
            call = Call(DeviceProgram(workspace, library, stream), self._shares_closures)
            buffers = self._run_program(call, given, inputs, buffers, plan)
        for move, target, position, size in copies:
            move(target, buffers[position], size, stream)
        if must_wait:
            workspace.finish()
        elif self._code.can_fail:
            workspace.wait_for_checks()
        for k, (_, value_type) in enumerate(self._signature.outputs if call is not None else ()):
            if call is not None and results[k] is None:
                results[k] = call.read(buffers[len(given) + k], value_type)
        return results

    def _buffers(
        self,
        workspace: Workspace,
        inputs: Mapping[int, Any],
        plan: Plan,
        library: Library | None,
        waits: bool,
    ) -> tuple[list[int], list[Any], list[tuple[Any, int, int, int]]]:
        """The addresses, the results, and the copies to make afterwards from some of the addresses."""
        device, stream, rooms = workspace.device, workspace.stream, workspace.rooms
        buffers, copies = [0] * len(rooms), []
        for k, array in inputs.items():
            is_on_device = type(array) is DeviceArray
            # A closure may go on reading an input after the caller has changed it.
            if is_on_device and not self._shares_closures:
                buffers[k] = array.address
                continue
            if not (is_on_device or waits):
                array = array.copy()  # It could be page-locked, and then be read after we return.
            address, buffers[k] = (
                array.address if is_on_device else address_of(array),
                rooms[k].at_least(array.nbytes),
            )
            (device.copy if is_on_device else device.upload)(buffers[k], address, array.nbytes, stream)
            if k in self._signature.written:
                copies.append((device.copy if is_on_device else device.download, address, k, array.nbytes))
        results: list[Any] = [None] * len(self._signature.outputs)
        for k, shape, dtype in plan.outputs:
            position = len(self._signature.inputs) + k
            if library is None:
                array = results[k] = allocate(shape, dtype)
                buffers[position] = rooms[position].at_least(array.nbytes)
                copies.append((device.download, address_of(array), position, array.nbytes))
                continue
            results[k], buffers[position] = library.empty(device, shape, dtype)
            if self._shares_closures:
                copies.append((device.copy, buffers[position], position, results[k].nbytes))
                buffers[position] = rooms[position].at_least(results[k].nbytes)
        buffers[-1] = rooms[-1].at_least(plan.arena_bytes)
        return buffers, results, copies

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
        self._entry((ctypes.c_int64 * len(buffers))(*buffers), state[abi.CONSTANTS], plan.sizes, state)
        if state[abi.FAILURE]:
            workspace.raise_failure(state)

    def _run_program(
        self, call: Call, given: Sequence[Any], inputs: Mapping[int, Any], buffers: list[int], plan: Plan
    ) -> list[int]:
        for k, (name, value_type) in enumerate(self._signature.inputs):
            if k not in inputs:
                buffers[k] = call.write(f'input "{name}"', given[k], value_type)
        if self._signature.written:
            self._expect_apart_on_device(inputs, call.spans)
        words = (ctypes.c_int64 * len(buffers))(*buffers)
        self._entry(words, call.state[abi.CONSTANTS], plan.sizes, call.state)
        if call.state[abi.FAILURE]:
            call.state.workspace.raise_failure(call.state)
        return list(words)

    def _join_capture(
        self,
        workspaces: Workspaces,
        stream: int,
        inputs: Mapping[int, Any],
        plan: Plan,
        library: Library | None,
        must_wait: bool,
    ) -> Any:
        """The caller is capturing a graph of its own. No host will be there to hear of a bad index."""
        if must_wait or any(type(each) is not DeviceArray for each in inputs.values()):
            raise Error(
                "this call can't be captured in a CUDA graph: its inputs must be one library's tensors on "
                "the GPU, and the model must have no control flow and no sizes that depend on data"
            )
        workspace = workspaces.take_for_good(stream, bytes(plan.sizes))
        buffers, results, _ = self._buffers(workspace, inputs, plan, library, False)
        self._launch(workspace, buffers, plan, stream)
        return results[0] if len(results) == 1 else tuple(results)
