"""Users' converters, beside the built-in ones."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tilewright.dialects.graph.declare import expect
from tilewright.frontends.converters import SourceNode, UserConverter, checked_converters, run_converter
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import as_value
from tilewright.frontends.torch.ops import CONVERTERS
from tilewright.frontends.torch.survey import named_arguments, node_name, op_name
from tilewright.frontends.values import Value


def with_custom(converters: Mapping[Any, UserConverter] | None) -> dict[str, Converter]:
    """A key is an op of `torch.ops` or its name. With no overload, it stands for all of them."""
    if isinstance(converters, Mapping):
        converters = {name: converter for key, converter in converters.items() for name in _overloads(key)}
    return CONVERTERS | {name: partial(_run, each) for name, each in checked_converters(converters).items()}


def _overloads(key: Any) -> list[str]:
    op = key
    if isinstance(key, str | torch.library.CustomOpDef):
        op = torch.ops
        for part in getattr(key, "_qualname", key).replace("::", ".").split("."):
            op = getattr(op, part, None)
    if isinstance(op, torch._ops.OpOverloadPacket):
        return [op_name(getattr(op, overload)) for overload in op.overloads()]
    expect(isinstance(op, torch._ops.OpOverload), f"converters: {key!r} is not an op in torch.ops")
    return [op_name(op)]


def _run(converter: UserConverter, node: Node, *_: Any, **__: Any) -> list[Value] | Value:
    """The tensors are the inputs, with those of a list in turn, and the other arguments the attributes."""
    inputs, attributes = [], {}
    for formal, given in named_arguments(node.fx):
        if "Tensor" in str(formal.type):
            inputs += pytree.tree_leaves(node.find(given))
        else:
            attributes[formal.name] = node.find(given, as_size=True)
    inputs = [x if x is None or isinstance(x, Value) else as_value(x, node.dtype) for x in inputs]
    seen = SourceNode(op_name(node.fx.target), node_name(node.fx), attributes)
    results = run_converter(converter, seen, inputs, node.module)
    if isinstance(node.fx.meta["val"], list | tuple):
        return results
    expect(len(results) == 1, f"the converter for {seen.op} must give one result, not {len(results)}")
    return results[0]
