"""Write a kernel in Python, element by element.

A = loop.placeholder((128, 64), "float32", name="A")
k = loop.reduce_axis(64)
C = loop.compute((128,), lambda i: loop.sum(A[i, k], k), name="C")
module = loop.function([A], [C])
"""

from collections.abc import Sequence

from mlir import ir

from tilewright.dialects.context import mlir_context
from tilewright.dialects.functions import begin_function, end_function, fresh_name, set_names
from tilewright.dialects.loop.emit import emit_blocks
from tilewright.dialects.loop.tensors import Computed, Tensor, compute, placeholder, reduce_axis
from tilewright.dialects.loop.tensors import reduce_max as max
from tilewright.dialects.loop.tensors import reduce_min as min
from tilewright.dialects.loop.tensors import reduce_sum as sum
from tilewright.dialects.module import Module
from tilewright.errors import Error

__all__ = ["compute", "function", "max", "min", "placeholder", "reduce_axis", "sum"]


def function(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Module:
    """A module whose function "main" computes the outputs from the inputs, which are placeholders."""
    for tensors in inputs, outputs:
        if not isinstance(tensors, Sequence) or not all(isinstance(tensor, Tensor) for tensor in tensors):
            raise Error("loop.function takes a list of input tensors and a list of output tensors")
    if any(isinstance(tensor, Computed) for tensor in inputs) or len(set(inputs)) != len(inputs):
        raise Error("each input of loop.function must be a placeholder, and be listed once")
    if not outputs:
        raise Error("loop.function needs at least one output")
    module = Module()
    with mlir_context():
        with ir.InsertionPoint(module.mlir.body):
            main = begin_function("main", [tensor.type for tensor in inputs])
        end_function(main, emit_blocks(main, inputs, outputs))
        set_names(main, _distinct_names(inputs), _distinct_names(outputs))
    return module


def _distinct_names(tensors: Sequence[Tensor]) -> list[str]:
    names: list[str] = []
    for tensor in tensors:
        names.append(fresh_name(tensor.name, names))
    return names
