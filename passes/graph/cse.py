"""Common subexpression elimination. Upstream's never merges ops declared in IRDL."""

from collections.abc import Hashable

from mlir import ir

from tilewright.dialects.module import Module, functions
from tilewright.dialects.walk import body, operations
from tilewright.passes.registry import register


@register("graph-cse")
def eliminate_common_subexpressions(module: Module) -> None:
    """Merge graph ops that have the same operands and attributes."""
    for function in functions(module).values():
        seen: dict[Hashable, ir.Operation] = {}
        for op in operations(body(function)):
            if not op.name.startswith("graph."):
                continue
            types = tuple(result.type for result in op.results)
            first = seen.setdefault((op.name, tuple(op.operands), tuple(op.attributes.items()), types), op)
            if first is not op:
                for result, earlier in zip(op.results, first.results, strict=True):
                    result.replace_all_uses_with(earlier)
                op.erase()
