"""Keeps symbolic sizes from wrapping around. It runs before fusion, which hides tensors inside kernels."""

import math
from collections.abc import Iterator, Mapping

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.functions import callee_name, is_graph_function
from tilewright.dialects.graph import checks, ops
from tilewright.dialects.graph.declare import Requirement
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, nested, operations
from tilewright.limits import MAX_BYTES
from tilewright.passes.lowering.fuse import KERNEL
from tilewright.passes.registry import register
from tilewright.symbolic import Dim
from tilewright.tensor_type import TensorType, itemsize

# So many times MAX_BYTES still can't wrap. What is allocated has a check of its own against the limit.
_SLACK = 2**13


@register("limit-sizes")
def limit_sizes(module: Module) -> None:
    """Require that a tensor is within the limit on bytes, unless what is known keeps it far from 2**63."""
    defined = functions(module)
    for function in defined.values():
        if not is_graph_function(function) or KERNEL in function.attributes:
            continue
        known = _Bounded()
        for argument in body(function).arguments:
            if isinstance(argument.type, ir.RankedTensorType):
                known.add(type_of(argument).nbytes)
        for op in operations(body(function)):
            if op.name == "graph.require" and (existing := checks.requirement_of(op)).right == MAX_BYTES:
                known.add(existing.left)
            for size in _byte_counts(op, defined):
                if size not in known:
                    known.add(size)
                    with ir.InsertionPoint(op), op.location:
                        checks.require(Requirement(size, "<=", MAX_BYTES))


def _byte_counts(op: ir.Operation, defined: Mapping[str, ir.Operation]) -> Iterator[Dim]:
    """Of each tensor that the op makes, and of its axes alone, since another of them may be empty."""
    tensors: list[TensorType] = []
    if ops.declaration(op) is not None:
        tensors = [type_of(op.result)]
    elif op.name == "func.call" and callee_name(op) in defined:
        tensors = [type_of(block.result) for block in nested(defined[callee_name(op)], "loop.block")]
    for tensor in (each for each in tensors if not each.is_static):
        for count in sym.product(size for size in tensor.shape if size != 0), *tensor.shape:
            yield count * itemsize(tensor.dtype)


class _Bounded:
    """Sizes that are at most MAX_BYTES. One is `in` this if it is a small multiple of any of them."""

    def __init__(self) -> None:
        self._factors: dict[Dim, int] = {}

    def add(self, size: Dim) -> None:
        factor, rest = _split(size)
        self._factors[rest] = max(factor, self._factors.get(rest, 0))

    def __contains__(self, size: Dim) -> bool:
        factor, rest = _split(size)
        return factor <= _SLACK * self._factors.get(rest, 0) or _greatest(size) <= _SLACK * MAX_BYTES


def _split(size: Dim) -> tuple[int, Dim]:
    factor = math.gcd(*(coefficient for _, coefficient in sym.terms(size)))
    return factor, sym.floordiv(size, factor)


def _greatest(size: Dim) -> int:
    """A bound on its magnitude and on that of every partial result. No symbol is greater than MAX_BYTES."""

    def of_atom(atom: sym.Atom) -> int:
        return max(map(_greatest, atom.args), default=MAX_BYTES)

    return sum(abs(factor) * math.prod(map(of_atom, atoms)) for atoms, factor in sym.terms(size))
