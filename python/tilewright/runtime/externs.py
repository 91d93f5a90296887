"""The registry of external functions, in Python or C, that a graph can call."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilewright.errors import Error
from tilewright.runtime import cblas
from tilewright.runtime.callbacks import remember_exception
from tilewright.runtime.conversion import as_array
from tilewright.runtime.gpu import cublas
from tilewright.runtime.memory import Array, function_address, view
from tilewright.tensor_type import TensorType

Function: TypeAlias = Callable[..., Any] | int

_EXTERN_TYPE = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p), ctypes.POINTER(ctypes.c_int64)
)
_registry: dict[str, Any] = {}


def register(name: str, function: Function, override: bool = False) -> None:
    """Name a function for `graph.call_extern`.

    A Python function gets the arguments as read-only arrays that are only valid during the call, and returns
    an array or a tuple of them. A C function, from ctypes or as an address, is

        int32_t f(void **data, const int64_t *dimensions)

    with the memory of the arguments and then of the results, and all their dimensions in a row. It returns 0
    for success.
    """
    check_function(name, function)
    if name in _registry and _registry[name] != function and not override:
        raise Error(f'there is already an external function "{name}"; pass override=True to replace it')
    _registry[name] = function


def is_registered(name: object) -> bool:
    return isinstance(name, str) and name in _registry


def check_function(name: object, function: object) -> None:
    if not isinstance(name, str) or not (callable(function) or (type(function) is int and function > 0)):
        raise Error("an external function is registered as a name and a callable, or the address of C code")


@dataclass(frozen=True)
class ExternCall:
    """One place where a graph calls an external function."""

    name: str
    inputs: tuple[TensorType, ...]
    outputs: tuple[TensorType, ...]

    def is_known(self, given: Mapping[str, Function] | None = None) -> bool:
        return any(
            self.name in names for names in (given or {}, _registry, cblas.FUNCTIONS, cublas.FUNCTIONS)
        )

    def resolve(self, given: Mapping[str, Function] | None = None) -> Any:
        """A ctypes function, which is valid while it lives. Those `given` come before the registry's."""
        if not self.is_known(given):
            raise Error(f'no external function "{self.name}" is registered; use graph.register_extern')
        if self.name in cublas.FUNCTIONS:
            raise Error(f'the external function "{self.name}" only runs on a GPU')
        functions = {**_registry, **(given or {})}
        function = functions[self.name] if self.name in functions else cblas.address(self.name)
        if isinstance(function, int):
            return _EXTERN_TYPE(function)
        if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
            return function
        return _EXTERN_TYPE(lambda data, dimensions: self._call_python(function, data, dimensions))

    @staticmethod
    def as_native(resolved: Any) -> Any:
        """To be called as compiled code would, whatever parameters ctypes was told of."""
        return _EXTERN_TYPE(function_address(resolved))

    def _call_python(self, function: Callable[..., Any], data: Sequence[int], dimensions: Any) -> int:
        with remember_exception():
            arrays, start = [], 0
            for position, tensor in enumerate((*self.inputs, *self.outputs)):
                arrays.append(
                    view(data[position], dimensions[start : (start := start + tensor.rank)], tensor.dtype)
                )
            inputs, outputs = arrays[: len(self.inputs)], arrays[len(self.inputs) :]
            for array in inputs:
                array.flags.writeable = False
            self._store(function(*inputs), outputs)
            return 0
        return 1

    def _store(self, returned: Any, outputs: list[Array]) -> None:
        results = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
        if len(results) != len(outputs):
            raise Error(f'"{self.name}" must return {len(outputs)} arrays, not {len(results)}')
        for result, output, tensor in zip(results, outputs, self.outputs, strict=True):
            array = as_array(f'the result of "{self.name}"', result, tensor)
            if array.shape != output.shape:
                raise Error(
                    f'the result of "{self.name}" must have the shape {output.shape}, not {array.shape}'
                )
            output[...] = array
