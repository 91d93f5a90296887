"""Keeps the effect of `torch.no_grad()` blocks through PyTorch's decompositions, which inline them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import fx
from torch.export import ExportedProgram

from tilewright.frontends.torch.survey import op_name


@contextmanager
def detaching(program: ExportedProgram) -> Iterator[None]:
    """What leaves such a block is detached. The program is as it was afterwards."""
    with ExitStack() as stack:
        for part in program.graph_module.modules():
            for node in part.graph.nodes if isinstance(part, fx.GraphModule) else ():
                if op_name(node.target) == "higher_order.wrap_with_set_grad_enabled" and not node.args[0]:
                    stack.enter_context(_with_results_detached(part.get_submodule(node.args[1].target)))
        yield


@contextmanager
def _with_results_detached(block: fx.GraphModule) -> Iterator[None]:
    end, added = block.graph.output_node(), []
    before = end.args

    def detached(result: fx.Node) -> fx.Node:
        if not isinstance(result.meta.get("val"), torch.Tensor):
            return result
        added.append(node := block.graph.call_function(torch.ops.aten.detach.default, (result,)))
        node.meta.update(result.meta)
        return node

    with block.graph.inserting_before(end):
        end.args = fx.map_arg(before, detached)
    try:
        block.recompile()
        yield
    finally:
        end.args = before
        for node in added:
            block.graph.erase_node(node)
        block.recompile()
