"""Graph values between Python and the objects of `abi.py`. Neither way recurses, so a value can be of any depth."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.runtime.externs import view
from tilewright.runtime.signature import as_array
from tilewright.tensor_type import TensorType
from tilewright.value_types import DataType, FunctionType, ShapeType, TupleType, ValueType

# Objects that Python makes start with so many references that compiled code never frees them.
IMMORTAL = 1 << 62
_WORDS = ctypes.POINTER(ctypes.c_int64)
_MAX_DEPTH = 10_000_000


class Data(NamedTuple):
    """A value of an algebraic data type."""

    constructor: str
    fields: tuple[Any, ...] = ()


class Writer:
    """Makes objects, which live as long as it does. `code_for` gives the address of a Python function's code."""

    def __init__(
        self,
        data_types: Mapping[str, DataType],
        code_for: Callable[[Callable[..., Any], FunctionType], int],
    ):
        self._data_types, self._code_for = data_types, code_for
        self._kept: list[Any] = []

    def write(self, what: str, value: Any, value_type: ValueType, copy: bool) -> int:
        """The address of the object. Sizes are left for the compiled code to check."""
        words: list[int] = [0]
        links: list[int] = []
        pending: list[tuple[int, Any, ValueType, int]] = [(0, value, value_type, 0)]
        while pending:
            link, value, value_type, depth = pending.pop()
            if depth > _MAX_DEPTH:
                raise Error(f"{what} is nested over {_MAX_DEPTH:,} deep, or contains itself")
            tag, children, sizes = self._parts(what, value, value_type, copy)
            links.append(link)
            words[link] = 8 * len(words)
            first = len(words) + abi.CHILDREN
            words += (IMMORTAL, 0, 0, len(children), tag, *[0] * len(children), *sizes)
            pending += [
                (first + k, *child, depth + 1) for k, child in enumerate(children) if child is not None
            ]
        memory = np.array(words, np.int64)
        memory[links] += memory.ctypes.data
        self._kept.append(memory)
        return int(memory[0])

    def _parts(
        self, what: str, value: Any, wanted: ValueType, copy: bool
    ) -> tuple[int, Sequence[tuple[Any, ValueType] | None], Sequence[int]]:
        if isinstance(wanted, TensorType):
            array = as_array(what, value, wanted)
            if array.ndim != wanted.rank:
                raise Error(f"{what} must hold {wanted} there, not an array of shape {array.shape}")
            self._kept.append(array := array.copy() if copy else array)
            return array.ctypes.data, [None], array.shape
        if isinstance(wanted, ShapeType):
            return 0, [], read_shape(what, value, wanted)
        if isinstance(wanted, FunctionType):
            if not callable(value):
                raise Error(f"{what} must hold a function there, not {type(value).__name__}")
            return self._code_for(value, wanted), [((), TupleType(()))], ()
        tag, fields, types = (
            (0, value, wanted.fields)
            if isinstance(wanted, TupleType)
            else self._taken_apart(what, value, wanted)
        )
        if not isinstance(fields, tuple | list) or len(fields) != len(types):
            raise Error(f"{what} must hold {len(types)} values for {wanted}, not {_described(fields)}")
        return tag, list(zip(fields, types, strict=True)), ()

    def _taken_apart(self, what: str, value: Any, wanted: DataType) -> tuple[int, Any, tuple[ValueType, ...]]:
        data = self._data_types[wanted.name]
        names, types = list(data.constructors), list(data.constructors.values())
        if data.form == "option":
            return (0, (), types[0]) if value is None else (1, (value,), types[1])
        if (
            data.form == "list"
            and isinstance(value, _Rest | list | tuple | np.ndarray)
            and not isinstance(value, Data)
        ):
            items, start = (value.items, value.start) if isinstance(value, _Rest) else (value, 0)
            return (
                (1, (items[start], _Rest(items, start + 1)), types[1])
                if start < len(items)
                else (0, (), types[0])
            )
        if not isinstance(value, Data) or value.constructor not in names:
            wanted_form = (
                "a list" if data.form else f"a graph.Data with one of the constructors {', '.join(names)}"
            )
            raise Error(f"{what} must hold {wanted_form} for {data}, not {_described(value)}")
        return names.index(value.constructor), value.fields, data.constructors[value.constructor]


class _Rest:
    """The tail of a list, without a copy of it."""

    __slots__ = ("items", "start")

    def __init__(self, items: Any, start: int):
        self.items, self.start = items, start


def _described(value: Any) -> str:
    if isinstance(value, Data):
        return f"the constructor {value.constructor!r}"
    return f"{len(value)}" if isinstance(value, tuple | list) else type(value).__name__


def read_shape(what: str, value: Any, wanted: ShapeType) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, value))
    except TypeError:
        sizes = (-1,)
    if len(sizes) != len(wanted.shape) or not all(0 <= size <= 2**48 for size in sizes):
        raise Error(f"{what} must hold a tuple of {len(wanted.shape)} sizes for {wanted}, not {value!r}")
    return sizes


def read(
    address: int,
    value_type: ValueType,
    data_types: Mapping[str, DataType],
    closure_at: Callable[[int, FunctionType], Any],
) -> Any:
    """A copy of the object's value. An object that is shared is read once."""
    done: dict[int, Any] = {}
    pending: list[tuple[int, ValueType, Callable[[], Any] | None]] = [(address, value_type, None)]
    while pending:
        at, wanted, assemble = pending.pop()
        if assemble is not None:
            done[at] = assemble()
        elif at not in done:
            words = ctypes.cast(at, _WORDS)
            if isinstance(wanted, TensorType):
                sizes = words[abi.CHILDREN + 1 : abi.CHILDREN + 1 + wanted.rank]
                done[at] = view(words[abi.TAG], sizes, wanted.dtype).copy()
            elif isinstance(wanted, ShapeType):
                done[at] = tuple(words[abi.CHILDREN : abi.CHILDREN + len(wanted.shape)])
            elif isinstance(wanted, FunctionType):
                done[at] = closure_at(at, wanted)
            else:
                children, make = _children(words, wanted, data_types)
                pending.append((at, wanted, lambda c=children, m=make: m([done[child] for child, _ in c])))  # type: ignore[misc]
                pending += [(child, child_type, None) for child, child_type in children]
    return done[address]


def _children(
    words: Any, wanted: TupleType | DataType, data_types: Mapping[str, DataType]
) -> tuple[list[tuple[int, ValueType]], Callable[[list[Any]], Any]]:
    """The objects in one, and what makes its Python value from theirs."""
    addresses = words[abi.CHILDREN : abi.CHILDREN + words[abi.CHILD_COUNT]]
    if isinstance(wanted, TupleType):
        return list(zip(addresses, wanted.fields, strict=True)), tuple
    data = data_types[wanted.name]
    if data.form == "list":
        items, item_type = [], list(data.constructors.values())[1][0]
        while words[abi.TAG]:
            items.append((words[abi.CHILDREN], item_type))
            words = ctypes.cast(words[abi.CHILDREN + 1], _WORDS)
        return items, list
    name, types = list(data.constructors.items())[words[abi.TAG]]
    children = list(zip(addresses, types, strict=True))
    if data.form == "option":
        return children, lambda fields: fields[0] if fields else None
    return children, lambda fields: Data(name, tuple(fields))
