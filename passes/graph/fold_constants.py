"""Constant folding. It compiles and runs the ops, so a folded value can't differ from a computed one."""

from mlir import ir

from tilewright.backend.evaluate import evaluate_constants
from tilewright.dialects.graph import constants
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, operations, producer, users
from tilewright.passes.graph.constant_values import constant_values
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.registry import register
from tilewright.symbolic import prove_less

# An op that makes more than this, and more than its operands many times over, is cheaper to run than to keep.
_SMALL_BYTES = 1 << 20
_GROWTH = 64


@register("fold-constants")
def fold_constants(module: Module) -> None:
    """Replace what depends only on constants by its value. This is also what packs the weights."""
    eliminate_dead_code(module)
    for function in functions(module).values():
        values = constant_values(function, lambda op: constants.is_missing(op, module.weights) or _grows(op))
        known = set(map(producer, values))
        wanted = [
            op
            for op in operations(body(function))
            if op in known and op.name not in constants.NAMES and not known.issuperset(users(op.result))
        ]
        for op, array in zip(wanted, evaluate_constants(module, [op.result for op in wanted]), strict=True):
            with ir.InsertionPoint(op), op.location:
                op.result.replace_all_uses_with(constants.constant(array, module.weights))
    eliminate_dead_code(module)


def _grows(op: ir.Operation) -> bool:
    read = sum(type_of(operand).nbytes for operand in op.operands)
    is_computed = op.name not in constants.NAMES
    return is_computed and prove_less(_SMALL_BYTES + _GROWTH * read, type_of(op.result).nbytes)
