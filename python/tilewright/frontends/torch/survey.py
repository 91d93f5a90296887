"""What is settled about a whole graph before any node is converted: its ops, and its nodes' names."""

import operator
from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch import fx

from tilewright.frontends.converters import unsupported
from tilewright.frontends.torch.sizes import SYMBOLIC


def op_name(target: object) -> str:
    """As in `torch.ops`, such as "aten.add.Tensor"."""
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.name()}"
    return str(target if isinstance(target, torch._ops.OpOverload) else getattr(target, "__name__", target))


def node_name(node: fx.Node) -> str:
    """The path of the submodule that the node came from, and its name in the graph."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    path = paths[-1].removeprefix("L['self']").lstrip(".") if paths else ""
    return f"{path}/{node.name}" if path else str(node.name)


def named_arguments(node: fx.Node) -> Iterator[tuple[Any, Any]]:
    """Each parameter of the op's schema, with what the node passes for it, or its default."""
    for position, formal in enumerate(node.target._schema.arguments):
        is_positional = position < len(node.args)
        yield (
            formal,
            node.args[position] if is_positional else node.kwargs.get(formal.name, formal.default_value),
        )


def is_arithmetic(node: fx.Node) -> bool:
    """Whether it computes a number from sizes, so that its traced value says all that there is to say."""
    from_sizes = not isinstance(node.target, torch._ops.OperatorBase) or "aten.sym_" in op_name(node.target)
    is_number = isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))
    return from_sizes and is_number and node.target is not operator.getitem


def viewed_node(node: fx.Node) -> fx.Node | None:
    """The node whose memory this one's result shares."""
    if node.target is operator.getitem:
        return node.args[0] if viewed_node(node.args[0]) is not None else None
    return node.args[0] if getattr(node.target, "is_view", False) else None


def refuse_unsupported(graph: fx.GraphModule, supported: Collection[str]) -> None:
    uses = [(op_name(node.target), node_name(node)) for node in _calls(graph)]
    if missing := [(op, name) for op, name in uses if op not in supported]:
        raise unsupported(missing)


def draws_random_numbers(graph: fx.GraphModule) -> bool:
    """Attention counts as random even with no dropout, but must then leave PyTorch's generator alone."""
    return any(
        torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        and not any(formal.name == "dropout_p" and given == 0 for formal, given in named_arguments(node))
        for node in _calls(graph)
    )


def _calls(graph: fx.GraphModule) -> Iterator[fx.Node]:
    for part in graph.modules():
        for node in part.graph.nodes if isinstance(part, fx.GraphModule) else ():
            if node.op.startswith("call") and node.target is not operator.getitem and not is_arithmetic(node):
                yield node
