"""From a functional graph of ATen ops to a function of the graph dialect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import torch
from mlir import ir
from torch import fx

from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import errors_at, file_location
from tilewright.dialects.functions import begin_function, end_function, set_names
from tilewright.dialects.graph import in_place
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module
from tilewright.dialects.walk import body
from tilewright.frontends.arrays import transposed
from tilewright.frontends.torch import guards, survey
from tilewright.frontends.torch.inputs import input_types, number_dtype
from tilewright.frontends.torch.interpreter import Destination, Scope
from tilewright.frontends.torch.node import Converter, example_of
from tilewright.frontends.torch.operands import as_value
from tilewright.frontends.torch.sizes import Symbols
from tilewright.frontends.torch.tensors import inverse, memory_order
from tilewright.frontends.values import Value, from_ir, require_equal
from tilewright.tensor_type import TensorType

SEED = "random_seed"


@dataclass(frozen=True)
class Interface:
    """What becomes of a graph's placeholders and results.

    `updates` has the new value of each input that is written in place.
    With `keeps_strides`, each tensor crosses with its axes in the order that they have in memory.
    With `seeded`, a last input seeds the random ops. They are refused otherwise.
    """

    inputs: Mapping[str, fx.Node]
    constants: Mapping[fx.Node, Any]
    outputs: Mapping[str, Any]
    updates: Mapping[str, fx.Node] = field(default_factory=dict)
    assumptions: Sequence[Any] = field(default_factory=list)
    dims: Mapping[str, int] | None = None
    keeps_strides: bool = False
    seeded: bool = False
    # By the id of the tensor.
    weight_names: Mapping[int, str] = field(default_factory=dict)

    def order(self, example: Any) -> list[int]:
        if not isinstance(example, torch.Tensor):
            return []
        return memory_order(example) if self.keeps_strides else list(range(example.ndim))


def import_graph(
    graph: fx.GraphModule, interface: Interface, converters: Mapping[str, Converter], source: str = ""
) -> Module:
    module, symbols = Module(), Symbols()
    with mlir_context(), file_location(source) as place, errors_at(place):
        survey.refuse_unsupported(graph, converters)
        examples = {name: example_of(node) for name, node in interface.inputs.items()}
        types = {
            name: TensorType(tuple(t.shape[axis] for axis in interface.order(examples[name])), t.dtype)
            for name, t in input_types(examples, interface.dims, symbols).items()
        }
        types |= {SEED: TensorType((), "int64")} if interface.seeded else {}
        with ir.InsertionPoint(module.mlir.body):
            function = begin_function("main", list(types.values()))

        with ir.InsertionPoint(body(function)):
            given, draws = dict(zip(types, map(from_ir, body(function).arguments), strict=True)), count()

            def next_seed() -> Value:
                advice = "call model.eval() first, or use torch.compile"
                expect(interface.seeded, f"a compiled model draws no random numbers: {advice}")
                return given[SEED] + next(draws)

            arguments = {
                node: _argument(given[name], examples[name], interface.order(examples[name]), symbols)
                for name, node in interface.inputs.items()
            }
            for assumption in interface.assumptions:
                if symbols.knows(assumption):  # The graph itself checks the sizes that data decides.
                    with file_location(source or "the path that PyTorch traced") as path, errors_at(path):
                        guards.require(assumption, symbols)
            scope = Scope(
                graph, Destination(module, source, converters, next_seed, interface.weight_names), symbols
            )
            scope.run({**interface.constants, **arguments})
            results = [_result(scope, output, interface).mlir for output in interface.outputs.values()]
            for name, node in interface.updates.items():
                new = scope.find(node).astype(given[name].dtype).reshape(given[name].shape)
                in_place.write(given[name].mlir, new.mlir, (0,) * new.rank)

        end_function(function, results)
        set_names(function, list(types), list(interface.outputs))
    return module


def _argument(value: Value, example: Any, order: Sequence[int], symbols: Symbols) -> Any:
    if not isinstance(example, torch.Tensor):
        symbols.learn(example, value)
        return example
    value, shape = transposed(value, inverse(order)), list(map(symbols.size, example.shape))
    for own, traced in zip(value.shape, shape, strict=True):
        require_equal(own, traced, f"a size of {own} can't be {traced}")
    return value.reshape(shape)


def _result(scope: Scope, output: Any, interface: Interface) -> Value:
    value, example = scope.find(output), example_of(output)
    if not isinstance(example, torch.Tensor):
        return as_value(value, number_dtype(example))
    return transposed(value, interface.order(example))
