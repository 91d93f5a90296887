"""Dead code elimination. Upstream's never removes an op declared in IRDL."""

from mlir import ir

from tilewright.dialects.functions import is_graph_function, is_private
from tilewright.dialects.graph import constants, ops, structure
from tilewright.dialects.module import Module, functions
from tilewright.dialects.walk import body, is_unused, nested, operations
from tilewright.passes.graph.call_graph import references
from tilewright.passes.registry import register


def is_pure(op: ir.Operation) -> bool:
    removable = (*constants.NAMES, *structure.PURE, "loop.block", "loop.symbol", "graph.call_dps")
    if op.name == structure.TUPLE or op.name == "graph.call_extern":
        return structure.IMPURE not in op.attributes
    return op.name in removable or ops.declaration(op) is not None


@register("graph-dce")
def eliminate_dead_code(module: Module) -> None:
    """Remove the graph ops, blocks and private functions that nothing uses."""
    for function in functions(module).values():
        for op in reversed(nested(function) if is_graph_function(function) else operations(body(function))):
            if is_pure(op) and is_unused(op):
                op.erase()
    for function in _unused_functions(module):
        function.erase()


def _unused_functions(module: Module) -> list[ir.Operation]:
    defined = functions(module)
    used = {name for name in defined if name == "main" or not is_private(defined[name])}
    pending = list(used)
    while pending:
        found = set(references(defined[pending.pop()]))
        pending += (new := found & defined.keys() - used)
        used |= new
    return [function for name, function in defined.items() if name not in used]
