"""A compiled model."""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.runtime.cpus import available_cpus
from tilewright.runtime.jit import link
from tilewright.runtime.signature import Array, Signature, index_problem
from tilewright.runtime.thread_pool import MAX_THREADS
from tilewright.targets import Target
from tilewright.tensor_type import TensorType, itemsize

# A call through ctypes releases the GIL.
_ENTRY_TYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)


class Executable:
    """Call it with the inputs, by position or by name. It returns an array, or a tuple of several.

    Inputs are numpy arrays or anything with DLPack, and are never written. Results are new arrays.
    """

    def __init__(
        self,
        signature: Signature,
        objects: Sequence[bytes],
        constants: Sequence[Array],
        target: Target,
        threads: int | None,
        sources: Callable[[str], list[str]],
    ):
        self._signature, self._target = signature, target
        self._threads, self._sources = threads or min(available_cpus(), MAX_THREADS), sources
        self._constants = constants
        self._constant_table = _pointer_table(constants)
        self._bind = functools.lru_cache(maxsize=256)(signature.bind)
        self._idle_arenas: list[Array] = []
        self._missing_features = target.missing_features()
        if not self._missing_features:
            self._library = link(objects, abi.ENTRY)
            self._entry = _ENTRY_TYPE(self._library.address)

    @property
    def inputs(self) -> dict[str, TensorType]:
        """Each input's `shape` and `dtype`, in order. A symbolic size prints as its expression."""
        return dict(self._signature.inputs)

    @property
    def outputs(self) -> dict[str, TensorType]:
        return dict(self._signature.outputs)

    @property
    def threads(self) -> int:
        return self._threads

    def source(self, kind: str) -> list[str]:
        """The "llvm" or "asm" text of each kernel, and last of the host function."""
        return self._sources(kind)

    def __call__(self, /, *positional: object, **named: object) -> Array | tuple[Array, ...]:
        if self._missing_features:
            lacking = ", ".join(self._missing_features)
            raise Error(
                f'code for {self._target.name} needs {lacking}, which this machine lacks; compile for "cpu"'
            )
        inputs = self._signature.arrays(positional, named)
        binding = self._bind(tuple(array.shape for array in inputs))
        types = (tensor for _, tensor in self._signature.outputs)
        outputs = [allocate(shape, t.dtype) for shape, t in zip(binding.output_shapes, types, strict=True)]
        arena = self._take_arena(binding.arena_bytes)
        sizes = (ctypes.c_int64 * len(binding.sizes))(*binding.sizes)
        state = (ctypes.c_int64 * abi.STATE_WORDS)(self._threads)
        self._entry(_pointer_table([*inputs, *outputs, arena]), self._constant_table, sizes, state)
        self._idle_arenas.append(arena)
        if state[abi.FAILURE]:
            raise self._failure(list(state))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _take_arena(self, size: int) -> Array:
        """Each call in progress has its own, so calls from several threads don't meet."""
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            return allocate((size,), "uint8")
        return arena if arena.size >= size else allocate((size,), "uint8")

    def _failure(self, state: list[int]) -> Error:
        if state[abi.FAILURE] == abi.OUT_OF_MEMORY:
            return Error("out of memory: a kernel could not allocate its working space")
        if state[abi.FAILURE] == abi.OUT_OF_RANGE_IN_KERNEL:
            index, extent = state[abi.BAD_INDEX], state[abi.EXTENT]
            return Error(
                f"index {index} is out of range: a loop function used it on an axis of size {extent}"
            )
        place = self._signature.index_check_places[state[abi.FAILURE] - 1]
        problem = index_problem(state[abi.BAD_INDEX], state[abi.EXTENT])
        return Error(f"{place}: {problem}" if place else problem)


def allocate(shape: tuple[int, ...], dtype: str) -> Array:
    """An uninitialised array that starts on a cache line, so that no aligned vector straddles two."""
    size = math.prod(shape) * itemsize(dtype)
    try:
        memory = np.empty(size + abi.ALIGNMENT, np.uint8)
        return np.ndarray(shape, dtype, memory, -memory.ctypes.data % abi.ALIGNMENT)
    except (MemoryError, ValueError):
        raise Error(f"out of memory: can't allocate {size:,} bytes for an array of shape {shape}") from None


def _pointer_table(arrays: Sequence[Array]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
