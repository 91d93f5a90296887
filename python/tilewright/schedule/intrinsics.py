"""The registry of intrinsics that `Schedule.tensorize` can use."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from mlir import ir

from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import mlir_errors
from tilewright.dialects.functions import begin_function, end_function
from tilewright.dialects.loop.analysis import Block, Read, read_blocks
from tilewright.dialects.loop.emit import emit_blocks
from tilewright.dialects.loop.scalar import Scalar
from tilewright.dialects.loop.tensors import Reduction, Tensor, compute, reduce_axis, reduce_sum
from tilewright.dialects.module import Module, functions, parse
from tilewright.dialects.types import storage_type
from tilewright.dialects.walk import body, nested, operations, producer, terminator
from tilewright.errors import Error
from tilewright.passes.kernel.warp_products import SIDE, WARP_PRODUCTS
from tilewright.passes.manager import run_upstream
from tilewright.passes.pipelines import TO_LLVM
from tilewright.symbolic import Dim
from tilewright.tensor_type import TensorType

_MAX_ELEMENTS = 1024
_MAX_ROWS = 64


@dataclass(frozen=True, eq=False)
class TensorIntrin:
    """A small computation of fixed size, and code that does it. Make one with `register`."""

    name: str
    block: Block
    formula: str
    source: str
    description: str

    _registry: ClassVar[dict[str, TensorIntrin]] = {}

    @classmethod
    def register(cls, name: str, desc: Module, impl: str, override: bool = False) -> None:
        """`desc` is a loop function of one block, with static shapes. `impl` is the text of an MLIR function.

        It takes a vector for each tensor that the block reads, in that order, and for a reduction the running
        values last. It returns the block's values. The vectors are row-major, in any shape of the right size.
        It can use the arith, math, vector and llvm dialects, and is trusted to compute what `desc` says.
        """
        if not isinstance(name, str) or not isinstance(desc, Module) or not isinstance(impl, str):
            raise Error(
                "an intrinsic is a name, a Module that describes it, and the text of an MLIR function"
            )
        if name in WARP_PRODUCTS:
            raise Error(f'the intrinsic "{name}" is built in; choose another name')
        if name in cls._registry and not override:
            raise Error(f'there is already an intrinsic "{name}"; pass override=True to replace it')
        with mlir_context():
            blocks = [op for function in functions(desc).values() for op in nested(function, "loop.block")]
            if len(blocks) != 1:
                raise Error(f'the description of "{name}" must have one block, not {len(blocks)}')
            (block,) = read_blocks(blocks[0].parent)
            _check_description(name, block)
            _check_implementation(name, block, impl)
            cls._registry[name] = TensorIntrin(name, block, formula(blocks[0], block), impl, str(desc))

    @classmethod
    def get(cls, name: str) -> TensorIntrin:
        if isinstance(name, str) and name in WARP_PRODUCTS:
            return _warp_product(name)
        if not isinstance(name, str) or name not in cls._registry:
            known = ", ".join([*cls._registry, *WARP_PRODUCTS])
            raise Error(f"there is no intrinsic {name!r}; there are: {known}")
        return cls._registry[name]

    @property
    def is_warp_wide(self) -> bool:
        return self.name in WARP_PRODUCTS


@functools.cache
def _warp_product(name: str) -> TensorIntrin:
    """The compiler knows its code, so its source is just its name."""
    product, k = WARP_PRODUCTS[name], reduce_axis(SIDE)
    a, b = inputs = [Tensor(TensorType((SIDE, SIDE), product.dtype), each) for each in "AB"]

    def element(i: Dim, j: Dim) -> Reduction | Scalar:
        left, right = (
            a[k, i] if product.transposes_a else a[i, k],
            b[j, k] if product.transposes_b else b[k, j],
        )
        return reduce_sum(left.astype("float32") * right.astype("float32"), k)

    with mlir_context(), ir.InsertionPoint((module := ir.Module.create()).body):
        function = begin_function("main", [a.type, b.type])
        end_function(function, emit_blocks(function, inputs, [compute((SIDE, SIDE), element, "C")]))
        (block,), (op,) = read_blocks(function), nested(module.operation, "loop.block")
        return TensorIntrin(name, block, formula(op, block), name, str(module))


@contextmanager
def registered(texts: Mapping[str, Sequence[str]]) -> Iterator[None]:
    """For a while, these are in the registry. Each has the texts of its description and implementation."""
    saved = dict(TensorIntrin._registry)
    try:
        for name, (description, source) in texts.items():
            TensorIntrin.register(name, parse(description), source, override=True)
        yield
    finally:
        TensorIntrin._registry = saved


def operands(block: Block) -> list[Read]:
    """The block's distinct reads, which are the inputs of its linalg op."""
    return list(dict.fromkeys(block.reads))


def formula(op: ir.Operation, block: Block) -> str:
    """What the block computes from its operands, whatever their names and indices."""
    reads = zip(nested(op, "loop.load"), block.reads, strict=True)
    texts = {load.result: f"operand{operands(block).index(read)}" for load, read in reads}
    if block.is_reduction:
        texts[list(body(op).arguments)[-1]] = "running"

    def text(value: ir.Value) -> str:
        if value not in texts:
            source = producer(value)
            if source is None or len(source.regions):
                return "?"
            attributes = [
                str(entry) for key, entry in source.attributes.items() if key in ("value", "predicate")
            ]
            texts[value] = (
                f"{source.name}({', '.join([*attributes, *map(text, source.operands)])}): {value.type}"
            )
        return texts[value]

    return text(terminator(body(op)).operands[0]) if not block.is_explicit and block.op_count < 100 else "?"


def _check_description(name: str, block: Block) -> None:
    types = [block.type, *(read.type for read in block.reads)]
    if block.is_explicit or any(read.projection is None for read in block.reads):
        raise Error(f'the description of "{name}" must be a compute that reads at plain axes')
    if not all(isinstance(extent, int) and extent > 0 for extent in block.extents):
        raise Error(f'the description of "{name}" must have static sizes that are not 0')
    if any(
        math.prod(t.static_shape) > _MAX_ELEMENTS or max(t.static_shape, default=1) > _MAX_ROWS for t in types
    ):
        raise Error(
            f'the tensors of "{name}" can have at most {_MAX_ELEMENTS} elements, {_MAX_ROWS} along an axis'
        )


def _check_implementation(name: str, block: Block, source: str) -> None:
    with mlir_errors():
        module = ir.Module.parse(source)
    found = operations(module.body)
    if len(found) != 1 or found[0].name != "func.func" or len(found[0].regions[0].blocks) != 1:
        raise Error(f'the implementation of "{name}" must be one function of one block')
    code = body(found[0])
    for op in operations(code)[:-1]:
        if not op.name.startswith(("arith.", "math.", "vector.", "llvm.")) or len(op.regions):
            raise Error(f'the implementation of "{name}" can\'t use {op.name}')
    wanted = [*(read.type for read in operands(block)), *[block.type] * (1 + block.is_reduction)]
    given = [value.type for value in (*code.arguments, *terminator(code).operands)]
    sizes = [(math.prod(t.shape), t.element_type) if isinstance(t, ir.VectorType) else None for t in given]
    if sizes != [(t.size, storage_type(t.dtype)) for t in wanted] or len(terminator(code).operands) != 1:
        *inputs, result = (f"vector<{t.size}x{storage_type(t.dtype)}>" for t in wanted)
        raise Error(f'the implementation of "{name}" must have a type like ({", ".join(inputs)}) -> {result}')
    run_upstream(module.operation, *TO_LLVM)
    for op in nested(module.operation)[1:]:
        if not op.name.startswith("llvm."):
            raise Error(f'the implementation of "{name}" has an op that does not lower to LLVM: {op.name}')
