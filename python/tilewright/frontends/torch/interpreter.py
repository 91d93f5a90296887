"""Converts the nodes of a functional graph of ATen ops, one by one."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module
from tilewright.errors import Error
from tilewright.frontends.node_errors import at_node
from tilewright.frontends.torch import survey
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.sizes import SYMBOLIC, Symbols
from tilewright.frontends.torch.tensors import dtype_of, expect_plain, snapshot
from tilewright.frontends.values import Value, from_array, from_weight, require_equal
from tilewright.symbolic import format_shape

# Keyword arguments that only say where a result goes, or what its traced type already says.
_PLACEMENT = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}


@dataclass(frozen=True)
class Destination:
    """What all the nodes of a model share. `source` is its file, if it has one."""

    module: Module
    source: str
    converters: Mapping[str, Converter]
    next_seed: Callable[[], Value]
    weight_names: Mapping[int, str]


class Scope:
    """The values of one graph's nodes. A weight stays a tensor, and a number symbolic, until it is used."""

    def __init__(self, graph: fx.GraphModule, into: Destination, symbols: Symbols):
        self.graph, self.into, self.symbols = graph, into, symbols
        self.values: dict[fx.Node, Any] = {}

    def run(self, arguments: Mapping[fx.Node, Any]) -> None:
        self.values |= arguments
        for node in self.graph.graph.nodes:
            if node.op == "get_attr":
                self.values[node] = operator.attrgetter(node.target)(self.graph)
            elif node.op == "call_function":
                with at_node(self.into.source, survey.node_name(node)):
                    self.values[node] = self._convert(node)

    def find(self, argument: Any, as_size: bool = False) -> Any:
        if isinstance(argument, list | tuple):
            return [self.find(each, as_size) for each in argument]
        value = self.values[argument] if isinstance(argument, fx.Node) else argument
        if isinstance(value, SYMBOLIC):
            is_size = as_size and not isinstance(value, torch.SymFloat)
            return self.symbols.size(value) if is_size else self.symbols.number(value)
        if isinstance(value, torch.Tensor):
            value = self.values[argument] = self._weight(value)
        return value

    def _weight(self, tensor: torch.Tensor) -> Value:
        array, store = snapshot(tensor), self.into.module.weights
        if (name := self.into.weight_names.get(id(tensor))) is None:
            return from_array(array, store)
        is_trained = isinstance(tensor, torch.nn.Parameter) and tensor.requires_grad
        return from_weight(array, store, name, is_buffer=not is_trained)

    def _convert(self, node: fx.Node) -> Any:
        if node.target is operator.getitem:
            results, position = self.values[node.args[0]], node.args[1]
            op = survey.op_name(node.args[0].target)
            expect(position < len(results), f"result {position} of {op} is not supported")
            return self._conform(results[position], node.meta.get("val"))
        if survey.is_arithmetic(node):
            return node.meta["val"]
        for example in pytree.tree_leaves(node.meta.get("val")):
            if isinstance(example, torch.Tensor):
                expect_plain(example)
                dtype_of(example.dtype)
        args, kwargs = self._arguments(node)
        seen = Node(node, self.symbols, self.into.module, self.find, self._run_nested, self.into.next_seed)
        result = self.into.converters[survey.op_name(node.target)](seen, *args, **kwargs)
        if isinstance(examples := node.meta.get("val"), list | tuple):
            return [result] if isinstance(result, Value) else result
        return self._conform(result, examples)

    def _arguments(self, node: fx.Node) -> tuple[list[Any], dict[str, Any]]:
        if not isinstance(node.target, torch._ops.OpOverload):
            return self.find(node.args), {}
        args, kwargs = [], {}
        for formal, given in survey.named_arguments(node):
            if formal.kwarg_only and formal.name in _PLACEMENT:
                continue
            value = self.find(given, as_size="int" in str(formal.type).lower())
            if formal.kwarg_only:
                kwargs[formal.name] = value
            else:
                args.append(value)
        return args, kwargs

    def _conform(self, value: Any, example: Any) -> Any:
        """Give a result the type that it was traced with. Its new symbols come to mean our sizes."""
        if isinstance(example, SYMBOLIC):
            self.symbols.learn(example, value)
            return example
        if not isinstance(example, torch.Tensor):
            return value if example is None else example
        problem = f"the result has the shape {format_shape(value.shape)}, not {format_shape(example.shape)}"
        expect(value.rank == example.ndim, problem)
        for traced, own in zip(example.shape, value.shape, strict=True):
            if not isinstance(traced, int):
                self.symbols.learn(traced, own)
            require_equal(own, self.symbols.size(traced), problem)
        return value.astype(dtype_of(example.dtype)).reshape(list(map(self.symbols.size, example.shape)))

    def _run_nested(self, graph: fx.GraphModule, *arguments: Any) -> Sequence[Any]:
        scope = Scope(graph, replace(self.into, next_seed=_no_seed), self.symbols.nested())
        placeholders = graph.graph.find_nodes(op="placeholder")
        pairs = zip(placeholders, arguments, strict=True)
        scope.run({node: scope._conform(value, node.meta.get("val")) for node, value in pairs})
        return list(map(scope.find, pytree.tree_leaves(graph.graph.output_node().args)))


def _no_seed() -> Value:
    # Every turn of a loop would draw the same numbers.
    raise Error("random ops inside a branch or a loop are not supported: draw the numbers before it")
