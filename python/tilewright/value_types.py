"""The types of graph values beyond tensors, as the compiler and the runtime both see them.

The symbols in a tensor, shape or tuple type are sizes of the function that holds the value. Those in a
function type or a data type's fields only get their meaning where a value is passed or taken out.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from tilewright import symbolic as sym
from tilewright.limits import check_nesting
from tilewright.symbolic import Dim, Shape, format_shape
from tilewright.tensor_type import TensorType


@dataclass(frozen=True)
class ShapeType:
    """The type of a shape as a value. It says all of the value."""

    shape: Shape

    def __str__(self) -> str:
        return f"shape{format_shape(self.shape)}"


@dataclass(frozen=True)
class TupleType:
    fields: tuple[ValueType, ...]
    _depth: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        _set_depth(self, self.fields)

    def __str__(self) -> str:
        return f"tuple({', '.join(map(str, self.fields))})"


@dataclass(frozen=True)
class FunctionType:
    params: tuple[ValueType, ...]
    result: ValueType
    _depth: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        _set_depth(self, (*self.params, self.result))

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.params))}) -> {self.result}"


@dataclass(frozen=True)
class DataType:
    """An algebraic data type. It is known by its name, and may come without its constructors.

    `form` is the Python value that stands for it, if that is not a `Data`.
    """

    name: str
    constructors: dict[str, tuple[ValueType, ...]] = field(default_factory=dict, compare=False, repr=False)
    form: Literal["", "list", "option"] = field(default="", compare=False, repr=False)

    def __str__(self) -> str:
        return self.name


ValueType: TypeAlias = TensorType | ShapeType | TupleType | FunctionType | DataType


def _set_depth(whole: TupleType | FunctionType, parts: Iterable[ValueType]) -> None:
    depth = 1 + max((each._depth for each in parts if isinstance(each, TupleType | FunctionType)), default=0)
    check_nesting(depth, "types")
    object.__setattr__(whole, "_depth", depth)


def sizes_of(value: ValueType) -> list[Dim]:
    """Every dimension that the holder of such a value knows, in order."""
    if isinstance(value, TupleType):
        return [size for each in value.fields for size in sizes_of(each)]
    return list(value.shape) if isinstance(value, TensorType | ShapeType) else []


def map_sizes(value: ValueType, change: Callable[[Dim], Dim]) -> ValueType:
    if isinstance(value, TupleType):
        return TupleType(tuple(map_sizes(each, change) for each in value.fields))
    if isinstance(value, TensorType | ShapeType):
        return replace(value, shape=tuple(map(change, value.shape)))
    return value


def plain_symbol(dim: Dim) -> str | None:
    """The name of a dimension that is one symbol, which is how a value gives that symbol its size."""
    atom = sym.sole_atom(dim)
    return atom.name if atom is not None and atom.kind == "symbol" else None


def is_unnamed(size: sym.Dim) -> bool:
    """Whether it has a symbol that only the compiler has named."""
    return any(name.startswith("_") for name in sym.symbol_names(size))


def without_unnamed(value: ValueType) -> ValueType:
    """For a message: "?" stands for each size whose name would mean nothing to the user."""
    return map_sizes(value, lambda size: sym.symbol("?") if is_unnamed(size) else size)


def spelled_sizes(name: str, value: ValueType) -> Iterator[tuple[str, str]]:
    """The symbols in a parameter's type, each with the Python that gives it."""
    if isinstance(value, TupleType):
        for position, each in enumerate(value.fields):
            yield from spelled_sizes(f"{name}[{position}]", each)
    else:
        for axis, size in enumerate(sizes_of(value)):
            if symbol := plain_symbol(size):
                yield symbol, f"{name}.shape[{axis}]"


def given_symbols(values: Iterable[ValueType]) -> set[str]:
    return {name for value in values for size in sizes_of(value) if (name := plain_symbol(size))}


def unify(params: Iterable[ValueType], arguments: Iterable[ValueType]) -> dict[sym.Expr, Dim]:
    """What the symbols of the parameters are, in terms of the arguments' sizes."""
    pairs = zip(sizes_of(TupleType(tuple(params))), sizes_of(TupleType(tuple(arguments))), strict=True)
    return {sym.symbol(name): size for dim, size in reversed(list(pairs)) if (name := plain_symbol(dim))}


def may_be(value: ValueType, wanted: ValueType) -> bool:
    """Whether only sizes, which are checked at run time, can tell the two apart."""
    if isinstance(value, TupleType) and isinstance(wanted, TupleType):
        return len(value.fields) == len(wanted.fields) and all(map(may_be, value.fields, wanted.fields))
    if isinstance(value, FunctionType) and isinstance(wanted, FunctionType):
        return may_be(TupleType((*value.params, value.result)), TupleType((*wanted.params, wanted.result)))
    own, other = sizes_of(value), sizes_of(wanted)
    differ = any(
        isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(own, other, strict=False)
    )
    return map_sizes(value, lambda _: 0) == map_sizes(wanted, lambda _: 0) and not differ


def direct_symbols(inputs: Iterable[ValueType]) -> list[str]:
    """The sizes that the caller of main reads off its tensor inputs, in the order that it passes them."""
    inputs = list(inputs)
    names = given_symbols(each for each in inputs if isinstance(each, TensorType))
    while (known := given_symbols(each for each in inputs if is_direct(each, names))) != names:
        names = known
    return sorted(names)


def is_direct(value: ValueType, symbols: Collection[str]) -> bool:
    """Whether it crosses into or out of main as bare memory, of a size that the caller works out."""
    return isinstance(value, TensorType) and all(name in symbols for name in sym.symbol_names(*value.shape))


def holds_function(value: ValueType, data_types: Mapping[str, DataType]) -> bool:
    pending, seen = [value], set()
    while pending:
        if (each := pending.pop()) in seen:
            continue
        seen.add(each)
        if isinstance(each, TupleType):
            pending += each.fields
        elif isinstance(each, DataType):
            pending += [part for fields in data_types[each.name].constructors.values() for part in fields]
    return any(isinstance(each, FunctionType) for each in seen)
