"""One of a model's graphs as an executable. It is compiled at the first call, which brings its weights."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from tilewright.compiler import compile
from tilewright.frontends.torch.importer import Interface, import_graph
from tilewright.frontends.torch.node import Converter, example_of
from tilewright.frontends.torch.sizes import SYMBOLIC, expression
from tilewright.frontends.torch.survey import draws_random_numbers
from tilewright.frontends.torch.tensors import as_tensor, inverse
from tilewright.torch_backend.weights import Watch

# Instances of a class share their graphs. Past this many sets of weights, they share one executable too.
_MOST_FROZEN = 16
_SEEDS = 2**62


@dataclass(frozen=True)
class Options:
    converters: Mapping[str, Converter]
    freeze: bool
    for_compile: Mapping[str, Any]


class CompiledGraph:
    """Called with all the graph's arguments, it gives the values of `results`.

    Weights are compiled in, so that they are packed once. If they change, the graph is compiled again, as
    after loading a checkpoint. Those that an optimizer changes, or that change again, become inputs.
    """

    def __init__(
        self, graph: fx.GraphModule, results: list[fx.Node], weights: Sequence[int], options: Options
    ):
        self._graph, self._results, self._options = graph, results, options
        self._placeholders = graph.graph.find_nodes(op="placeholder")
        self._weights = [k for k in weights if _can_freeze(example_of(self._placeholders[k]))]
        self._variants: dict[tuple[int, ...], _Variant] = {}
        self._changed_before: set[int] = set()
        self._frozen_sets = 0
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        with self._lock:
            variant = self._current(arguments)
        return variant(arguments)

    def _current(self, arguments: Sequence[Any]) -> "_Variant":
        if (variant := self._variants.get(self._key(arguments))) is not None:
            if not (changed := variant.changed(arguments)):
                return variant
            moving = changed & self._changed_before | variant.stepped()
            self._weights = [k for k in self._weights if k not in moving]
            self._changed_before |= changed
        self._frozen_sets += 1
        if self._frozen_sets > _MOST_FROZEN:
            self._weights = []
        self._variants = {key: each for key, each in self._variants.items() if each.is_for(self._weights)}
        variant = _Variant(
            self._graph, self._results, {k: arguments[k] for k in self._weights}, self._options
        )
        self._variants[self._key(arguments)] = variant
        return variant

    def _key(self, arguments: Sequence[Any]) -> tuple[int, ...]:
        return tuple([arguments[k].data_ptr() for k in self._weights])


class _Variant:
    """The graph with one set of weights."""

    def __init__(
        self,
        graph: fx.GraphModule,
        results: list[fx.Node],
        weights: Mapping[int, torch.Tensor],
        options: Options,
    ):
        placeholders = graph.graph.find_nodes(op="placeholder")
        examples = dict(enumerate(map(example_of, placeholders)))
        tensors = {k: x for k, x in examples.items() if isinstance(x, torch.Tensor) and k not in weights}
        # A size that a tensor gives needs no input of its own.
        given = {expression(size) for x in tensors.values() for size in x.shape}
        numbers = [k for k, x in examples.items() if isinstance(x, SYMBOLIC)]
        passed = [*tensors, *(k for k in numbers if expression(examples[k]) not in given)]
        interface = Interface(
            inputs={placeholders[k].name: placeholders[k] for k in passed},
            constants={placeholders[k]: weights.get(k, x) for k, x in examples.items() if k not in passed},
            outputs={node.name: node for node in results},
            keeps_strides=True,
            seeded=draws_random_numbers(graph),
        )
        self._watches = {k: Watch(weight) for k, weight in weights.items()}
        self._is_seeded = interface.seeded
        self._inputs = [(k, _unless_sorted(interface.order(examples[k]))) for k in passed]
        self._readers = [_reader(example_of(node), interface) for node in results]
        self._executable = compile(import_graph(graph, interface, options.converters), **options.for_compile)

    def is_for(self, weights: Sequence[int]) -> bool:
        return list(self._watches) == weights and all(watch.is_alive for watch in self._watches.values())

    def changed(self, arguments: Sequence[Any]) -> set[int]:
        return {k for k, watch in self._watches.items() if watch.has_changed(arguments[k])}

    def stepped(self) -> set[int]:
        return {k for k, watch in self._watches.items() if watch.was_stepped}

    def __call__(self, arguments: Sequence[Any]) -> Sequence[Any]:
        inputs = [arguments[k] if order is None else arguments[k].permute(order) for k, order in self._inputs]
        if self._is_seeded:
            inputs.append(torch.randint(_SEEDS, (), device="cpu"))
        arrays = self._executable(*inputs)
        arrays = arrays if isinstance(arrays, tuple) else [arrays]
        return [read(array) for read, array in zip(self._readers, arrays, strict=True)]


def _can_freeze(example: Any) -> bool:
    """A weight on a GPU stays an input, since to see whether it has changed would take a wait."""
    return (
        isinstance(example, torch.Tensor)
        and example.is_cpu
        and all(isinstance(size, int) for size in example.shape)
    )


def _unless_sorted(order: list[int]) -> list[int] | None:
    return None if order == sorted(order) else order


def _reader(example: Any, interface: Interface) -> Callable[[Any], Any]:
    """From an output to what PyTorch expects: a number, or a tensor with the strides that it traced."""
    if not isinstance(example, torch.Tensor):
        return lambda array: array.item()
    order = _unless_sorted(inverse(interface.order(example)))
    device = example.device

    def read(result: Any) -> torch.Tensor:
        tensor = (result if isinstance(result, torch.Tensor) else as_tensor(result)).to(device)
        return tensor if order is None else tensor.permute(order)

    return read
