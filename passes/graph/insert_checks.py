"""Writes out what each op needs at run time, before later passes rewrite the op or fuse it away."""

import numpy as np
from mlir import ir

from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.graph import checks, constants, ops
from tilewright.dialects.graph.declare import Requirement
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, operations, producer
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.registry import register
from tilewright.runtime.signature import index_problem
from tilewright.symbolic import Shape


@register("insert-checks")
def insert_checks(module: Module) -> None:
    """Add run-time checks of the sizes and indices that can't be shown to be right."""
    eliminate_dead_code(module)
    for function in functions(module).values():
        required: set[Requirement] = set()
        for op in operations(body(function)):
            if op.name == "graph.require":
                required.add(checks.requirement_of(op))
            if (declared := ops.declaration(op)) is None:
                continue
            _, obligations = declared.infer(map(type_of, op.operands), ops.attributes(op))
            with ir.InsertionPoint(op), op.location:
                for requirement in obligations.requirements:
                    if requirement not in required:
                        required.add(requirement)
                        checks.require(requirement)
                if obligations.index_extents:
                    _check_indices(list(op.operands)[-1], obligations.index_extents, module)


def _check_indices(indices: ir.Value, extents: Shape, module: Module) -> None:
    source = producer(indices)
    known = source is not None and constants.is_available(source, module.weights)
    if not known or not all(isinstance(extent, int) for extent in extents):
        checks.check_indices(indices, extents)
        return
    columns = constants.contents(source, module.weights).reshape(-1, len(extents)).T
    for column, extent in zip(columns, extents, strict=True):
        assert isinstance(extent, int)
        for index in column[np.logical_or(column < -extent, column >= extent)][:1]:
            raise error_at(ir.Location.current, index_problem(int(index), extent))
