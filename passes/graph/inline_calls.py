"""Inlining. Upstream's inliner refuses ops declared in IRDL."""

from mlir import ir

from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import callee_name, is_graph_function
from tilewright.dialects.module import Module, functions
from tilewright.dialects.walk import body, clone, operations
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.registry import register


@register("inline-calls")
def inline_calls(module: Module) -> None:
    """Replace each call of a graph function, fused kernels included, by that function's ops."""
    graphs = {name: function for name, function in functions(module).items() if is_graph_function(function)}
    for name, function in graphs.items():
        # Each op goes with the functions that it came through, which it must not call again.
        pending = [(op, {name}) for op in operations(body(function))]
        while pending:
            op, callers = pending.pop()
            if op.name != "func.call" or (callee := callee_name(op)) not in graphs:
                continue
            if callee in callers:
                raise error_at(op.location, f"@{callee} calls itself, and a graph has no way to end that")
            pending += [(copy, callers | {callee}) for copy in _inline(op, graphs[callee])]
    eliminate_dead_code(module)


def _inline(call: ir.Operation, callee: ir.Operation) -> list[ir.Operation]:
    *steps, end = operations(body(callee))
    mapping = dict(zip(body(callee).arguments, call.operands, strict=True))
    with ir.InsertionPoint(call):
        copies = [clone(op, mapping) for op in steps]
    for result, returned in zip(call.results, end.operands, strict=True):
        result.replace_all_uses_with(mapping[returned])
    call.erase()
    return copies
