"""Common subexpression elimination. Upstream's never merges ops declared in IRDL."""

from collections.abc import Hashable

from mlir import ir

from tilewright.dialects.functions import is_graph_level
from tilewright.dialects.graph import checks
from tilewright.dialects.module import Module, functions
from tilewright.dialects.walk import body, operations
from tilewright.passes.graph.dce import is_pure
from tilewright.passes.registry import register


@register("graph-cse")
def eliminate_common_subexpressions(module: Module) -> None:
    """Merge graph ops that have the same operands and attributes."""
    for function in functions(module).values():
        seen: dict[Hashable, ir.Operation] = {}
        for op in operations(body(function)):
            if len(op.regions) or not (op.name in checks.NAMES or (is_graph_level(op) and is_pure(op))):
                continue
            types = tuple(result.type for result in op.results)
            first = seen.setdefault((op.name, tuple(op.operands), tuple(op.attributes.items()), types), op)
            if first is not op:
                for result, earlier in zip(op.results, first.results, strict=True):
                    result.replace_all_uses_with(earlier)
                op.erase()
