"""How one call's plain tensors get to a GPU and back."""

from collections.abc import Callable, Sequence
from typing import Any

from tilewright.runtime.conversion import as_array
from tilewright.runtime.executable import DirectInput, Plan
from tilewright.runtime.gpu.arrays import DeviceArray
from tilewright.runtime.gpu.device import DEFAULT_STREAM, Device
from tilewright.runtime.gpu.libraries import OTHER, Library, borrow, library_of
from tilewright.runtime.gpu.pool import Room
from tilewright.runtime.memory import address_of, allocate
from tilewright.runtime.signature import Signature
from tilewright.runtime.written import Span, as_written_array, expect_apart, span_of


class Passage:
    """Results are the `library`'s, or with none numpy's. With `must_wait`, the call has to end in a wait."""

    def __init__(self, signature: Signature, device: Device, library: Library | None):
        self._signature, self._device, self.library = signature, device, library
        self.stream = DEFAULT_STREAM if library is None else library.stream(device.place[1])
        self.must_wait = self.has_host_inputs = library is None
        # By position, each as a numpy array or a `DeviceArray`.
        self.inputs: dict[int, Any] = {}
        # An input or an output has the address 0 until it is placed, and the arena is last.
        self.buffers = [0] * (len(signature.inputs) + len(signature.outputs) + 1)
        self.results: list[Any] = [None] * len(signature.outputs)
        # How to copy, where to, from where, and how much.
        self._copies_back: list[tuple[Callable[[int, int, int, int], None], int, int, int]] = []

    def read_inputs(self, given: Sequence[Any], wanted: Sequence[DirectInput]) -> None:
        written = self._signature.written
        for k, dtype, what, tensor in wanted:
            is_written = k in written
            if self.library is None or (owner := library_of(given[k])) is None:
                self.inputs[k] = (as_written_array if is_written else as_array)(what, given[k], tensor)
                self.has_host_inputs = True
                self.must_wait |= is_written
            else:
                self.inputs[k] = borrow(what, given[k], owner, dtype, self._device, self.stream, is_written)
                # Another library doesn't know our stream, and could reuse the memory while we read it.
                self.must_wait |= owner is not self.library or owner is OTHER

    def expect_apart(self, wanted: Sequence[DirectInput], in_objects: Sequence[Span]) -> None:
        """Addresses are unique across the host and the devices."""
        read = {
            k: (what, x.address, x.nbytes) if type(x := self.inputs[k]) is DeviceArray else span_of(what, x)
            for k, _, what, _ in wanted
        }
        written = [read.pop(k) for k in self._signature.written]
        expect_apart(written, [*read.values(), *in_objects])

    def place(self, plan: Plan, rooms: Sequence[Room], copies_all: bool) -> None:
        """Fill in the buffers. What has to be copied takes its room."""
        for k, array in self.inputs.items():
            if type(array) is DeviceArray and not copies_all:
                self.buffers[k] = array.address
            else:
                self._copy_in(k, array, rooms[k])
        for k, shape, dtype in plan.outputs:
            position = len(self._signature.inputs) + k
            if self.library is None:
                result = allocate(shape, dtype)
                address, copy = address_of(result), self._device.download
            else:
                (result, address), copy = self.library.empty(self._device, shape, dtype), self._device.copy
            self.results[k], self.buffers[position] = result, address
            if self.library is None or copies_all:
                self.buffers[position] = rooms[position].at_least(result.nbytes)
                self._copies_back.append((copy, address, self.buffers[position], result.nbytes))
        self.buffers[-1] = rooms[-1].at_least(plan.arena_bytes)

    def _copy_in(self, position: int, array: Any, room: Room) -> None:
        if type(array) is DeviceArray:
            address, there, back = array.address, self._device.copy, self._device.copy
        else:
            # It could be page-locked, and would then be read after a call that doesn't wait has returned.
            array = array if self.must_wait else array.copy()
            address, there, back = address_of(array), self._device.upload, self._device.download
        self.buffers[position] = room.at_least(array.nbytes)
        there(room.address, address, array.nbytes, self.stream)
        if position in self._signature.written:
            self._copies_back.append((back, address, room.address, array.nbytes))

    def copy_back(self) -> None:
        for copy, target, source, size in self._copies_back:
            copy(target, source, size, self.stream)
