"""Keeps a graph's last views in PyTorch, so that its results share memory just as they do in eager mode."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from torch import fx

from tilewright.frontends.torch.survey import is_arithmetic, viewed_node


def with_views_outside(
    graph: fx.GraphModule, compiled: Callable[[list[fx.Node]], Callable[..., Sequence[Any]]]
) -> Callable[..., Any]:
    """A function like the graph. `compiled(nodes)` computes some nodes from all the graph's arguments."""
    placeholders = graph.graph.find_nodes(op="placeholder")
    kept: set[fx.Node] = set()
    results: dict[fx.Node, None] = {}
    pending = list(graph.graph.output_node().all_input_nodes)
    while pending:
        node = pending.pop()
        if node.op != "placeholder" and (viewed_node(node) is not None or _is_python(node)):
            pending += [] if node in kept else node.all_input_nodes
            kept.add(node)
        elif node.op != "placeholder":
            results[node] = None

    outer = fx.Graph()
    copies = {node: outer.placeholder(node.name) for node in placeholders}
    run = compiled(list(results))

    def tilewright(*arguments: Any) -> Sequence[Any]:
        return run(*arguments)

    call = outer.call_function(tilewright, tuple(copies.values()))
    copies |= {node: outer.call_function(operator.getitem, (call, k)) for k, node in enumerate(results)}
    for node in graph.graph.nodes:
        if node in kept or node.op == "output":
            copies[node] = outer.node_copy(node, copies.__getitem__)
    function: Callable[..., Any] = fx.GraphModule({}, outer).forward
    return function


def _is_python(node: fx.Node) -> bool:
    """Arithmetic on numbers, or the size of a tensor that is at hand anyway."""
    if node.op != "call_function" or not is_arithmetic(node):
        return False
    return not hasattr(node.target, "_schema") or node.args[0].op == "placeholder"
