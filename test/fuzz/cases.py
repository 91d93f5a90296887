"""A graph with its inputs, in a form that is easy to edit."""

import string
from dataclasses import dataclass, replace

import numpy as np
import onnx.printer
from onnx import AttributeProto

from frontends.onnx_models import Input, make_model

OPSET = 23


@dataclass(frozen=True)
class Case:
    """A feed has an array for each input. A symbol in `shapes` is a tuple, of its size in each feed."""

    nodes: list
    constants: dict
    shapes: dict
    feeds: list
    outputs: list

    def model(self):
        symbols = dict.fromkeys(n for shape in self.shapes.values() for n in shape if isinstance(n, tuple))
        names = dict(zip(symbols, string.ascii_letters, strict=False))
        inputs = {
            name: Input([names.get(n, n) for n in shape], self.feeds[0][name].dtype.name)
            for name, shape in self.shapes.items()
        }
        return make_model(self.nodes, inputs | self.constants, self.outputs, OPSET)

    def pruned(self):
        """Without what the outputs don't need."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.insert(0, node)
                needed.update(operands_of(node))

        def kept(named):
            return {name: each for name, each in named.items() if name in needed}

        return replace(
            self,
            nodes=nodes,
            constants=kept(self.constants),
            shapes=kept(self.shapes),
            feeds=[kept(feed) for feed in self.feeds],
        )

    def __str__(self):
        model = self.model()
        del model.graph.initializer[:]
        constants = [f"{name} = {_summary(array)}" for name, array in self.constants.items()]
        feeds = [f"with {', '.join(f'{k} = {_summary(x)}' for k, x in feed.items())}" for feed in self.feeds]
        return "\n".join([onnx.printer.to_text(model.graph), *constants, *feeds])


def _summary(array):
    return f"{array.dtype}{list(array.shape)}" + (f" {array.tolist()}" if 0 < array.size <= 8 else "")


def shape_of(arrays):
    """From one array a feed."""
    sizes = zip(*map(np.shape, arrays), strict=True)
    return tuple(each[0] if len(set(each)) == 1 else each for each in sizes)


def subgraphs(node):
    return [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]


def operands_of(node):
    """Those that its subgraphs capture too."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {each.name for each in graph.input} | {name for inner in graph.node for name in inner.output}
        names += [name for inner in graph.node for name in operands_of(inner) if name not in own]
    return list(dict.fromkeys(names))
