"""One call into compiled code: its state, its objects, and what its failures mean."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from tilewright.errors import Error
from tilewright.runtime import abi, heap, values
from tilewright.runtime.callbacks import raise_remembered, remember_exception
from tilewright.runtime.memory import function_address, words_at
from tilewright.runtime.signature import index_problem
from tilewright.runtime.written import Span
from tilewright.value_types import DataType, FunctionType, TupleType, ValueType

_FUNCTION_TYPE = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
State = ctypes.c_int64 * abi.STATE_WORDS
# A failure's text is one of these, or has {0} and {1} for its two details.
BAD_INDEX = "{index}"
NO_MEMORY = "out of memory: the program could not allocate a tensor or its working space"
NO_MEMORY_TO_COPY = "out of memory: there is no room for a copy of an input or a result"
KERNEL_INDEX = "index {0} is out of range: a loop function used it on an axis of size {1}"


@dataclass(eq=False)
class Program:
    """What every call of an executable shares. `code` keeps its code and constants alive."""

    threads: int
    constants: int
    failures: Sequence[tuple[str, str]]
    data_types: Mapping[str, DataType]
    code: object
    tensors: values.Tensors = field(default_factory=values.Tensors)

    def new_state(self) -> Any:
        return State(self.threads, 0, 0, 0, self.constants)

    def entered(self) -> AbstractContextManager[object]:
        """What a thread has to be inside to run the code."""
        return nullcontext()

    def finish(self) -> None:
        """Wait for kernels that run elsewhere, and raise their failures."""

    def raise_failure(self, state: Sequence[int]) -> None:
        raise_remembered()
        code, details = state[abi.FAILURE], (state[abi.FIRST_DETAIL], state[abi.SECOND_DETAIL])
        if code == abi.OUT_OF_MEMORY:
            raise Error(NO_MEMORY)
        if code == abi.OUT_OF_RANGE_IN_KERNEL:
            raise Error(KERNEL_INDEX.format(*details))
        place, text = self.failures[code - 1]
        problem = index_problem(*details) if text == BAD_INDEX else text.format(*details)
        raise Error(f"{place}: {problem}" if place else problem)


class Call:
    """For a program with objects. They are freed with this, which a closure that was returned keeps alive.

    Such a closure may hold on to the arguments, so with `outlives` they are copied.
    """

    def __init__(self, program: Program, outlives: bool, parent: Call | None = None):
        self.state, self._program, self._parent = program.new_state(), program, parent
        self._kept: list[Any] = []
        self._outlives = outlives
        # The callbacks must not keep this alive, or its objects would wait for the cycle collector.
        code_for = weakref.WeakMethod(self._code_for)
        self._writer = values.Writer(
            program.data_types,
            lambda *given: code_for()(*given),  # type: ignore[misc]
            program.tensors,
        )
        # Reference counts are not atomic, so closures that share objects run one at a time.
        self._lock: Any = threading.RLock() if parent is None else parent._lock
        weakref.finalize(self, _free, self.state, self._lock).atexit = False

    def write(self, what: str, value: Any, value_type: ValueType) -> int:
        return self._writer.write(what, value, value_type, self._outlives)

    def read(self, address: int, value_type: ValueType) -> Any:
        return values.read(
            address, value_type, self._program.data_types, self._closure_at, self._program.tensors
        )

    @property
    def spans(self) -> list[Span]:
        """The tensors inside the objects that were written, each with what it is part of."""
        return self._writer.spans

    def keep(self, memory: object) -> None:
        self._kept.append(memory)

    def _closure_at(self, address: int, signature: FunctionType) -> Callable[..., Any]:
        words = words_at(address)
        words[abi.REFERENCES] += 1

        def closure(*arguments: Any) -> Any:
            if len(arguments) != len(signature.params):
                raise Error(f"the function takes {len(signature.params)} arguments, not {len(arguments)}")
            with self._lock, self._program.entered():
                call = Call(self._program, True, self)
                given = words_at(call.write("an argument", arguments, TupleType(signature.params)))
                children = [
                    address,
                    words[abi.CHILDREN],
                    *given[abi.CHILDREN : abi.CHILDREN + len(arguments)],
                ]
                call.keep(
                    packed := (ctypes.c_int64 * (abi.CHILDREN + len(children)))(
                        values.IMMORTAL, 0, 0, len(children), 0, *children
                    )
                )
                result = _FUNCTION_TYPE(words[abi.TAG])(call.state, packed)
                if call.state[abi.FAILURE]:
                    self._program.raise_failure(call.state)
                self._program.finish()
                return call.read(result, signature.result)

        return closure

    def _code_for(self, function: Callable[..., Any], signature: FunctionType) -> int:
        own = weakref.ref(self)

        def code(state: int, arguments: int) -> int | None:
            with remember_exception():
                call = own()
                assert call is not None
                children = words_at(arguments)[abi.CHILDREN + 2 : abi.CHILDREN + 2 + len(signature.params)]
                given = [call.read(*pair) for pair in zip(children, signature.params, strict=True)]
                heap.release(arguments)
                return call._writer.write(
                    "the result of a Python function", function(*given), signature.result, copy=True
                )
            words_at(state)[abi.FAILURE] = abi.IN_PYTHON
            return None

        self.keep(callback := _FUNCTION_TYPE(code))
        return function_address(callback)


def _free(state: Any, lock: Any) -> None:
    with lock:
        heap.free_all(state)
