"""Writes out what each op needs at run time, before later passes rewrite the op or fuse it away."""

import numpy as np
from mlir import ir

from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import callee_name
from tilewright.dialects.graph import checks, constants, ops
from tilewright.dialects.graph.declare import Obligations, Requirement
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, nested, operations, producer
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.registry import register
from tilewright.runtime.signature import index_problem
from tilewright.symbolic import Shape, prove_nonnegative


@register("insert-checks")
def insert_checks(module: Module) -> None:
    """Add run-time checks of the sizes and indices that can't be shown to be right."""
    eliminate_dead_code(module)
    defined = functions(module)
    for function in defined.values():
        required: set[Requirement] = set()
        for op in operations(body(function)):
            if op.name == "graph.require":
                required.add(checks.requirement_of(op))
            obligations = _obligations(op, defined)
            with ir.InsertionPoint(op), op.location:
                for requirement in obligations.requirements:
                    if requirement not in required:
                        required.add(requirement)
                        checks.require(requirement)
                if obligations.index_extents:
                    _check_indices(list(op.operands)[-1], obligations.index_extents, module)


def _obligations(op: ir.Operation, defined: dict[str, ir.Operation]) -> Obligations:
    if (declared := ops.declaration(op)) is not None:
        return declared.infer(map(type_of, op.operands), ops.attributes(op))[1]
    if op.name != "func.call" or callee_name(op) not in defined:
        return Obligations()
    # A loop function has no shape rule that would keep a size such as n - 2 from being negative.
    blocks = nested(defined[callee_name(op)], "loop.block")
    sizes = [size for block in blocks for size in type_of(block.result).shape]
    return Obligations([Requirement(0, "<=", size) for size in sizes if not prove_nonnegative(size)])


def _check_indices(indices: ir.Value, extents: Shape, module: Module) -> None:
    source = producer(indices)
    static = [extent for extent in extents if isinstance(extent, int)]
    if source is None or not constants.is_available(source, module.weights) or len(static) < len(extents):
        checks.check_indices(indices, extents)
        return
    columns = constants.contents(source, module.weights).reshape(-1, len(extents)).T
    for column, extent in zip(columns, static, strict=True):
        for index in column[np.logical_or(column < -extent, column >= extent)][:1]:
            raise error_at(ir.Location.current, index_problem(int(index), extent))
