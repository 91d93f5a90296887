"""Finds the kernels of a module that can be tuned."""

import itertools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from mlir import ir

from tilewright import symbolic as sym
from tilewright.backend.cost import kernel_cost
from tilewright.backend.kernels import text_as
from tilewright.compiler import lower
from tilewright.database.apply import unscheduled_kernels
from tilewright.database.records import Key, anonymous, make_key
from tilewright.default_sizes import DEFAULT_SIZE, default_sizes
from tilewright.dialects.attributes import DIMS
from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import describe
from tilewright.dialects.functions import callee_name, input_types, result_types
from tilewright.dialects.graph import constants, structure
from tilewright.dialects.graph.variants import condition_of
from tilewright.dialects.loop.analysis import kernel_symbols, read_blocks
from tilewright.dialects.loop.ops import CHECKED
from tilewright.dialects.module import Module, main_function
from tilewright.dialects.value_types import signature_of
from tilewright.dialects.walk import producer
from tilewright.dimension_names import expect_dimension
from tilewright.errors import Error
from tilewright.passes.lowering.aliases import viewed
from tilewright.passes.lowering.program import launches
from tilewright.runtime.thread_pool import checked_threads
from tilewright.targets import Target, parse_target
from tilewright.tensor_type import TensorType

Sizes: TypeAlias = Mapping[str, int]
Dims: TypeAlias = Mapping[str, int | Iterable[int]]

_MAX_SAMPLES = 16


@dataclass(frozen=True)
class ArgInfo:
    """One argument of a kernel. Its `role` is "input", "weight" or "output". Its shape may be symbolic.

    Integers that may be indices have to be from 0 to below their `limit`.
    """

    type: TensorType
    role: str
    limit: sym.Dim | None = None


@dataclass(frozen=True)
class Task:
    """A kernel, which stands for all that equal it. `sizes` are the samples that it is measured at.

    `weight_bytes` is the size of all the model's weights, which pass through the caches between two calls.
    """

    name: str
    source: str
    text: str
    key: Key
    args_info: tuple[ArgInfo, ...]
    sizes: tuple[Sizes, ...]
    flops: float
    weight_bytes: int
    # Of each place that launches it, the name of the kernel there.
    kernels: tuple[str, ...] = ()

    @property
    def calls(self) -> int:
        return len(self.kernels)

    @cached_property
    def mod(self) -> Module:
        """The kernel alone, as "main"."""
        with mlir_context():
            return Module(ir.Module.parse(self.text))


def extract_tasks(
    module: Module,
    target: str | Target = "cpu",
    threads: int | None = None,
    *,
    dims: Dims | None = None,
    weights: str | None = None,
) -> list[Task]:
    """The kernels that `compile` would give a default schedule. `dims` has sample sizes for the symbols."""
    machine = parse_target(target)
    with mlir_context():
        lowered = lower(module, machine, weights)
        return tasks_of(lowered, machine, checked_threads(threads), sample_sizes(lowered, dims or {}))


def sample_sizes(lowered: Module, dims: Dims) -> list[Sizes]:
    """Every combination. A symbol that `dims` leaves out is 1 if it is a batch axis, and otherwise 32."""
    inputs = (each for each in signature_of(main_function(lowered)).params if isinstance(each, TensorType))
    choices = {name: [size] for name, size in default_sizes(inputs).items()}
    for launch in launches(lowered):
        for name in sorted(sym.symbol_names(*DIMS.decode(launch.attributes["sizes"]), condition_of(launch))):
            choices.setdefault(name, [DEFAULT_SIZE])
    if not isinstance(dims, Mapping):
        raise Error(f'dims maps names to sizes, as in {{"seq": [16, 128]}}, and is not {dims!r}')
    for name, given in dims.items():
        expect_dimension(name, choices)
        values = list(given) if isinstance(given, Iterable) else [given]
        if not values or not all(isinstance(n, numbers.Integral) and 0 < n < 2**48 for n in values):
            raise Error(f"the sample sizes of {name} must be positive whole numbers, not {given!r}")
        choices[name] = sorted(set(map(int, values)))
    samples = list(itertools.islice(itertools.product(*choices.values()), _MAX_SAMPLES + 1))
    if len(samples) > _MAX_SAMPLES:
        raise Error(f"the sample sizes make more than {_MAX_SAMPLES} combinations; give fewer")
    return [dict(zip(choices, sample, strict=True)) for sample in samples]


def tasks_of(lowered: Module, target: Target, threads: int, samples: Sequence[Sizes]) -> list[Task]:
    kernels, weight_bytes = unscheduled_kernels(lowered), sum(a.nbytes for a in lowered.weights.values())
    texts = {name: text_as(kernel, "main") for name, kernel in kernels.items()}
    symbols = {name: kernel_symbols(kernel) for name, kernel in kernels.items()}
    keys = {name: make_key(texts[name], symbols[name], target, threads) for name in kernels}
    # Equal kernels may call their symbols by other names, and these lists match them up.
    orders = {name: anonymous(texts[name], symbols[name])[1] for name in kernels}

    def met(launch: ir.Operation) -> list[Sizes]:
        """A variant only runs at some sizes."""
        return [sample for sample in samples if sym.evaluate(condition_of(launch), sample) >= 0]

    groups: dict[Key, list[ir.Operation]] = {}
    for launch in (launch for launch in launches(lowered) if callee_name(launch) in kernels and met(launch)):
        groups.setdefault(keys[callee_name(launch)], []).append(launch)

    def points(launch: ir.Operation) -> list[tuple[int, ...]]:
        name = callee_name(launch)
        passed = dict(zip(symbols[name], DIMS.decode(launch.attributes["sizes"]), strict=True))
        return [tuple(sym.evaluate(passed[each], sample) for each in orders[name]) for sample in met(launch)]

    tasks = []
    for key, group in groups.items():
        names, found = tuple(map(callee_name, group)), sorted({p for launch in group for p in points(launch)})
        kernel, step = kernels[names[0]], -(-len(found) // _MAX_SAMPLES)
        sizes = tuple(dict(zip(orders[names[0]], point, strict=True)) for point in found[::-step][::-1])
        flops = sum(sym.evaluate(kernel_cost(kernel).flops, each) for each in sizes) / len(sizes)
        source, arguments = _source(group[0].location), _arguments(kernel, group[0])
        tasks.append(
            Task(names[0], source, texts[names[0]], key, arguments, sizes, flops, weight_bytes, names)
        )
    return list(filter(_has_work, tasks))


def _source(location: ir.Location) -> str:
    return _source(location.locations[0]) if location.is_a_fused() else describe(location)


def _arguments(kernel: ir.Operation, launch: ir.Operation) -> tuple[ArgInfo, ...]:
    sources = [producer(viewed(value)) for value in structure.elements(launch.operands[0])]
    roles = ["weight" if op is not None and op.name in constants.NAMES else "input" for op in sources]
    inputs = map(ArgInfo, input_types(kernel), roles, itertools.repeat(_index_limit(kernel)))
    return (*inputs, *(ArgInfo(tensor, "output") for tensor in result_types(kernel)))


def _index_limit(kernel: ir.Operation) -> sym.Dim | None:
    blocks = read_blocks(kernel)
    extents = [
        size
        for block in blocks
        for read in block.reads
        for index, size in zip(read.indices, read.type.shape, strict=True)
        if sym.has_unknowns(index)
    ]
    # These may do anything with an integer, such as count up to it.
    if any(block.is_explicit or block.has_inner_loops for block in blocks) or (
        extents and CHECKED not in kernel.attributes
    ):
        extents.append(2)
    return sym.minimum(*extents) if extents else None


def _has_work(task: Task) -> bool:
    return any(each.role == "output" and each.type.size != 0 for each in task.args_info)
