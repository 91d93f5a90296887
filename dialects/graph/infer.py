"""Gives types to the results that a text leaves open, as `tensor<*xf32>`."""

from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from mlir import ir

from tilewright.dialects.diagnostics import error_at, errors_at
from tilewright.dialects.functions import function_name, is_graph_level, set_signature
from tilewright.dialects.graph import ops, structure
from tilewright.dialects.graph.arrivals import joined_type, result_of_call
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.verify_structure import expect_arguments, expect_type
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import from_mlir, signature_of, to_mlir, value_type
from tilewright.dialects.walk import body, nested, operations, terminator
from tilewright.errors import Error
from tilewright.value_types import FunctionType, TupleType, ValueType, map_sizes


@lru_cache(maxsize=1 << 12)
def _is_open(written: ir.Type) -> bool:
    if isinstance(written, ir.TupleType):
        return any(map(_is_open, _parts(written)))
    return isinstance(written, ir.UnrankedTensorType)


def _parts(whole: ir.Type) -> list[ir.Type]:
    return [whole.get_type(k) for k in range(whole.num_types)]


def _is_untyped(op: ir.Operation) -> bool:
    return any(map(_is_open, op.results.types)) and is_graph_level(op)


def has_open_types(root: ir.Operation) -> bool:
    return any(map(_is_untyped, nested(root)))


def infer_types(module: ir.Operation) -> None:
    """It takes only MLIR's own checks for granted, since our verifier needs the types."""
    defined = {function_name(op): op for op in operations(body(module)) if op.name == "func.func"}
    pending = {name: function for name, function in defined.items() if has_open_types(function)}
    waits = {
        name: [
            callee
            for op in nested(function)
            for callee in structure.referenced_functions(op)
            if callee in pending
            and any(map(_is_open, defined[callee].attributes["function_type"].value.results))
        ]
        for name, function in pending.items()
    }
    try:
        order = list(TopologicalSorter(waits).static_order())
    except CycleError as cycle:
        name = cycle.args[1][0]
        raise error_at(defined[name].location, f"@{name} calls itself, so write its result type") from None
    for function in map(defined.__getitem__, order):
        _infer_block(body(function), defined)
        set_signature(function, [value.type for value in terminator(body(function)).operands])
    for op in filter(_is_untyped, nested(module)):
        raise error_at(op.location, "a type can only be left open in a function of graph ops")


def _infer_block(block: ir.Block, defined: dict[str, ir.Operation]) -> None:
    for op in filter(is_graph_level, operations(block)):
        for region in op.regions:
            _infer_block(region.blocks[0], defined)
        if _is_untyped(op):
            with errors_at(op.location), ir.InsertionPoint(op):
                for result, found in zip(op.results, _result_types(op, defined), strict=True):
                    expect(
                        _fits(found, result.type),
                        f"{op.name} gives {from_mlir(found)} here, not {result.type}",
                    )
                    result.set_type(found)


def _fits(found: ir.Type, written: ir.Type) -> bool:
    if isinstance(written, ir.UnrankedTensorType):
        return isinstance(found, ir.RankedTensorType) and found.element_type == written.element_type
    if isinstance(written, ir.TupleType) and isinstance(found, ir.TupleType):
        return found.num_types == written.num_types and all(map(_fits, _parts(found), _parts(written)))
    return bool(found == written)


def _result_types(op: ir.Operation, defined: dict[str, ir.Operation]) -> list[ir.Type]:
    if op.name == "func.call":
        return list(_callee(op, defined).attributes["function_type"].value.results)
    return [to_mlir(_result_type(op, defined))]


def _result_type(op: ir.Operation, defined: dict[str, ir.Operation]) -> ValueType:
    if (declared := ops.declaration(op)) is not None:
        return declared.infer(map(type_of, op.operands), ops.attributes(op))[0]
    operands = tuple(map(value_type, op.operands))
    match op.name, operands:
        case structure.TUPLE, _:
            return TupleType(operands)
        case "graph.constant", _:
            return from_mlir(op.attributes["value"].type)
        case "graph.get", [TupleType(fields)] if 0 <= (index := op.attributes["index"].value) < len(fields):
            return fields[int(index)]
        case "graph.dataflow", _:
            return _yielded(op, 0)
        case "graph.if", _:
            return _join(_yielded(op, 0), _yielded(op, 1))
        case "graph.call" | "graph.call_dps", [TupleType(arguments)]:
            return _applied(signature_of(_callee(op, defined)), arguments)
        case "graph.invoke", [FunctionType() as signature, TupleType(arguments)]:
            return _applied(signature, arguments)
    raise Error(f"the type of this {op.name} doesn't follow from its operands: write it out")


def _callee(op: ir.Operation, defined: dict[str, ir.Operation]) -> ir.Operation:
    name = str(op.attributes["callee"].value)
    expect(name in defined, f"there is no function @{name}")
    return defined[name]


def _yielded(op: ir.Operation, region: int) -> ValueType:
    values = terminator(body(op, region)).operands
    expect(len(values) == 1, f"each region of {op.name} must yield one value")
    return value_type(values[0])


def _join(a: ValueType, b: ValueType) -> ValueType:
    expect_type("each branch", *(map_sizes(each, lambda _: 0) for each in (b, a)))
    return joined_type(a, b)


def _applied(signature: FunctionType, arguments: tuple[ValueType, ...]) -> ValueType:
    expect_arguments("the function", arguments, signature.params)
    return result_of_call(signature, arguments)
