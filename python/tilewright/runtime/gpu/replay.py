"""A call as a CUDA graph, which follows the call's inputs and outputs to new addresses."""

import ctypes
from collections.abc import Mapping, Sequence

from tilewright.runtime.gpu.code import DeviceKernel
from tilewright.runtime.gpu.device import Graph, Node


class _Parameters:
    """A copy of a launch's, which can be changed."""

    def __init__(self, node: Node, values: Sequence[int]):
        self.node, self.values = node, (ctypes.c_int64 * len(values))(*values)
        start = ctypes.addressof(self.values)
        self.places = (ctypes.c_int64 * len(values))(*range(start, start + 8 * len(values), 8))


class Replay:
    """`kernels` has each launch's kernel by its handle, or is None if the buffers are never to move.

    Kernels get inputs and outputs by their first address, so those of a call show where each is used, as
    long as they all differ.
    """

    def __init__(self, graph: Graph, buffers: list[int], kernels: Mapping[int, DeviceKernel] | None):
        self._graph, self._buffers = graph, buffers
        self._uses: list[list[tuple[_Parameters, int]]] = [[] for _ in buffers]
        positions = {address: position for position, address in enumerate(buffers)}
        for node in graph.nodes() if kernels is not None else ():
            assert kernels is not None
            kernel = kernels[node.function]
            parameters = _Parameters(node, kernel.parameters_at(node.places))
            for number, address in enumerate(parameters.values[: kernel.buffer_count]):
                if address in positions:
                    self._uses[positions[address]].append((parameters, number))

    def launch(self, buffers: list[int], stream: int) -> None:
        if buffers != self._buffers:
            changed = set()
            for uses, old, new in zip(self._uses, self._buffers, buffers, strict=True):
                for parameters, number in uses if old != new else ():
                    parameters.values[number] = new
                    changed.add(parameters)
            for parameters in changed:
                parameters.node.update(ctypes.addressof(parameters.places))
            self._buffers = buffers
        self._graph.launch(stream)
