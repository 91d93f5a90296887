"""Gives each op the implementation that suits the target best. Most keep their own definition."""

from collections.abc import Mapping, Sequence

from mlir import ir

from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.graph import ops
from tilewright.dialects.graph.declare import GraphOp
from tilewright.dialects.module import Module, functions
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import nested, replace
from tilewright.errors import Error
from tilewright.passes.graph import blas_matmul
from tilewright.passes.graph.implementations import IMPLEMENTATIONS, LEGALIZATIONS, Implementation
from tilewright.passes.graph.insert_checks import insert_checks
from tilewright.passes.graph.lambda_lift import lambda_lift
from tilewright.passes.lowering.fuse import KERNEL
from tilewright.passes.registry import register
from tilewright.targets import Target

for _each in blas_matmul.MATMULS:
    IMPLEMENTATIONS.add(_each)


@register("select-implementations")
def select_implementations(module: Module, target: Target) -> None:
    """Apply the target's legalize hooks, then replace ops by their implementations of highest priority."""
    known = IMPLEMENTATIONS.libraries(target) | LEGALIZATIONS.libraries(target)
    for library in target.libs:
        if library not in known:
            raise Error(
                f"-libs={library}: no op is implemented with it; there are: {', '.join(sorted(known))}"
            )
    for registry in LEGALIZATIONS, IMPLEMENTATIONS:
        if _sweep(module, target, registry.candidates(target)):
            # The replacements may hold control flow, and ops with requirements of their own.
            lambda_lift(module)
            insert_checks(module)


def _sweep(
    module: Module, target: Target, candidates: Mapping[GraphOp | None, Sequence[Implementation]]
) -> bool:
    """What a replacement builds is not visited, so it may use the op that it replaces."""
    graphs = [function for function in functions(module).values() if KERNEL not in function.attributes]
    found = [
        op
        for function in graphs
        if candidates
        for op in nested(function)
        if ops.declaration(op) in candidates
    ]
    replaced = [_replace(op, module, target, candidates[ops.declaration(op)]) for op in found]
    return any(replaced)


def _replace(op: ir.Operation, module: Module, target: Target, candidates: Sequence[Implementation]) -> bool:
    for candidate in candidates:
        with ir.InsertionPoint(op), op.location, errors_at(op.location):
            value = candidate.build(op, module, target)
            if value is None:
                continue
            if value.type != op.result.type:
                found, wanted = value_type(value), value_type(op.result)
                raise Error(
                    f'"{candidate.name}" gives a {found} for this {candidate.op.name}, not a {wanted}'
                )
        replace(op, value)
        return True
    return False
