"""Computes the parts of a graph that depend on no input, by compiling and running them."""

from collections import Counter
from collections.abc import Sequence

from mlir import ir

from tilewright import symbolic as sym
from tilewright.backend.build import build
from tilewright.dialects.functions import begin_function, callee_name, end_function
from tilewright.dialects.graph import constants, ops
from tilewright.dialects.loop.ops import axis_extents, is_explicit, reduction_extents
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import ancestors, body, clone, nested, producer
from tilewright.dialects.weights import Array
from tilewright.passes import pipelines
from tilewright.passes.lowering.aliases import viewed
from tilewright.passes.lowering.program import launched_kernels, launches
from tilewright.passes.manager import run_in_place
from tilewright.targets import host_target

_BRIEF_POINTS = 10_000_000


def depends_on_sizes(op: ir.Operation) -> bool:
    attributes = [v if isinstance(v, tuple) else (v,) for v in ops.attributes(op).values()]
    entries = [*type_of(op.result).shape, *(entry for attribute in attributes for entry in attribute)]
    return any(isinstance(entry, sym.Expr) for entry in entries)


def _ancestry(values: Sequence[ir.Value]) -> set[ir.Operation] | None:
    """The ops that the values come from, or None if an input or a symbol is among their sources."""
    found, pending = set(), list(values)
    while pending:
        op = producer(pending.pop())
        if op in found:
            continue
        if op is None or not (
            op.name in constants.NAMES or (ops.declaration(op) and not depends_on_sizes(op))
        ):
            return None
        found.add(op)
        pending += op.operands
    return found


def is_constant(value: ir.Value) -> bool:
    return _ancestry([value]) is not None


def evaluate_constants(module: Module, values: Sequence[ir.Value]) -> list[Array]:
    """The contents of values of one function, each of which `is_constant`."""
    sources = list(dict.fromkeys(map(viewed, values)))
    stored = [op for op in map(producer, sources) if op is not None and op.name in constants.NAMES]
    arrays = {op.result: constants.contents(op, module.weights) for op in stored}
    if computed := [value for value in sources if value not in arrays]:
        run_in_place(part := _extract(module, computed), pipelines.LOWER_GRAPH, host_target())
        results = build(part, host_target(), None, _brief_kernels(part))()
        arrays.update(zip(computed, results if isinstance(results, tuple) else [results], strict=True))
    return [arrays[viewed(value)].reshape(type_of(value).static_shape) for value in values]


def _brief_kernels(module: Module) -> set[str]:
    """Those that are done sooner than a schedule is compiled. Not sums, whose rounding a schedule decides."""
    counts, brief = Counter(map(callee_name, launches(module))), set()
    for name, kernel in launched_kernels(module).items():
        blocks = nested(kernel, "loop.block")
        if blocks and not any(is_explicit(block) or reduction_extents(block) for block in blocks):
            points = sum(sym.product(axis_extents(block)) for block in blocks)
            if sym.prove_less(counts[name] * points, _BRIEF_POINTS):
                brief.add(name)
    return brief


def _extract(module: Module, values: Sequence[ir.Value]) -> Module:
    needed = _ancestry(values)
    assert needed is not None
    part = Module()
    part.weights = dict(module.weights)
    with ir.InsertionPoint(part.mlir.body):
        function = begin_function("main", [])
    mapping: dict[ir.Value, ir.Value] = {}
    with ir.InsertionPoint(body(function)):
        # A value in a branch or a loop may come from ops outside it.
        owner = next(op for op in ancestors(next(iter(needed))) if op.name == "func.func")
        for op in nested(owner):
            if op in needed:
                clone(op, mapping)
    end_function(function, [mapping[value] for value in values])
    return part
