"""Ops of a module as expressions. They hold no handle to the IR, so users can keep them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mlir import ir

from tilewright.dialects.diagnostics import describe
from tilewright.dialects.graph import constants, ops, structure
from tilewright.dialects.graph.declare import GraphOp
from tilewright.dialects.graph.reflection import attribute_kinds
from tilewright.dialects.module import Module
from tilewright.dialects.walk import defining_op
from tilewright.errors import Error
from tilewright.graph.builder import Builder
from tilewright.graph.expr import Expr, Var
from tilewright.value_types import TupleType, ValueType


class Node(Expr):
    """An op that is in a module. `var` is its result, or None if it doesn't have just one.

    Used in another expression it stands for that result. `with_args` makes a new op.
    """

    args: tuple[Var, ...]

    def __init__(self, op: ir.Operation, module: Module, args: Sequence[Var], var: Var | None):
        super().__init__(_name(op), args, self._rebuild, _attributes(op, module))
        self.var, self.location = var, describe(op.location)
        self._declared: GraphOp | None = ops.declaration(op)

    @property
    def type(self) -> ValueType:
        return TupleType(()) if self.var is None else self.var.type

    def _rebuild(self, bb: Builder, *operands: ir.Value) -> ir.Value:
        if self._declared is not None:
            return self._declared(*operands, **self.attrs)
        if self.op == "constant" and "value" in self.attrs:
            return constants.constant(self.attrs["value"], bb._module.weights)
        if self.op == "tuple":
            return structure.make_tuple(operands)
        if self.op == "get":
            return structure.get(operands[0], self.attrs["index"])
        if self.var is None or self not in bb._scope.values:
            raise Error(
                f"this {self.op} can only be copied by the mutator that found it, and if it has a result"
            )
        copy = defining_op(bb._scope.values[self]).clone().operation
        for position, operand in enumerate(operands):
            copy.operands[position] = operand
        return copy.result


def _name(op: ir.Operation) -> str:
    if op.name in constants.NAMES:
        return "constant"
    return "tuple" if structure.is_tuple(op) else str(op.name).removeprefix("graph.")


def _attributes(op: ir.Operation, module: Module) -> dict[str, Any]:
    if constants.is_available(op, module.weights):
        return {"value": constants.contents(op, module.weights)}
    if op.name == "func.call":
        return {"callee": op.attributes["callee"].value}
    found = {key: kind.decode(op.attributes[key]) for key, kind in attribute_kinds(op).items()}
    return found | ({"pure": structure.IMPURE not in op.attributes} if op.name == "graph.call_extern" else {})
