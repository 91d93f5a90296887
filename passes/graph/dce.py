"""Dead code elimination. Upstream's never removes an op declared in IRDL."""

from mlir import ir

from tilewright.dialects.functions import callee_name
from tilewright.dialects.graph import constants, ops
from tilewright.dialects.module import Module, functions
from tilewright.dialects.walk import body, is_unused, nested, operations
from tilewright.passes.registry import register


def is_pure(op: ir.Operation) -> bool:
    return op.name in (*constants.NAMES, "loop.block", "loop.symbol") or ops.declaration(op) is not None


@register("graph-dce")
def eliminate_dead_code(module: Module) -> None:
    """Remove the graph ops, blocks and private functions that nothing uses."""
    for function in functions(module).values():
        for op in reversed(operations(body(function))):
            if is_pure(op) and is_unused(op):
                op.erase()
    while unused := _unused_functions(module):
        for function in unused:
            function.erase()


def _unused_functions(module: Module) -> list[ir.Operation]:
    used = {"main", *map(callee_name, nested(module.mlir.operation, "func.call"))}
    used |= {op.attributes["value"].value for op in nested(module.mlir.operation, "func.constant")}
    return [
        function
        for name, function in functions(module).items()
        if str(function.attributes.get("sym_visibility")) == '"private"' and name not in used
    ]
