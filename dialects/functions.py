"""Functions of either dialect: making them, and reading their signatures."""

from collections.abc import Collection, Mapping, Sequence

from mlir import ir
from mlir.dialects import func

from tilewright.dialects.graph.structure import is_tuple
from tilewright.dialects.types import from_mlir
from tilewright.dialects.value_types import to_mlir
from tilewright.dialects.walk import body, create, operations, terminator
from tilewright.errors import Error
from tilewright.tensor_type import TensorType
from tilewright.value_types import ValueType

_NAME = "tw.name"


def begin_function(name: str, inputs: Sequence[ValueType], private: bool = False) -> ir.Operation:
    """An empty function at the insertion point. `end_function` gives it its results."""
    function = func.FuncOp(
        name, ([to_mlir(t) for t in inputs], []), visibility="private" if private else None
    )
    function.add_entry_block()
    return function.operation


def end_function(function: ir.Operation, results: Sequence[ir.Value]) -> None:
    with ir.InsertionPoint(body(function)):
        create("func.return", None, results)
    set_signature(function, [value.type for value in results])


def set_signature(function: ir.Operation, results: Sequence[ir.Type]) -> None:
    inputs = [argument.type for argument in body(function).arguments]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, list(results)))


def append_input(function: ir.Operation, name: str, value: ValueType) -> ir.Value:
    names = input_names(function)
    if name in names:
        raise Error(f'there is already an input "{name}"; give that one another name')
    argument = body(function).add_argument(to_mlir(value), function.location)
    set_signature(function, function.attributes["function_type"].value.results)
    set_names(function, [*names, name], [])
    return argument


def set_results(function: ir.Operation, results: Mapping[str, ir.Value]) -> None:
    """Have a finished function return these instead, one at least."""
    terminator(body(function)).erase()
    end_function(function, list(results.values()))
    set_names(function, [], list(results))


def is_graph_function(function: ir.Operation) -> bool:
    """Whether it is one block of graph ops and calls."""
    return len(function.regions[0].blocks) == 1 and all(map(is_graph_level, operations(body(function))))


def is_graph_level(op: ir.Operation) -> bool:
    return op.name.startswith("graph.") or op.name in ("func.call", "func.return") or is_tuple(op)


def function_name(function: ir.Operation) -> str:
    return str(function.attributes["sym_name"].value)


def defined_functions(module: ir.Operation) -> dict[str, ir.Operation]:
    """The functions that have a body, by name."""
    found = [op for op in operations(body(module)) if op.name == "func.func"]
    return {function_name(op): op for op in found if len(op.regions[0].blocks)}


def is_private(function: ir.Operation) -> bool:
    """Only what names it keeps it in the module."""
    return str(function.attributes.get("sym_visibility")) == '"private"'


def make_private(function: ir.Operation) -> None:
    function.attributes["sym_visibility"] = ir.StringAttr.get("private")


def callee_name(call: ir.Operation) -> str:
    return str(call.attributes["callee"].value)


def input_types(function: ir.Operation) -> list[TensorType]:
    return [from_mlir(t) for t in function.attributes["function_type"].value.inputs]


def result_types(function: ir.Operation) -> list[TensorType]:
    return [from_mlir(t) for t in function.attributes["function_type"].value.results]


def set_names(function: ir.Operation, inputs: Sequence[str], results: Sequence[str]) -> None:
    for key, names in ("arg_attrs", inputs), ("res_attrs", results):
        if names:
            entries = [ir.DictAttr.get({_NAME: ir.StringAttr.get(name)}) for name in names]
            function.attributes[key] = ir.ArrayAttr.get(entries)


def input_names(function: ir.Operation) -> list[str]:
    return _names(function, "arg_attrs", "input", len(function.attributes["function_type"].value.inputs))


def result_names(function: ir.Operation) -> list[str]:
    return _names(function, "res_attrs", "output", len(function.attributes["function_type"].value.results))


def _names(function: ir.Operation, key: str, prefix: str, count: int) -> list[str]:
    names = [f"{prefix}{position}" for position in range(count)]
    for position, entry in enumerate(function.attributes.get(key, ())):
        if _NAME in entry and isinstance(entry[_NAME], ir.StringAttr):
            names[position] = entry[_NAME].value
    return names


def fresh_name(stem: str, taken: Collection[str]) -> str:
    name, count = stem, 0
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    return name
