"""Turns closures into values of data types, so that the gradient of a closure is that of what it captures.

All closures of one function type share a data type, with a constructor for each piece of code.
"""

from dataclasses import replace as changed
from functools import partial

from mlir import ir

from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import callee_name, fresh_name, is_graph_function, set_signature
from tilewright.dialects.graph import control, structure
from tilewright.dialects.graph.arrivals import with_fresh_sizes
from tilewright.dialects.module import Module, functions
from tilewright.dialects.value_types import data_types, define_data_type, signature_of, to_mlir, value_type
from tilewright.dialects.walk import body, nested, replace, terminator
from tilewright.value_types import DataType, FunctionType, TupleType, ValueType, map_sizes, may_be


def _without_sizes(value: ValueType) -> ValueType:
    if isinstance(value, FunctionType):
        return FunctionType(tuple(map(_without_sizes, value.params)), _without_sizes(value.result))
    if isinstance(value, TupleType):
        return TupleType(tuple(map(_without_sizes, value.fields)))
    return map_sizes(value, lambda _: 0)


def remove_closures(module: Module) -> None:
    """Lambdas have to be lifted first."""
    root = module.mlir.operation
    if nested(root, "graph.closure", "graph.invoke"):
        _Converter(module).run()


class _Converter:
    def __init__(self, module: Module):
        self._module, self._root = module, module.mlir.operation
        self._written = data_types(self._root)
        self._data: dict[ValueType, DataType] = {}

    def _converted(self, value: ValueType) -> ValueType:
        if isinstance(value, TupleType):
            return TupleType(tuple(map(self._converted, value.fields)))
        if not isinstance(value, FunctionType):
            return value
        if (key := _without_sizes(value)) not in self._data:
            taken = {*self._written, *(data.name for data in self._data.values())}
            self._data[key] = DataType(fresh_name("Closure", taken))
        return self._data[key]

    def run(self) -> None:
        graphs = {name: f for name, f in functions(self._module).items() if is_graph_function(f)}
        # What a call can reach is decided by the function types, while they are still there.
        signatures = {callee_name(op): value_type(op.result) for op in nested(self._root, "graph.closure")}
        calls = [(op, self._callees(op, signatures)) for op in nested(self._root, "graph.invoke")]
        for function in graphs.values():
            for op in nested(function):
                for value in *op.results, *(v for region in op.regions for v in region.blocks[0].arguments):
                    value.set_type(to_mlir(self._converted(value_type(value))))
            set_signature(function, [value.type for value in terminator(body(function)).operands])
        captures = {name: signature_of(graphs[name]).params[1] for name in signatures}
        for op in nested(self._root, "graph.closure"):
            with ir.InsertionPoint(op), op.location:
                replace(op, control.construct(value_type(op.result), callee_name(op), op.operands[0]))
        for op, names in calls:
            with ir.InsertionPoint(op), op.location:
                replace(op, _dispatch(op, [(name, captures[name]) for name in names]))
        self._define_types({name: (signatures[name], captures[name]) for name in signatures})

    def _callees(self, call: ir.Operation, signatures: dict[str, ValueType]) -> list[str]:
        wanted = FunctionType(value_type(call.operands[1]).fields, value_type(call.result))  # type: ignore[union-attr]
        if found := [name for name, signature in signatures.items() if may_be(signature, wanted)]:
            return found
        raise error_at(
            call.location, "can't differentiate this call: the module makes no function of its type"
        )

    def _define_types(self, closures: dict[str, tuple[ValueType, ValueType]]) -> None:
        for op in nested(self._root, "graph.type"):
            op.erase()
        kept = [
            changed(
                data, constructors={k: tuple(map(self._converted, f)) for k, f in data.constructors.items()}
            )
            for data in self._written.values()
        ]
        for name, (signature, captures) in closures.items():
            self._data[_without_sizes(signature)].constructors[name] = (captures,)
        with ir.InsertionPoint.at_block_begin(self._module.mlir.body):
            for data in *kept, *self._data.values():
                define_data_type(changed(data, constructors=data.constructors or {"Never": ()}))


def _dispatch(call: ir.Operation, callees: list[tuple[str, ValueType]]) -> ir.Value:
    (closure, arguments), result, (name, captures) = call.operands, value_type(call.result), callees[0]

    def first() -> ir.Value:
        held = control.fields_of(closure, name, [with_fresh_sizes(captures)])
        packed = structure.make_tuple([closure, *held, *structure.elements(arguments)])
        return structure.build("call", result, packed, callee=name)

    if len(callees) == 1:
        return first()
    return control.branch(
        control.is_made_by(closure, name), result, first, partial(_dispatch, call, callees[1:])
    )
