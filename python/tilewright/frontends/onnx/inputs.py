"""The types of a model's inputs, and the symbols in them."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from onnx import TensorShapeProto, TypeProto, ValueInfoProto

from tilewright.dialects.functions import fresh_name
from tilewright.dialects.graph.declare import expect
from tilewright.dimension_names import expect_dimension, known_symbols
from tilewright.errors import Error
from tilewright.frontends.containers import ANY, Form, ListForm, MaybeForm
from tilewright.frontends.input_shapes import Shapes, Sizes, expect_size, own_name, requested
from tilewright.frontends.onnx.tensors import dtype_of
from tilewright.symbolic import Dim, symbol, symbol_name
from tilewright.tensor_type import TensorType

_Dimensions: TypeAlias = Sequence[TensorShapeProto.Dimension]
# What exporters write for a size that has no name. Two of these need not be equal.
_ANONYMOUS = ("", "?", "-1", "None")


def input_forms(inputs: Sequence[ValueInfoProto], dims: Mapping[str, int], shapes: Shapes) -> dict[str, Form]:
    """`dims` fixes symbols, by the model's names for them or by ours. A sequence's shape is its items'."""
    names = [value.name for value in inputs]
    asked = requested(names, shapes, None)
    declared = {value.name: _dimensions(value, asked[value.name].shape) for value in inputs}
    for name in names:
        expect(names.count(name) == 1, f'two inputs are named "{name}"')
    plain = {value.name: declared[value.name] for value in inputs if value.type.HasField("tensor_type")}
    symbols = _named_symbols([dim.dim_param for shape in plain.values() for dim in shape])
    sizes = {
        name: [_size(dim, f"{name}_dim{axis}", symbols) for axis, dim in enumerate(shape)]
        for name, shape in plain.items()
    }
    fixed = _fixed_sizes(dims, symbols)

    def resolve(size: int | str) -> Dim:
        return size if isinstance(size, int) else fixed.get(size, symbol(size))

    forms = {}
    for value in inputs:
        try:
            shape = map(resolve, sizes[value.name]) if value.name in plain else _loose(declared[value.name])
            forms[value.name] = form_from(value.type, tuple(shape))
        except Error as error:
            raise Error(f'input "{value.name}": {error}') from None
    return forms


def innermost(kind: TypeProto) -> TypeProto.Tensor:
    """The tensor inside any sequence and optional value."""
    while (field := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
        kind = getattr(kind, field).elem_type
    noun = (field or "untyped value").removesuffix("_type")
    expect(noun == "tensor", f"only tensors, sequences and optional values are supported, not {noun}s")
    return kind.tensor_type


def declared_rank(kind: TypeProto) -> int | None:
    """It refuses a type that no input can have."""
    dtype_of((tensor := innermost(kind)).elem_type)
    return len(tensor.shape.dim) if tensor.HasField("shape") else None


def form_from(kind: TypeProto, shape: tuple[Dim, ...] | None = None) -> Form:
    tensor = innermost(kind)
    if shape is None and tensor.HasField("shape"):
        shape = _loose(tensor.shape.dim)
    is_optional = kind.HasField("optional_type")
    kind, dtype = kind.optional_type.elem_type if is_optional else kind, dtype_of(tensor.elem_type)
    is_list = kind.HasField("sequence_type")
    item = kind.sequence_type.elem_type if is_list else kind
    expect(item.HasField("tensor_type"), "a sequence can only hold tensors, and an optional value no other")
    form = ListForm(dtype, shape) if is_list else TensorType(shape or (), dtype)
    return MaybeForm(form) if is_optional else form


def _loose(shape: _Dimensions) -> tuple[Dim, ...]:
    """The tensors in a sequence may differ in any size that is not a number."""
    return tuple(dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else ANY for dim in shape)


def _dimensions(value: ValueInfoProto, given: Sizes | None) -> _Dimensions:
    try:
        tensor = innermost(value.type)
    except Error as error:
        raise Error(f'input "{value.name}": {error}') from None
    if given is not None:
        return list(map(_dimension, given))
    advice = f'give its rank, as in shape={{"{value.name}": ("batch", 3)}}'
    expect(tensor.HasField("shape"), f'input "{value.name}" has no shape: {advice}')
    return list(tensor.shape.dim)


def _dimension(size: int | str | None) -> TensorShapeProto.Dimension:
    if size is None or isinstance(size, str):
        return TensorShapeProto.Dimension(dim_param=size or "")
    return TensorShapeProto.Dimension(dim_value=size)


def _named_symbols(names: Sequence[str]) -> dict[str, str]:
    """Our name for each of the model's. A name that needs no change keeps it."""
    symbols: dict[str, str] = {}
    for name in sorted(names, key=lambda name: symbol_name(name) != name):
        if name not in _ANONYMOUS and name not in symbols:
            symbols[name] = fresh_name(own_name(name), symbols.values())
    return symbols


def _size(dim: TensorShapeProto.Dimension, stem: str, symbols: dict[str, str]) -> int | str:
    """A number, or the name of a symbol. A size with no name adds a new one to `symbols`."""
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    if dim.dim_param in symbols:
        return symbols[dim.dim_param]
    name = fresh_name(own_name(stem), symbols.values())
    symbols[name] = name
    return name


def _fixed_sizes(dims: Mapping[str, int], symbols: dict[str, str]) -> dict[str, int]:
    known = known_symbols(symbols)
    expect(isinstance(dims, Mapping), f"dims must map names to sizes; {known}")
    fixed: dict[str, int] = {}
    for name, size in dims.items():
        if (ours := symbols.get(name, name)) not in symbols.values():
            expect_dimension(name, symbols)
        expect_size(name, size, known)
        expect(fixed.setdefault(ours, int(size)) == size, f'the dimension "{name}" is given two sizes')
    return fixed
