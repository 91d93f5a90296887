"""A compiled model."""

import ctypes
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.runtime.call import NO_MEMORY_TO_COPY, Call, Program
from tilewright.runtime.conversion import as_array
from tilewright.runtime.externs import ExternCall, Function
from tilewright.runtime.files import as_path
from tilewright.runtime.image import Image
from tilewright.runtime.lookups import Lookups
from tilewright.runtime.memory import Array, address_of, allocate, function_address
from tilewright.runtime.services import Library
from tilewright.runtime.signature import Shapes, Signature
from tilewright.runtime.thread_pool import checked_threads
from tilewright.runtime.written import Span, as_written_array, expect_apart, span_of
from tilewright.tensor_type import TensorType
from tilewright.value_types import ValueType, holds_function

# A call through ctypes releases the GIL.
_ENTRY_TYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)


class DirectInput(NamedTuple):
    """One that is passed as bare memory. `what` names it in errors."""

    position: int
    dtype: np.dtype[Any]
    what: str
    tensor: TensorType


class Plan(NamedTuple):
    """What calls with inputs of the same shapes share. An output is a position, a shape and a type."""

    sizes: Any
    outputs: list[tuple[int, tuple[int, ...], np.dtype[Any]]]
    arena_bytes: int


class _Workspace:
    """Each call in progress has its own, so calls from several threads don't meet. Later calls reuse it."""

    def __init__(self, buffer_count: int, program: Program):
        self.buffers, self.state = (ctypes.c_void_p * buffer_count)(), program.new_state()
        self.room = -1
        self._arena: Array | None = None

    def grow(self, size: int) -> None:
        # Sizes that grow once tend to go on growing, and pages cost nothing until they are used.
        size += size // 4 if self._arena is not None else 0
        self._arena = None  # First, so that the two never take memory together.
        self._arena = allocate((size,), "uint8")
        self.room, self.buffers[-1] = size, address_of(self._arena)


class Executable:
    """Call it with the inputs, by position or by name. It returns an array, or a tuple of several.

    Inputs are numpy arrays or anything with DLPack, and only `graph.write` changes one. Results are new.
    Tuples, shapes, lists, options, data and functions cross as the Python values that they look like.
    Several threads may call it at once. On a GPU, inputs that are already there give results that stay there.
    """

    # Set by a `compile` that had a tuning database.
    tuning: Lookups | None = None

    def __init__(
        self,
        image: Image,
        threads: int | None,
        sources: Callable[[str], list[str]],
        link: Callable[[Sequence[bytes], str], Library],
        externs: Mapping[str, Function] | None = None,
    ):
        self._image, self._signature, self._sources = image, image.signature, sources
        self._chosen_threads = threads
        self._plan = functools.lru_cache(maxsize=256)(functools.partial(_plan, image.signature))
        self._threads = checked_threads(threads)
        self._missing_features = image.target.missing_features()
        self._library = None if self._missing_features else link(image.objects, abi.ENTRY)
        self._entry = _ENTRY_TYPE(self._library.address if self._library else 0)
        self._direct_inputs = [
            DirectInput(k, np.dtype(tensor.dtype), f'input "{name}"', tensor)
            for k, (name, tensor) in image.signature.direct_inputs.items()
        ]
        crossing = [value for _, value in (*image.signature.inputs, *image.signature.outputs)]
        self._shares_closures = any(holds_function(value, image.data_types) for value in crossing)
        self._prepare(externs)

    def _prepare(self, externs: Mapping[str, Function] | None) -> None:
        image = self._image
        entries = [
            each.resolve(externs) if isinstance(each, ExternCall) else each for each in image.constants
        ]
        table = (ctypes.c_void_p * len(entries))(*map(_address, entries))
        kept = self._library, entries, table
        self._program = Program(
            self._threads, ctypes.addressof(table), image.failures, image.data_types, kept
        )
        self._idle: list[_Workspace] = []

    @property
    def inputs(self) -> dict[str, ValueType]:
        """Each input's type, in order. A tensor's has `shape` and `dtype`."""
        return dict(self._signature.inputs)

    @property
    def outputs(self) -> dict[str, ValueType]:
        return dict(self._signature.outputs)

    @property
    def threads(self) -> int:
        return self._threads

    def source(self, kind: str) -> list[str]:
        """The "llvm" or "asm" text of each kernel, and last of the host function.

        For a GPU, the "ptx" or "llvm" text of each kernel.
        """
        return self._sources(kind)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `tw.load`, or for a name that ends in ".so" a shared library and its C header."""
        from tilewright.runtime.saving import save

        save(self._image, self._chosen_threads, as_path("save", path))

    def _expect_features(self) -> None:
        if self._missing_features:
            lacking, name = ", ".join(self._missing_features), self._image.target.name
            raise Error(f'code for {name} needs {lacking}, which this machine lacks; compile for "cpu"')

    def __call__(self, /, *positional: object, **named: object) -> Any:
        self._expect_features()
        try:
            return self._run_on_cpu(self._signature.in_order(positional, named))
        except MemoryError:
            raise Error(NO_MEMORY_TO_COPY) from None

    def _run_on_cpu(self, given: list[Any]) -> Any:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(len(given) + len(self._signature.outputs) + 1, self._program)
        buffers, shapes = workspace.buffers, []
        for k, dtype, what, tensor in self._direct_inputs:
            array = given[k]
            is_ready = type(array) is np.ndarray and array.dtype is dtype and array.flags.carray
            if not is_ready:
                convert = as_written_array if k in self._signature.written else as_array
                array = given[k] = convert(what, array, tensor)
            buffers[k] = address_of(array)
            shapes.append(array.shape)
        sizes, outputs, arena_bytes = self._plan(tuple(shapes))
        results: list[Any] = [None] * len(self._signature.outputs)
        for k, shape, dtype in outputs:
            array = results[k] = allocate(shape, dtype)
            buffers[len(given) + k] = address_of(array)
        if arena_bytes > workspace.room:
            workspace.grow(arena_bytes)
        if self._image.uses_heap:
            self._run_with_objects(given, results, buffers, sizes)
        else:
            if self._signature.written:
                self._expect_apart(given, [])
            self._entry(buffers, self._program.constants, sizes, workspace.state)
            if workspace.state[abi.FAILURE]:
                self._program.raise_failure(workspace.state)
        self._idle.append(workspace)
        return results[0] if len(results) == 1 else tuple(results)

    def _run_with_objects(self, given: Sequence[Any], results: list[Any], buffers: Any, sizes: Any) -> None:
        signature, call = self._signature, Call(self._program, self._shares_closures)
        # A closure may go on reading these after the caller has changed them.
        copies = {k: given[k].copy() for k in signature.direct_inputs if self._shares_closures}
        if self._shares_closures:
            call.keep([*copies.values(), *results])
        for k, (name, value_type) in enumerate(signature.inputs):
            if k not in signature.direct_inputs:
                buffers[k] = call.write(f'input "{name}"', given[k], value_type)
            elif k in copies:
                buffers[k] = address_of(copies[k])
        if signature.written:
            self._expect_apart(given, call.spans)
        self._entry(buffers, self._program.constants, sizes, call.state)
        for k in copies.keys() & signature.written:
            given[k][...] = copies[k]
        if call.state[abi.FAILURE]:
            self._program.raise_failure(call.state)
        for k, (_, value_type) in enumerate(signature.outputs):
            if results[k] is None:
                results[k] = call.read(buffers[len(given) + k], value_type)
            elif self._shares_closures:
                results[k] = results[k].copy()

    def _expect_apart(self, given: Sequence[Any], in_objects: list[Span]) -> None:
        read = {k: span_of(what, given[k]) for k, _, what, _ in self._direct_inputs}
        written = [read.pop(k) for k in self._signature.written]
        expect_apart(written, [*read.values(), *in_objects])


def _plan(signature: Signature, shapes: Shapes) -> Plan:
    binding = signature.bind(shapes)
    outputs = [
        (k, shape, np.dtype(tensor.dtype))
        for (k, (_, tensor)), shape in zip(
            signature.direct_outputs.items(), binding.output_shapes, strict=True
        )
    ]
    return Plan((ctypes.c_int64 * len(binding.sizes))(*binding.sizes), outputs, binding.arena_bytes)


def _address(entry: Any) -> int:
    return address_of(entry) if isinstance(entry, np.ndarray) else function_address(entry)
