"""A node, as its converter sees it, and what flows between nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

from tilewright.dialects.graph import elementwise, movement
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.frontends.arrays import clip, size_from, take
from tilewright.frontends.containers import TensorList
from tilewright.frontends.contents import contents
from tilewright.frontends.tensorflow import attributes
from tilewright.frontends.values import Value, from_array, require_at_most, scalar
from tilewright.symbolic import Dim, format_shape

_Number = TypeVar("_Number")


@dataclass(frozen=True)
class Variable:
    """A resource variable. It is imported with the value that it has now."""

    handle: Any
    name: str
    is_trainable: bool


@dataclass(frozen=True)
class Slots:
    """A TensorList, as a record of its writes: each of `rows` goes to the `places` beside it.

    A write in a loop then copies nothing. `whole` is all the items, stacked, where that is at hand.
    """

    length: Dim
    rows: TensorList
    places: TensorList
    whole: Value | None = None


@dataclass(frozen=True)
class Absent:
    """A result that can't be had, which only matters if an output needs it.

    It `is_dead` on the side of a Switch that is not taken.
    """

    reason: Callable[[], Error]
    is_dead: bool = False


Flow: TypeAlias = Value | Variable | Slots | Absent
# Called with the node and then its inputs. Gives the outputs, or the first few.
Converter: TypeAlias = Callable[..., Flow | Sequence[Flow]]


class Library(Protocol):
    """What a converter needs of the model as a whole."""

    module: Module
    use_dense: bool

    def call(self, function: str, arguments: Sequence[Flow]) -> list[Flow]: ...

    def passed_through(self, function: str) -> set[int]: ...


class Node:
    """An attribute that differs from its default, and that the converter doesn't read, is refused."""

    def __init__(self, proto: Any, library: Library):
        self.op: str = proto.op
        self.name: str = proto.name
        self.library, self._proto, self.unread = library, proto, attributes.settings(proto)

    def __getitem__(self, name: str) -> Any:
        self.unread.discard(name)
        return attributes.attribute(self._proto, name)

    def get(self, name: str, otherwise: Any) -> Any:
        """For an attribute that only some versions of the op have."""
        return self[name] if name in attributes.defaults(self.op) else otherwise

    def choice(self, name: str, *options: str) -> str:
        expect(self[name] in options, f'{name} must be {" or ".join(options)}, not "{self[name]}"')
        return str(self[name])

    def ignore(self, *names: str) -> None:
        """Accept attributes that can't change the result."""
        self.unread -= set(names)

    def constant(self, array: Array) -> Value:
        return from_array(array, self.library.module.weights)

    def entries(self, x: Value) -> list[Any]:
        """The elements of a small tensor: a number or a size where that is known, and else a scalar."""
        expect(x.type.is_static, f"the number of elements in {format_shape(x.shape)} must be fixed")
        if (known := contents(x, self.library.module)) is not None:
            return list(known.flat)
        op, operands = (x.call.op, x.call.operands) if x.call else (None, ())
        is_whole = op is elementwise.cast and "bool" not in (x.dtype, operands[0].dtype)
        if op is movement.reshape or is_whole or (op is movement.concat and x.rank == 1):
            return [entry for operand in operands for entry in self.entries(operand)]
        flat = x.reshape([x.type.size])
        return [take(flat, scalar(k, "int64"), 0) for k in range(flat.type.static_shape[0])]

    def sizes(self, x: Value, open_size: bool = False) -> list[Dim]:
        """None is negative, except for a -1 where there may be an `open_size`."""
        sizes = [size_from(entry) if isinstance(entry, Value) else entry for entry in self.entries(x)]
        for size in sizes:
            if not (open_size and size == -1):
                require_at_most(0, size, f"{format_shape(sizes)} can't have a negative size")
        return sizes

    def size(self, x: Value) -> Dim:
        return _sole(self.sizes(x))

    def integers(self, x: Value, name: str) -> list[int]:
        known = contents(x, self.library.module)
        problem = f"{name} must be known at compile time: make it a constant, or fix the sizes it comes from"
        if known is None or not all(isinstance(each, int) for each in known.flat):
            raise Error(problem)
        return list(known.flat)

    def integer(self, x: Value, name: str) -> int:
        return _sole(self.integers(x, name))


def _sole(numbers: Sequence[_Number]) -> _Number:
    expect(len(numbers) == 1, f"expected one number, not {len(numbers)}")
    return numbers[0]


def signed(entry: Dim | Value) -> Dim:
    """One of `Node.entries`, which may be negative, for arithmetic on sizes."""
    if not isinstance(entry, Value):
        return entry
    number = entry.astype("int64")
    return size_from(clip(number, 0, None)) - size_from(clip(-number, 0, None))


def tensor(value: Flow) -> Value:
    if isinstance(value, Absent):
        raise value.reason()
    if not isinstance(value, Value):
        raise Error(f"expected a tensor, not a {'variable' if isinstance(value, Variable) else 'TensorList'}")
    return value
