"""The types of graph values in MLIR, and the definitions of data types.

tuple<T, U>                a tuple
(T, U) -> R                a function or closure
!graph.shape<["n", 4]>     a shape
!graph.data<"Tree">        a data type, which a `graph.type` op in the module defines
"""

from functools import lru_cache

from mlir import ir

from tilewright.dialects import types
from tilewright.dialects.attributes import DIMS, STRING, STRINGS
from tilewright.dialects.walk import body, create, operations
from tilewright.errors import Error
from tilewright.tensor_type import TensorType
from tilewright.value_types import DataType, FunctionType, ShapeType, TupleType, ValueType

TYPE_PARAMETERS = {"shape": DIMS, "data": STRING}


def to_mlir(value: ValueType) -> ir.Type:
    match value:
        case TensorType():
            return types.to_mlir(value)
        case TupleType(fields):
            return ir.TupleType.get_tuple([to_mlir(each) for each in fields])
        case FunctionType(params, result):
            return ir.FunctionType.get([to_mlir(each) for each in params], [to_mlir(result)])
        case ShapeType(shape):
            return ir.Type.parse(f"!graph.shape<{DIMS.encode(shape)}>")
        case DataType(name):
            return ir.Type.parse(f"!graph.data<{STRING.encode(name)}>")


@lru_cache(maxsize=1 << 12)
def from_mlir(mlir_type: ir.Type) -> ValueType:
    if isinstance(mlir_type, ir.TupleType):
        return TupleType(tuple(from_mlir(mlir_type.get_type(k)) for k in range(mlir_type.num_types)))
    if isinstance(mlir_type, ir.FunctionType):
        results = tuple(map(from_mlir, mlir_type.results))
        return FunctionType(tuple(map(from_mlir, mlir_type.inputs)), as_one(results))
    # The bindings can only show the parameter of an IRDL type as text.
    kind, _, parameter = str(mlir_type).removeprefix("!graph.").removesuffix(">").partition("<")
    if kind in TYPE_PARAMETERS:
        value = TYPE_PARAMETERS[kind].decode(ir.Attribute.parse(parameter))
        return ShapeType(value) if kind == "shape" else DataType(value)
    return types.from_mlir(mlir_type)


def respelled(mlir_type: ir.Type) -> ir.Type:
    """The same type, with any symbolic sizes in their normal form."""
    if isinstance(mlir_type, ir.FunctionType):
        return ir.FunctionType.get([*map(respelled, mlir_type.inputs)], [*map(respelled, mlir_type.results)])
    if isinstance(mlir_type, ir.TupleType):
        return ir.TupleType.get_tuple([respelled(mlir_type.get_type(k)) for k in range(mlir_type.num_types)])
    is_tensor = isinstance(mlir_type, ir.RankedTensorType) and isinstance(mlir_type.encoding, ir.ArrayAttr)
    return to_mlir(from_mlir(mlir_type)) if is_tensor or str(mlir_type).startswith("!graph.") else mlir_type


def value_type(value: ir.Value) -> ValueType:
    return from_mlir(value.type)


def as_one(results: tuple[ValueType, ...]) -> ValueType:
    """A call sees several results, or none, as a tuple."""
    return results[0] if len(results) == 1 else TupleType(results)


def signature_of(function: ir.Operation) -> FunctionType:
    signature = from_mlir(function.attributes["function_type"].value)
    assert isinstance(signature, FunctionType)
    return signature


def returned_types(function: ir.Operation) -> list[ValueType]:
    return [from_mlir(each) for each in function.attributes["function_type"].value.results]


def define_data_type(data: DataType) -> None:
    fields = [ir.TypeAttr.get(to_mlir(TupleType(each))) for each in data.constructors.values()]
    names = STRINGS.encode(data.constructors)
    op = create(
        "graph.type", None, name=STRING.encode(data.name), constructors=names, fields=ir.ArrayAttr.get(fields)
    )
    if data.form:
        op.attributes["form"] = STRING.encode(data.form)


def data_types(module: ir.Operation) -> dict[str, DataType]:
    found = [read_data_type(op) for op in operations(body(module)) if op.name == "graph.type"]
    return {data.name: data for data in found}


def read_data_type(op: ir.Operation) -> DataType:
    names = STRINGS.decode(op.attributes["constructors"])
    given = [from_mlir(each.value) for each in op.attributes["fields"] if isinstance(each, ir.TypeAttr)]
    fields = [each.fields for each in given if isinstance(each, TupleType)]
    if not names or not len(set(names)) == len(names) == len(fields) == len(op.attributes["fields"]):
        raise Error("a data type needs constructors of different names, and a tuple type of fields for each")
    form = STRING.decode(op.attributes["form"]) if "form" in op.attributes else ""
    data = DataType(op.attributes["name"].value, dict(zip(names, fields, strict=True)), form)  # type: ignore[arg-type]
    is_list = list(map(len, fields)) == [0, 2] and fields[1][1] == data
    if not {"": True, "list": is_list, "option": list(map(len, fields)) == [0, 1]}.get(form):
        raise Error(f'{data} does not have the constructors of the form "{form}"')
    return data
