"""A compiled model."""

import ctypes
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.runtime.call import Call, Program
from tilewright.runtime.cpus import available_cpus
from tilewright.runtime.externs import ExternCall
from tilewright.runtime.jit import link
from tilewright.runtime.signature import Array, Signature, as_array
from tilewright.runtime.thread_pool import MAX_THREADS
from tilewright.targets import Target
from tilewright.tensor_type import itemsize
from tilewright.value_types import DataType, ValueType, holds_function

# A call through ctypes releases the GIL.
_ENTRY_TYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)


@dataclass(frozen=True)
class Image:
    """All that the compiler hands to the runtime. A failure is a place and a text: see `call.py`."""

    signature: Signature
    target: Target
    objects: Sequence[bytes]
    constants: Sequence[Array | ExternCall]
    failures: Sequence[tuple[str, str]]
    data_types: Mapping[str, DataType]
    uses_heap: bool


class Executable:
    """Call it with the inputs, by position or by name. It returns an array, or a tuple of several.

    Inputs are numpy arrays or anything with DLPack, and are never written. Results are new arrays.
    Tuples, shapes, lists, options, data and functions cross as the Python values that they look like.
    """

    def __init__(self, image: Image, threads: int | None, sources: Callable[[str], list[str]]):
        self._signature, self._target, self._sources = image.signature, image.target, sources
        self._bind = functools.lru_cache(maxsize=256)(image.signature.bind)
        self._idle_arenas: list[Array] = []
        entries = [each.resolve() if isinstance(each, ExternCall) else each for each in image.constants]
        table = (ctypes.c_void_p * len(entries))(*map(_address, entries))
        self._missing_features = image.target.missing_features()
        library = None if self._missing_features else link(image.objects, abi.ENTRY)
        self._entry = _ENTRY_TYPE(library.address if library else 0)
        self._program = Program(
            threads or min(available_cpus(), MAX_THREADS),
            ctypes.addressof(table),
            image.failures,
            image.data_types,
            (library, entries, table),
        )
        self._uses_heap = image.uses_heap
        crossing = [value for _, value in (*image.signature.inputs, *image.signature.outputs)]
        self._shares_closures = any(holds_function(value, image.data_types) for value in crossing)

    @property
    def inputs(self) -> dict[str, ValueType]:
        """Each input's type, in order. A tensor's has `shape` and `dtype`."""
        return dict(self._signature.inputs)

    @property
    def outputs(self) -> dict[str, ValueType]:
        return dict(self._signature.outputs)

    @property
    def threads(self) -> int:
        return self._program.threads

    def source(self, kind: str) -> list[str]:
        """The "llvm" or "asm" text of each kernel, and last of the host function."""
        return self._sources(kind)

    def __call__(self, /, *positional: object, **named: object) -> Any:
        if self._missing_features:
            lacking = ", ".join(self._missing_features)
            raise Error(
                f'code for {self._target.name} needs {lacking}, which this machine lacks; compile for "cpu"'
            )
        signature = self._signature
        given, call = signature.in_order(positional, named), self._new_call()
        inputs = {
            k: as_array(f'input "{name}"', given[k], t) for k, (name, t) in signature.direct_inputs.items()
        }
        binding = self._bind(tuple(array.shape for array in inputs.values()))
        shapes = zip(signature.direct_outputs.items(), binding.output_shapes, strict=True)
        outputs: dict[int, Any] = {k: allocate(shape, tensor.dtype) for (k, (_, tensor)), shape in shapes}
        if call is not None and self._shares_closures:
            # A closure may go on reading these after the caller has changed them.
            call.keep(inputs := {k: array.copy() for k, array in inputs.items()})
            call.keep(dict(outputs))
        arena = self._take_arena(binding.arena_bytes)
        buffers = (ctypes.c_void_p * (len(given) + len(signature.outputs) + 1))()
        for k, (name, value_type) in enumerate(signature.inputs):
            buffers[k] = (
                inputs[k].ctypes.data
                if k in inputs or call is None
                else call.write(f'input "{name}"', given[k], value_type)
            )
        for k, array in outputs.items():
            buffers[len(given) + k] = array.ctypes.data
        buffers[-1] = arena.ctypes.data
        state = self._program.new_state() if call is None else call.state
        self._entry(
            buffers, self._program.constants, (ctypes.c_int64 * len(binding.sizes))(*binding.sizes), state
        )
        self._idle_arenas.append(arena)
        if state[abi.FAILURE]:
            self._program.raise_failure(state)
        if call is not None:
            for k, (_, value_type) in enumerate(signature.outputs):
                if k not in outputs:
                    outputs[k] = call.read(buffers[len(given) + k] or 0, value_type)
                elif self._shares_closures:
                    outputs[k] = outputs[k].copy()
        return outputs[0] if len(outputs) == 1 else tuple(outputs[k] for k in range(len(outputs)))

    def _new_call(self) -> Call | None:
        return Call(self._program, self._shares_closures) if self._uses_heap else None

    def _take_arena(self, size: int) -> Array:
        """Each call in progress has its own, so calls from several threads don't meet."""
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            return allocate((size,), "uint8")
        return arena if arena.size >= size else allocate((size,), "uint8")


def allocate(shape: tuple[int, ...], dtype: str) -> Array:
    """An uninitialised array that starts on a cache line, so that no aligned vector straddles two."""
    size = math.prod(shape) * itemsize(dtype)
    try:
        memory = np.empty(size + abi.ALIGNMENT, np.uint8)
        return np.ndarray(shape, dtype, memory, -memory.ctypes.data % abi.ALIGNMENT)
    except (MemoryError, ValueError):
        raise Error(f"out of memory: can't allocate {size:,} bytes for an array of shape {shape}") from None


def _address(entry: Any) -> int | None:
    return entry.ctypes.data if isinstance(entry, np.ndarray) else ctypes.cast(entry, ctypes.c_void_p).value
