"""Keeps dropout that is turned off through PyTorch's decompositions, so that a `Trainer` can turn it on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import fx
from torch.export import ExportedProgram

from tilewright.frontends.torch.survey import named_arguments, op_name

IDLE_DROPOUT = "tilewright::idle_dropout"
_LIBRARY = torch.library.Library("tilewright", "FRAGMENT")
_LIBRARY.define("idle_dropout(Tensor x, float p, bool by_channel) -> Tensor")
_LIBRARY.impl("idle_dropout", lambda x, *_: x.clone(), "CompositeExplicitAutograd")

_COPYING = "aten.dropout.default"
# These give their very input, so a later write to either would have to reach both.
_SHARING = ("aten.dropout_.default", "aten.feature_dropout.default", "aten.feature_dropout_.default")


@contextmanager
def keeping_idle_dropout(program: ExportedProgram) -> Iterator[None]:
    """The program is as it was afterwards."""
    nodes = [node for node in program.graph.nodes if _is_idle(node)]
    before = [(node.target, node.args) for node in nodes]
    for node in nodes:
        node.args = (*node.args[:2], "feature" in op_name(node.target))
        node.target = torch.ops.tilewright.idle_dropout.default
    try:
        program.graph_module.recompile()
        yield
    finally:
        for node, (target, args) in zip(nodes, before, strict=True):
            node.target, node.args = target, args
        program.graph_module.recompile()


def _is_idle(node: fx.Node) -> bool:
    name = op_name(node.target)
    if name not in (_COPYING, *_SHARING) or node.args[2:] != (False,) or not node.args[1]:
        return False
    return name == _COPYING or not _may_be_written_later(node)


def _may_be_written_later(node: fx.Node) -> bool:
    memory = _memory(node)
    if memory != _memory(node.args[0]):  # A saved program doesn't record what shares memory.
        return True
    return any(
        later > node and formal.is_write and any(_memory(each) == memory for each in _nodes(given))
        for later in node.graph.nodes
        if isinstance(later.target, torch._ops.OpOverload) and op_name(later.target) not in _SHARING
        for formal, given in named_arguments(later)
    )


def _nodes(argument: object) -> list[fx.Node]:
    return [x for x in (argument if isinstance(argument, list) else [argument]) if isinstance(x, fx.Node)]


def _memory(node: fx.Node) -> int:
    return int(node.meta["val"].untyped_storage()._cdata)
