"""Opens dataflow blocks. They only promise purity, which later passes read off each op."""

from tilewright.dialects.graph import structure
from tilewright.dialects.module import Module
from tilewright.dialects.walk import body, nested, operations, replace
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.graph.to_a_normal_form import forward_elements
from tilewright.passes.registry import register


@register("to-non-dataflow")
def to_non_dataflow(module: Module) -> None:
    """Move the ops of each dataflow block out of it."""
    for block in reversed(nested(module.mlir.operation, "graph.dataflow")):
        for op in operations(body(block))[:-1]:
            op.move_before(block)
        replace(block, structure.yielded(block))
    forward_elements(module)
    eliminate_dead_code(module)
