"""Calls out of the graph, and shapes as values."""

from typing import Any

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.context import mlir_context
from tilewright.dialects.functions import fresh_name, make_private
from tilewright.dialects.graph import structure
from tilewright.dialects.loop.analysis import kernel_symbols
from tilewright.dialects.loop.ops import has_blocks, is_lowered
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import signature_of, value_type
from tilewright.errors import Error
from tilewright.graph.builder import Builder
from tilewright.graph.expr import Expr, as_dims, as_expr, operator
from tilewright.graph.types import checked_types
from tilewright.tensor_type import TensorType
from tilewright.value_types import ShapeType, TupleType, ValueType, map_sizes, unify

NOTHING = TupleType(())


def loop_function(kernel: Module, taker: str) -> ir.Operation:
    found = list(functions(kernel).values()) if isinstance(kernel, Module) else []
    if len(found) != 1 or not (has_blocks(found[0]) or is_lowered(found[0])):
        raise Error(f"{taker} takes a module of one loop function, from loop.function or Schedule.mod")
    return found[0]


def call_dps(kernel: Module, *arguments: Any) -> Expr:
    """Call the one loop function of a module, scheduled or not. Its symbols are read off the arguments."""
    with mlir_context():
        loop_function(kernel, "call_dps")

    def emit(bb: Builder) -> ir.Value:
        (function,) = functions(kernel).values()
        signature = signature_of(function)
        packed = bb._arguments("the loop function", arguments, signature.params)
        sizes = unify(signature.params, [value_type(value) for value in packed.owner.operands])
        for name in kernel_symbols(function):
            if sym.symbol(name) not in sizes:
                raise Error(f"the loop function's size {name} is not a plain dimension of any of its inputs")
        result = map_sizes(signature.result, lambda size: sym.substitute(size, sizes))
        return structure.build("call_dps", result, packed, callee=_add_kernel(bb, function))

    return Expr("call_dps", (), emit)


def _add_kernel(bb: Builder, function: ir.Operation) -> str:
    if (text := str(function)) not in bb._kernels:
        name = fresh_name("kernel", {*functions(bb._module), *bb._functions})
        copy = function.clone(ir.InsertionPoint(bb._module.mlir.body))
        copy.attributes["sym_name"] = ir.StringAttr.get(name)
        make_private(copy)
        bb._kernels[text] = name
    return bb._kernels[text]


def call_extern(name: str, *arguments: Any, result: ValueType = NOTHING, pure: bool = False) -> Expr:
    """Call what `register_extern` has by that name when the module is compiled.

    The arguments are tensors, and `result` is the type of a tensor or a tuple of them. Only a `pure` call,
    whose results depend on its arguments alone, can stand in a dataflow block.
    """

    def emit(_: Builder, *values: ir.Value) -> ir.Value:
        (written,) = checked_types([result])
        for each in (
            *map(value_type, values),
            *(written.fields if isinstance(written, TupleType) else [written]),
        ):
            if not isinstance(each, TensorType):
                raise Error(f"an external function only takes and gives tensors, not {each}")
        return structure.call_extern(str(name), values, written, pure)

    return Expr("call_extern", [as_expr(each) for each in arguments], emit, {"name": name})


@operator
def shape(*sizes: Any) -> ir.Value:
    """A shape as a value."""
    dims = as_dims(sizes)
    TensorType(dims, "bool")  # It refuses what no shape can be.
    return structure.build("shape", ShapeType(dims))


@operator
def shape_of(x: ir.Value) -> ir.Value:
    return structure.build("shape", ShapeType(type_of(x).shape))


@operator
def tensor_to_shape(sizes: ir.Value) -> ir.Value:
    """The shape whose sizes are the elements of an int64 scalar or vector. Name them with `match_shape`."""
    tensor = type_of(sizes)
    if tensor.dtype != "int64" or tensor.rank > 1 or not isinstance(tensor.size, int) or tensor.size > 64:
        raise Error(
            f"a shape is made from an int64 scalar or a short vector of static length, not a {tensor}"
        )
    result = ShapeType(tuple(structure.fresh_symbol() for _ in range(tensor.size)))
    return structure.build("tensor_to_shape", result, sizes)
