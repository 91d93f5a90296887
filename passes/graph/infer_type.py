"""Type inference, for text whose author left the shapes out."""

from tilewright.dialects.graph.infer import infer_types
from tilewright.dialects.module import Module
from tilewright.passes.registry import register


@register("infer-type")
def infer_type(module: Module) -> None:
    """Give each result that is written as tensor<*xT> its shape.

    Such IR is valid if it is valid with the inferred types. `compile` and every pipeline infer them first.
    """
    infer_types(module.mlir.operation)
