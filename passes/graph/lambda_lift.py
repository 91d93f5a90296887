"""Makes every region a function of its own, so that later passes only meet straight-line functions.

What a region uses from outside becomes arguments: values as they are, and symbols as one shape. Constants are
copied in instead, so that they still fold. A loop becomes a function that calls itself last.
"""

from collections.abc import Sequence

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import STRING, SYMBOL
from tilewright.dialects.functions import (
    begin_function,
    callee_name,
    end_function,
    fresh_name,
    function_name,
    make_private,
)
from tilewright.dialects.graph import constants, ops, structure
from tilewright.dialects.graph.scopes import bound_by, used_symbols
from tilewright.dialects.module import Module, functions
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import body, clone, defining_op, nested, operations, producer, replace
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.graph.to_non_dataflow import to_non_dataflow
from tilewright.passes.registry import register
from tilewright.value_types import ShapeType, ValueType, given_symbols, sizes_of

_REGIONS = ("graph.if", "graph.while", "graph.lambda")


@register("lambda-lift")
def lambda_lift(module: Module) -> None:
    """Turn local functions, branches and loops into functions of the module."""
    lift_regions(module, _REGIONS)


def lift_regions(module: Module, kinds: Sequence[str]) -> None:
    """Only the ops of these names."""
    to_non_dataflow(module)
    _copy_recursive_main(module)
    _Lifter(module, kinds).run()
    eliminate_dead_code(module)


def _copy_recursive_main(module: Module) -> None:
    """main writes its results to its caller's memory, after its last call. A copy can end with that call."""
    defined, root = functions(module), module.mlir.operation
    if "main" not in defined or all(callee_name(call) != "main" for call in nested(root, "graph.call")):
        return
    name, copy = fresh_name("main.again", defined), defined["main"].clone(ir.InsertionPoint(module.mlir.body))
    copy.attributes["sym_name"] = STRING.encode(name)
    make_private(copy)
    for call in nested(root, "graph.call"):
        if callee_name(call) == "main":
            call.attributes["callee"] = SYMBOL.encode(name)


class _Lifter:
    def __init__(self, module: Module, kinds: Sequence[str]):
        self._module, self._names, self._kinds = module, set(functions(module)), kinds
        self._pending = [f for f in functions(module).values() if nested(f, *kinds)]

    def run(self) -> None:
        while self._pending:
            self._function = self._pending.pop()
            self._constant: set[ir.Operation] = set()
            self._visit(body(self._function), set())

    def _visit(self, block: ir.Block, outside: set[str]) -> None:
        known = outside | given_symbols(map(value_type, block.arguments))
        for op in operations(block):
            bound = bound_by(op)
            if op.name in self._kinds:
                with ir.InsertionPoint(op), op.location:
                    replace(op, self._lift(op, known))
            elif op.name in _REGIONS:
                for region in op.regions:
                    self._visit(region.blocks[0], known)
            elif op.name in constants.NAMES or (
                ops.declaration(op) and not used_symbols(op) and all(map(self._is_constant, op.operands))
            ):
                self._constant.add(op)
            known |= bound

    def _is_constant(self, value: ir.Value) -> bool:
        return producer(value) in self._constant

    def _lift(self, op: ir.Operation, known: set[str]) -> ir.Value:
        captured, result = self._captures(op, known), value_type(op.result)
        types = [value_type(value) for value in captured]
        if op.name == "graph.if":
            then, otherwise = (self._lift_branch(op, k, captured, types) for k in (0, 1))
            return structure.build(
                "branch",
                result,
                op.operands[0],
                structure.make_tuple(captured),
                then=then,
                otherwise=otherwise,
            )
        if op.name == "graph.while":
            arguments = structure.make_tuple([op.operands[0], *captured])
            return structure.build("call", result, arguments, callee=self._lift_loop(op, captured, types))
        packed = structure.make_tuple(captured)
        itself, *params = body(op).arguments
        function = self._begin("closure", [result, value_type(packed), *map(value_type, params)])
        closure, environment, *arguments = body(function).arguments
        with ir.InsertionPoint(body(function)):
            pairs = [(itself, closure), *zip(params, arguments, strict=True)]
            mapping = dict([*pairs, *zip(captured, structure.elements(environment), strict=True)])
            end_function(function, [self._copy_region(op, 0, mapping)])
        return structure.build("closure", result, packed, callee=function_name(function))

    def _lift_branch(
        self, op: ir.Operation, region: int, captured: list[ir.Value], types: list[ValueType]
    ) -> str:
        function = self._begin(("then", "otherwise")[region], types)
        with ir.InsertionPoint(body(function)):
            mapping = dict(zip(captured, body(function).arguments, strict=True))
            end_function(function, [self._copy_region(op, region, mapping)])
        return function_name(function)

    def _lift_loop(self, op: ir.Operation, captured: list[ir.Value], types: list[ValueType]) -> str:
        function, result = (
            self._begin("loop", [value_type(body(op).arguments[0]), *types]),
            value_type(op.result),
        )
        state, *arguments = body(function).arguments
        outside = dict(zip(captured, arguments, strict=True))
        with ir.InsertionPoint(body(function)):
            condition = self._copy_region(op, 0, {**outside, body(op, 0).arguments[0]: state})
            branch = defining_op(structure.build("if", result, condition))
            end_function(function, [branch.result])
        with ir.InsertionPoint(structure.add_region_block(branch, 0)):
            following = self._copy_region(op, 1, {**outside, body(op, 1).arguments[0]: state})
            again = structure.make_tuple([following, *arguments])
            structure.end_region(structure.build("call", result, again, callee=function_name(function)))
        with ir.InsertionPoint(structure.add_region_block(branch, 1)):
            structure.end_region(state)
        return function_name(function)

    def _begin(self, role: str, params: Sequence[ValueType]) -> ir.Operation:
        stem = function_name(self._function).partition(".")[0]
        self._names.add(name := fresh_name(f"{stem}.{role}", self._names))
        with ir.InsertionPoint(self._module.mlir.body):
            self._pending.append(function := begin_function(name, params, private=True))
        return function

    def _captures(self, op: ir.Operation, known: set[str]) -> list[ir.Value]:
        inside = nested(op)[1:]
        arguments = [
            value for each in (op, *inside) for region in each.regions for value in region.blocks[0].arguments
        ]
        defined = {*arguments, *(result for each in inside for result in each.results)}
        used = [value for each in inside for value in each.operands if value not in defined]
        values = [value for value in dict.fromkeys(used) if not self._is_constant(value)]
        needed = set().union(
            *map(used_symbols, inside), *(sym.symbol_names(*sizes_of(value_type(v))) for v in arguments)
        )
        if names := sorted(needed & known - given_symbols(map(value_type, values))):
            values.append(structure.build("shape", ShapeType(tuple(map(sym.symbol, names)))))
        return values

    def _copy_region(self, op: ir.Operation, region: int, mapping: dict[ir.Value, ir.Value]) -> ir.Value:
        steps = operations(body(op, region))
        pending = [value for step in steps for inner in nested(step) for value in inner.operands]
        while pending:
            value = pending[-1]
            if value in mapping or not self._is_constant(value):
                pending.pop()
            elif missing := [operand for operand in defining_op(value).operands if operand not in mapping]:
                pending += missing
            else:
                clone(defining_op(value), mapping)
        for step in steps[:-1]:
            clone(step, mapping)
        return mapping[steps[-1].operands[0]]
