"""Outlines each group of ops that share a kernel as a private function."""

from collections.abc import Hashable

from mlir import ir

from tilewright.dialects.functions import (
    begin_function,
    end_function,
    fresh_name,
    function_name,
    is_graph_function,
)
from tilewright.dialects.graph import ops
from tilewright.dialects.graph.contraction import matmul_packed
from tilewright.dialects.graph.declare import OPS, Kind
from tilewright.dialects.graph.movement import broadcast_to, reshape, transpose
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import body, clone, create, is_unused, operations, producer, terminator
from tilewright.passes.lowering.aliases import direct_results, main_symbols, viewed
from tilewright.passes.lowering.partition import is_scalar, partition, would_be_gathered
from tilewright.passes.lowering.variants import separate_sides
from tilewright.passes.registry import register
from tilewright.value_types import is_direct

KERNEL = "graph.kernel"
_WRITERS = ("func.call", "graph.call_dps", "graph.call_extern", "graph.alloc")


@register("fuse")
def fuse(module: Module) -> None:
    """Group graph ops into kernels by their kinds. Equal kernels become one function."""
    outliner = _Outliner(module)
    for function in functions(module).values():
        block = body(function)
        if KERNEL in function.attributes or not is_graph_function(function):
            continue
        separate_sides(function)
        if function_name(function) == "main":
            _copy_shared_results(function)
        _give_products_their_own_views(block)
        for members in partition(operations(block)):
            outliner.outline(members)
        for op in operations(block):
            if op.name == "graph.constant" and is_unused(op):
                op.erase()


def _give_products_their_own_views(block: ir.Block) -> None:
    """Only a value that one kernel uses is fused, and a product reads a small transpose as it lies."""
    for op in operations(block):
        if ops.declaration(op) is transpose:
            uses = [(use.owner.operation, use.operand_number) for use in op.result.uses]
            if all(
                ops.declaration(user) is matmul_packed and number == 0 and not would_be_gathered(op, user)
                for user, number in uses
            ):
                for user, _ in uses[1:]:
                    user.operands[0] = op.clone(ir.InsertionPoint(user)).result


def _copy_shared_results(main: ir.Operation) -> None:
    """Each result that goes to the caller's memory needs a kernel of its own to fill that."""
    end, symbols, claimed = terminator(body(main)), main_symbols(main), set()
    for position, value in direct_results(main).items():
        source = viewed(value)
        op = producer(source)
        is_written = op is not None and (op.name in OPS or op.name in _WRITERS)
        if (
            not is_written
            or source in claimed
            or not is_direct(value_type(source), symbols)
            or _is_matched(value)
        ):
            with ir.InsertionPoint(end), end.location:
                end.operands[position] = broadcast_to(value, shape=type_of(value).shape)
        claimed.add(source)


def _is_matched(value: ir.Value) -> bool:
    """Its size is then only checked after it has been written."""
    while (view := ops.produced_by(value, reshape)) is not None:
        value = view.operands[0]
    return bool(value != viewed(value))


class _Outliner:
    def __init__(self, module: Module):
        self._module = module
        self._names = {
            op.attributes["sym_name"].value
            for op in operations(module.mlir.body)
            if "sym_name" in op.attributes
        }
        self._kernels: dict[Hashable, str] = {}

    def outline(self, members: list[ir.Operation]) -> None:
        root, inner = members[-1], {op.result for op in members}
        outer = list(dict.fromkeys(value for op in members for value in op.operands if value not in inner))
        inputs = [value for value in outer if not is_scalar(value)]
        contents = [producer(value) for value in outer if value not in inputs] + members
        lead = next((op for op in members if OPS[op.name].kind in (Kind.REDUCTION, Kind.ANCHOR)), root)
        with ir.Location.fused([op.location for op in (lead, *members)]):
            key = _structure(inputs, contents)
            if key not in self._kernels:
                self._kernels[key] = self._define(inputs, contents)
            with ir.InsertionPoint(root):
                callee = ir.FlatSymbolRefAttr.get(self._kernels[key])
                root.result.replace_all_uses_with(
                    create("func.call", root.result.type, inputs, callee=callee)
                )
        for op in reversed(members):
            op.erase()

    def _define(self, inputs: list[ir.Value], contents: list[ir.Operation]) -> str:
        words = dict.fromkeys(OPS[op.name].name for op in contents if op.name in OPS)
        name = fresh_name("_".join(["fused", *list(words)[:4]]), self._names)
        self._names.add(name)
        with ir.InsertionPoint(self._module.mlir.body):
            function = begin_function(name, [type_of(value) for value in inputs], private=True)
        function.attributes[KERNEL] = ir.UnitAttr.get()
        mapping = dict(zip(inputs, body(function).arguments, strict=True))
        with ir.InsertionPoint(body(function)):
            copies = [clone(op, mapping) for op in contents]
        end_function(function, [copies[-1].result])
        return name


def _structure(inputs: list[ir.Value], contents: list[ir.Operation]) -> Hashable:
    number = {value: index for index, value in enumerate([*inputs, *(op.result for op in contents)])}
    steps = [(op.name, *map(number.get, op.operands), *op.attributes.items()) for op in contents]
    return (*(value.type for value in inputs), *steps)
