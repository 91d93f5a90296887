"""Graph values between Python and the objects of `abi.py`. Neither way recurses, so values can be deep."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright.errors import Error
from tilewright.limits import MAX_BYTES
from tilewright.runtime import abi
from tilewright.runtime.conversion import as_array
from tilewright.runtime.memory import Array, address_of, allocate, view, words_at
from tilewright.runtime.written import Span, span_of
from tilewright.symbolic import Shape
from tilewright.tensor_type import TensorType
from tilewright.value_types import DataType, FunctionType, ShapeType, TupleType, ValueType, without_unnamed

# Objects that Python makes start with so many references that compiled code never frees them.
IMMORTAL = 1 << 62
_MAX_DEPTH = 1_000_000
_INTEGER = TensorType((), "int64")


class Data(NamedTuple):
    """A value of an algebraic data type."""

    constructor: str
    fields: tuple[Any, ...] = ()


class Placed(NamedTuple):
    """A tensor where kernels can read it, for as long as `owner` lives. `source` is the memory given."""

    address: int
    shape: tuple[int, ...]
    source: Span
    owner: object


class Tensors:
    """Moves tensors to where kernels run, and back."""

    are_on_host = True

    def take(self, what: str, value: Any, wanted: TensorType, copy: bool) -> Placed:
        array = as_array(what, value, wanted)
        array = array.copy() if copy else array
        return Placed(address_of(array), array.shape, span_of(what, array), array)

    def give(self, address: int, shape: Sequence[int], dtype: str) -> Any:
        """A copy."""
        # An empty tensor's other sizes can be more than numpy takes, which `allocate` reports.
        return allocate(tuple(shape), dtype) if 0 in shape else view(address, shape, dtype).copy()


class Writer:
    """Makes objects, which live as long as it does. `code_for` gives a Python function an address."""

    def __init__(
        self,
        data_types: Mapping[str, DataType],
        code_for: Callable[[Callable[..., Any], FunctionType], int],
        tensors: Tensors,
    ):
        self._data_types, self._code_for, self._tensors = data_types, code_for, tensors
        self._item_types = {
            name: _item_type(data) for name, data in data_types.items() if data.form == "list"
        }
        self._kept: list[Any] = []
        self.spans: list[Span] = []

    def write(self, what: str, value: Any, value_type: ValueType, copy: bool) -> int:
        """The address of the object. Symbolic sizes are left for the compiled code to check."""
        # A link is a word that holds the position of an object, until that is known as an address.
        words, links = [0], []
        pending: list[tuple[int, Any, ValueType, int]] = [(0, value, value_type, 0)]
        while pending:
            link, value, wanted, depth = pending.pop()
            if depth > _MAX_DEPTH:
                raise Error(f"{what} is nested over {_MAX_DEPTH:,} deep, or contains itself")
            links.append(link)
            words[link] = 8 * (start := len(words))
            first = start + abi.CHILDREN
            if (
                type(value) is int
                and -(2**63) <= value < 2**63
                and wanted == _INTEGER
                and self._tensors.are_on_host
            ):
                # Common in trees and lists, and worth doing without an array.
                links.append(start + abi.TAG)
                words += (IMMORTAL, 0, 0, 1, 8 * (first + 1), 0, value)
            elif isinstance(wanted, TensorType):
                tensor = self._place(what, value, wanted, copy)
                words += (IMMORTAL, 0, 0, 1, tensor.address, 0, *tensor.shape)
            elif isinstance(wanted, ShapeType):
                words += (IMMORTAL, 0, 0, 0, 0, *read_shape(what, value, wanted))
            elif isinstance(wanted, DataType) and (item_type := self._item_types.get(wanted.name)):
                for item in _items(what, value, wanted):
                    links.append(first + 1)
                    words += (IMMORTAL, 0, 0, 2, 1, 0, 8 * (first + 2))
                    pending.append((first, item, item_type, depth + 1))
                    first = len(words) + abi.CHILDREN
                words += (IMMORTAL, 0, 0, 0, 0)
            else:
                tag, fields, types = self._taken_apart(what, value, wanted)
                if not isinstance(fields, tuple | list) or len(fields) != len(types):
                    form = f"{len(types)} values for {without_unnamed(wanted)}"
                    raise Error(f"{what} must hold {form}, not {_described(fields)}")
                words += (IMMORTAL, 0, 0, len(fields), tag)
                for field, field_type in zip(fields, types, strict=True):
                    pending.append((len(words), field, field_type, depth + 1))
                    words.append(0)
        memory = np.array(words, np.int64)
        memory[links] += memory.ctypes.data
        self._kept.append(memory)
        return int(memory[0])

    def _place(self, what: str, value: Any, wanted: TensorType, copy: bool) -> Placed:
        tensor = self._tensors.take(what, value, wanted, copy)
        if tensor.shape != wanted.shape and not _fits(tensor.shape, wanted.shape):
            raise Error(
                f"{what} must hold {without_unnamed(wanted)} there, not an array of shape {tensor.shape}"
            )
        self._kept.append(tensor.owner)
        self.spans.append(tensor.source)
        return tensor

    def _taken_apart(
        self, what: str, value: Any, wanted: TupleType | FunctionType | DataType
    ) -> tuple[int, Any, tuple[ValueType, ...]]:
        """Its tag, its children and their types."""
        if isinstance(wanted, TupleType):
            return 0, value, wanted.fields
        if isinstance(wanted, FunctionType):
            if not callable(value):
                raise Error(f"{what} must hold a function there, not {type(value).__name__}")
            return self._code_for(value, wanted), [()], (TupleType(()),)
        data = self._data_types[wanted.name]
        names = list(data.constructors)
        if data.form == "option":
            value = Data(names[0]) if value is None else Data(names[1], (value,))
        if not isinstance(value, Data) or value.constructor not in names:
            form = f"a graph.Data with one of the constructors {', '.join(names)}"
            raise Error(f"{what} must hold {form} for {data}, not {_described(value)}")
        return names.index(value.constructor), value.fields, data.constructors[value.constructor]


def _fits(sizes: tuple[int, ...], wanted: Shape) -> bool:
    return len(sizes) == len(wanted) and all(
        size == dim for size, dim in zip(sizes, wanted, strict=True) if isinstance(dim, int)
    )


def _items(what: str, value: Any, wanted: DataType) -> Any:
    if isinstance(value, Data) or not (isinstance(value, list | tuple) or np.ndim(value) > 0):
        raise Error(f"{what} must hold a list for {wanted}, not {_described(value)}")
    return value


def _described(value: Any) -> str:
    if isinstance(value, Data):
        return f"the constructor {value.constructor!r}"
    return f"{len(value)}" if isinstance(value, tuple | list) else type(value).__name__


def read_shape(what: str, value: Any, wanted: ShapeType) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, value))
    except TypeError:
        sizes = (-1,)
    if not _fits(sizes, wanted.shape) or not all(0 <= size <= MAX_BYTES for size in sizes):
        form = f"a tuple of {len(wanted.shape)} sizes for {without_unnamed(wanted)}"
        raise Error(f"{what} must hold {form}, not {value!r}")
    return sizes


# The objects in one, and what makes its Python value from theirs.
_Parts = tuple[list[tuple[int, ValueType]], Callable[[list[Any]], Any]]


def read(
    address: int,
    value_type: ValueType,
    data_types: Mapping[str, DataType],
    closure_at: Callable[[int, FunctionType], Any],
    tensors: Tensors,
) -> Any:
    """A copy of the object's value. An object that is shared is read once."""
    # The fields of a data value are its own object, seen as a tuple.
    done: dict[tuple[int, type], Any] = {}
    pending: list[tuple[int, ValueType, _Parts | None]] = [(address, value_type, None)]
    while pending:
        at, wanted, parts = pending.pop()
        key, words = (at, type(wanted)), words_at(at)
        if parts is not None:
            children, make = parts
            done[key] = make([done[child, type(child_type)] for child, child_type in children])
        elif key in done:
            continue
        elif isinstance(wanted, TensorType):
            sizes = words[abi.CHILDREN + 1 : abi.CHILDREN + 1 + wanted.rank]
            done[key] = tensors.give(words[abi.TAG], sizes, wanted.dtype)
        elif isinstance(wanted, ShapeType):
            done[key] = tuple(words[abi.CHILDREN : abi.CHILDREN + len(wanted.shape)])
        elif isinstance(wanted, FunctionType):
            done[key] = closure_at(at, wanted)
        else:
            parts = _parts(words, wanted, data_types, tensors.are_on_host)
            pending += [(at, wanted, parts), *((child, child_type, None) for child, child_type in parts[0])]
    return done[address, type(value_type)]


def _parts(
    words: Any, wanted: TupleType | DataType, data_types: Mapping[str, DataType], is_on_host: bool
) -> _Parts:
    addresses = words[abi.CHILDREN : abi.CHILDREN + words[abi.CHILD_COUNT]]
    if isinstance(wanted, TupleType):
        return list(zip(addresses, wanted.fields, strict=True)), tuple
    data = data_types[wanted.name]
    if data.form == "list":
        items, item_type = [], _item_type(data)
        while words[abi.TAG]:
            items.append(words[abi.CHILDREN])
            words = words_at(words[abi.CHILDREN + 1])
        if is_on_host and isinstance(item_type, TensorType) and item_type.is_static:
            return [], lambda _: _read_alike(items, item_type)
        return [(item, item_type) for item in items], list
    name, types = list(data.constructors.items())[words[abi.TAG]]
    children = list(zip(addresses, types, strict=True))
    if data.form == "option":
        return children, lambda fields: fields[0] if fields else None
    return children, lambda fields: Data(name, tuple(fields))


def _item_type(data: DataType) -> ValueType:
    return list(data.constructors.values())[1][0]


def _read_alike(addresses: list[int], tensor: TensorType) -> list[Array]:
    """Tensors of one shape, as the rows of one new array."""
    size = tensor.nbytes
    data = bytearray().join([ctypes.string_at(words_at(at)[abi.TAG], size) for at in addresses])  # type: ignore[arg-type]
    rows = np.ndarray((len(addresses), *tensor.static_shape), tensor.dtype, data)
    return [rows[k, ...] for k in range(len(addresses))]
