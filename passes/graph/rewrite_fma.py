"""Fused multiply-adds. No pipeline asks for them, since they change how floats round."""

from mlir import ir

from tilewright.dialects.graph import ops
from tilewright.dialects.graph.elementwise import ewise_fma, multiply
from tilewright.dialects.module import Module
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import nested, replace, users
from tilewright.passes.graph.specialize import conform
from tilewright.passes.registry import register


@register("rewrite-fma")
def rewrite_fma(module: Module) -> None:
    """Turn a*b + c and c + a*b into graph.ewise_fma, where nothing else needs the product."""
    for add in nested(module.mlir.operation, "graph.add"):
        left, right = add.operands
        for term, other in (left, right), (right, left):
            product = ops.produced_by(term, multiply)
            # A product from outside a loop must not move into it.
            if product is not None and len(users(term)) == 1 and product.parent == add.parent:
                with ir.InsertionPoint(add), add.location:
                    replace(add, conform(ewise_fma(*product.operands, other), value_type(add.result)))
                product.erase()
                break
