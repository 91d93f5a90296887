"""Counts the arithmetic and the memory traffic of a kernel."""

from collections import Counter
from dataclasses import dataclass

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.functions import input_types
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import axis_extents, has_blocks
from tilewright.dialects.value_types import returned_types
from tilewright.dialects.walk import ancestors, nested, producer
from tilewright.symbolic import Dim
from tilewright.tensor_type import TensorType, itemsize

_BASIC = ("addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf", "maxnumf", "minnumf")
_OPERATIONS = {f"arith.{name}": 1 for name in _BASIC} | {"math.fma": 2}


@dataclass(frozen=True)
class Cost:
    """In the kernel's symbols.

    `flops` takes a function such as `exp` as one operation. It is 0 for a kernel that is already scheduled,
    whose tiles hide the count. `bytes` is the least traffic: each output once, and each input once or as far
    as it is read.
    """

    flops: Dim
    bytes: Dim


def kernel_cost(kernel: ir.Operation) -> Cost:
    flops: Dim = 0
    loads: dict[int, Dim] = {}
    for block in nested(kernel, "loop.block"):
        points, reader = sym.product(axis_extents(block)), IndexReader()
        weights: Counter[Dim] = Counter()
        for op in nested(block):
            if weight := _OPERATIONS.get(op.name, op.name.startswith("math.")):
                weights[_repeats(op, reader)] += weight
            elif op.name == "loop.load" and producer(op.operands[0]) is None:
                position = op.operands[0].arg_number
                loads[position] = loads.get(position, 0) + points * _repeats(op, reader)
        flops += points * sum(repeats * weight for repeats, weight in weights.items())
    read = [
        sym.minimum(tensor.size, loads.get(k, 0)) * itemsize(tensor.dtype)
        if has_blocks(kernel)
        else tensor.nbytes
        for k, tensor in enumerate(input_types(kernel))
    ]
    written = [tensor.nbytes for tensor in returned_types(kernel) if isinstance(tensor, TensorType)]
    return Cost(flops, sum(read + written))


def _repeats(op: ir.Operation, reader: IndexReader) -> Dim:
    """How often an op runs for each point of its block. A loop of varying length counts once."""
    counts = [reader.trip_count(loop) for loop in ancestors(op) if loop.name == "scf.for"]
    return sym.product(n for n in counts if all(leaf.kind == "symbol" for leaf in sym.leaves(n)))
