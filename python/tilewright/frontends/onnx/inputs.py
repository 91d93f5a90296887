"""The types of a model's inputs, and the symbols in them."""

from collections.abc import Mapping, Sequence
from numbers import Integral

from onnx import TensorShapeProto, ValueInfoProto

from tilewright.dialects.functions import fresh_name
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.onnx.tensors import dtype_of
from tilewright.symbolic import Dim, symbol, symbol_name
from tilewright.tensor_type import MAX_BYTES, TensorType

# What exporters write for a size that has no name. Two of these need not be equal.
_ANONYMOUS = ("", "?", "-1", "None")


def input_types(inputs: Sequence[ValueInfoProto], dims: Mapping[str, int]) -> dict[str, TensorType]:
    """`dims` fixes symbols, by the model's names for them or by ours."""
    symbols = _named_symbols(inputs)
    shapes: dict[str, list[int | str]] = {}
    for value in inputs:
        expect(value.name not in shapes, f'two inputs are named "{value.name}"')
        shapes[value.name] = [
            _size(dim, f"{value.name}_dim{axis}", symbols) for axis, dim in enumerate(_dimensions(value))
        ]
    fixed = _fixed_sizes(dims, symbols)

    def resolve(size: int | str) -> Dim:
        return size if isinstance(size, int) else fixed.get(size, symbol(size))

    types = {}
    for value in inputs:
        try:
            dtype = dtype_of(value.type.tensor_type.elem_type)
            types[value.name] = TensorType(tuple(map(resolve, shapes[value.name])), dtype)
        except Error as error:
            raise Error(f'input "{value.name}": {error}') from None
    return types


def _dimensions(value: ValueInfoProto) -> Sequence[TensorShapeProto.Dimension]:
    kind = (value.type.WhichOneof("value") or "untyped value").removesuffix("_type")
    expect(kind == "tensor", f'input "{value.name}": only tensors are supported, not {kind}s')
    tensor = value.type.tensor_type
    expect(tensor.HasField("shape"), f'input "{value.name}" has no shape: the model must give its rank')
    return list(tensor.shape.dim)


def _named_symbols(inputs: Sequence[ValueInfoProto]) -> dict[str, str]:
    """Our name for each of the model's. A name that needs no change keeps it."""
    names = [dim.dim_param for value in inputs for dim in _dimensions(value)]
    symbols: dict[str, str] = {}
    for name in sorted(names, key=lambda name: symbol_name(name) != name):
        if name not in _ANONYMOUS and name not in symbols:
            symbols[name] = fresh_name(symbol_name(name), symbols.values())
    return symbols


def _size(dim: TensorShapeProto.Dimension, stem: str, symbols: dict[str, str]) -> int | str:
    """A number, or the name of a symbol. A size with no name adds a new one to `symbols`."""
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    if dim.dim_param in symbols:
        return symbols[dim.dim_param]
    name = fresh_name(symbol_name(stem), symbols.values())
    symbols[name] = name
    return name


def _fixed_sizes(dims: Mapping[str, int], symbols: dict[str, str]) -> dict[str, int]:
    known = f"the model's symbols are {', '.join(symbols)}" if symbols else "the model has no symbols"
    expect(isinstance(dims, Mapping), f"dims must map names to sizes; {known}")
    fixed: dict[str, int] = {}
    for name, size in dims.items():
        ours = symbols.get(name, name)
        expect(ours in symbols.values(), f'there is no dimension "{name}"; {known}')
        valid = isinstance(size, Integral) and not isinstance(size, bool) and 0 <= size <= MAX_BYTES
        expect(valid, f'the dimension "{name}" must be an integer from 0 to 2**48, not {size!r}; {known}')
        expect(fixed.setdefault(ours, int(size)) == size, f'the dimension "{name}" is given two sizes')
    return fixed
