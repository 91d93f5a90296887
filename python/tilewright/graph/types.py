"""How users write the types of graph values."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tilewright import symbolic as sym
from tilewright.dialects.graph.arrivals import ANY
from tilewright.dialects.loop.tensors import as_size
from tilewright.errors import Error
from tilewright.symbolic import Dim
from tilewright.tensor_type import TensorType
from tilewright.value_types import (
    DataType,
    FunctionType,
    ShapeType,
    TupleType,
    ValueType,
    is_unnamed,
    map_sizes,
)

Sizes = Iterable[Dim | str | None]


def sizes_from(shape: Sizes) -> sym.Shape:
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        raise Error(f"a shape is a tuple of sizes, such as (4, 'n', None), not {shape!r}")
    return tuple(ANY if size is None else as_size(size) for size in shape)


def Tensor(shape: Sizes, dtype: str = "float32") -> TensorType:
    """A size is an integer, an expression such as "4*n + 1", or None for any size."""
    return TensorType(sizes_from(shape), dtype)


def Shape(shape: Sizes) -> ShapeType:
    return ShapeType(sizes_from(shape))


def Tuple(*fields: ValueType) -> TupleType:
    return TupleType(checked_types(fields))


def Function(params: Sequence[ValueType], result: ValueType) -> FunctionType:
    return FunctionType(checked_types(params), *checked_types([result]))


Constructors = Mapping[str, Sequence[ValueType]]


def data_type(name: str, constructors: Constructors | Callable[[DataType], Constructors]) -> DataType:
    """An algebraic data type. For a recursive one, give a function from the type to its constructors."""
    if not isinstance(name, str) or not name:
        raise Error("a data type needs a name")
    return filled(DataType(name), constructors)


def filled(data: DataType, constructors: Constructors | Callable[[DataType], Constructors]) -> DataType:
    given = constructors(data) if callable(constructors) else constructors
    if not isinstance(given, Mapping) or not given or not all(str(key).isidentifier() for key in given):
        raise Error(f"{data} needs a dict from each constructor's name to the types of its fields")
    data.constructors.update({key: checked_types(fields) for key, fields in given.items()})
    return data


def checked_types(given: Iterable[ValueType]) -> tuple[ValueType, ...]:
    found = tuple(given) if isinstance(given, Iterable) else (None,)
    for each in found:
        if not isinstance(each, ValueType):
            raise Error(f"expected a list of types such as graph.Tensor((4, 'n'), 'float32'), not {given!r}")
    return found


def with_unnamed_sizes_open(value: ValueType) -> ValueType:
    """Make each size that only the builder has named a None again."""
    return map_sizes(value, lambda size: ANY if is_unnamed(size) else size)
