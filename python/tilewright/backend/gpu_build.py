"""The parts of a build that only a GPU has: its device code, and the launchers of that."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from tilewright.backend import cache
from tilewright.backend.device_code import compile_device
from tilewright.backend.launchers import launchers
from tilewright.backend.llvm import Unit, compile_llvm
from tilewright.backend.support_kernels import SupportKernel, support_kernels
from tilewright.backend.units import Job
from tilewright.dialects.functions import callee_name
from tilewright.dialects.graph import structure
from tilewright.dialects.graph.in_place import WRITE
from tilewright.dialects.module import Module
from tilewright.dialects.value_types import returned_types, signature_of
from tilewright.dialects.walk import producer
from tilewright.launch_plan import LaunchPlan
from tilewright.passes.lowering.aliases import viewed
from tilewright.passes.lowering.program import (
    called_functions,
    fallible_kernels,
    host_ops,
    launched_kernels,
    launches,
)
from tilewright.runtime.gpu import abi, cublas
from tilewright.runtime.gpu.code import DeviceCode, DeviceKernel
from tilewright.symbolic import Shape
from tilewright.targets import Target


class GpuBuild:
    """Made before `emit-host`, once kernels have their symbols. `names` has what each was called before."""

    def __init__(self, module: Module, names: Mapping[str, str], target: Target):
        self._names, self._target = names, target
        kernels = launched_kernels(module)
        self._buffer_bytes = {
            symbol: (_bytes_of(signature_of(kernel).params), _bytes_of(returned_types(kernel)))
            for symbol, kernel in kernels.items()
        }
        self._can_fail = bool(host_ops(module, "graph.check_indices") or fallible_kernels(module))
        self._is_straight = not called_functions(module) and all(
            op.attributes["name"].value in cublas.FUNCTIONS for op in host_ops(module, "graph.launch_extern")
        )
        self._overwriting = {
            callee_name(op)
            for op in launches(module)
            for result in structure.elements(op.operands[0])[len(self._buffer_bytes[callee_name(op)][0]) :]
            if (source := producer(viewed(result))) is None or source.name == WRITE
        }

    def guarded(self, symbol: str, job: Job) -> Job:
        """A kernel that writes to the caller's input must not do so after a bad index."""
        if self._can_fail and symbol in self._overwriting:
            return dataclasses.replace(job, pipeline=(*job.pipeline, "stop-after-failure"))
        return job

    def finish(
        self, units: Mapping[str, Unit], host: str, is_plain: bool
    ) -> tuple[DeviceCode, list[Unit], Unit]:
        """Also return the units of all the device code, and of the launchers."""
        assert self._target.gpu is not None
        is_emulated, support = self._target.is_emulated, support_kernels(host)
        described = [(symbol, self._names[symbol], *self._buffer_bytes[symbol]) for symbol in units]
        described += [(each.symbol, each.name, each.input_bytes, each.output_bytes) for each in support]
        compiled = [*units.values(), *map(self._compile_support, support)]
        kernels = tuple(
            DeviceKernel(
                symbol,
                name,
                unit.llvm_ir if is_emulated else unit.object_code.decode(),
                LaunchPlan.from_json(unit.launch_plan),
                inputs,
                outputs,
            )
            for (symbol, name, inputs, outputs), unit in zip(described, compiled, strict=True)
        )
        is_replayable = is_plain and self._is_straight and abi.ALLOCATE not in host and abi.READ not in host
        code = DeviceCode(self._target.gpu.chip, is_emulated, kernels, self._can_fail, is_replayable)
        text = launchers(kernels)
        return code, compiled, self._cached(text, lambda: compile_llvm(text, self._target, 1))

    def _compile_support(self, kernel: SupportKernel) -> Unit:
        def make() -> Unit:
            assert self._target.gpu is not None
            ptx, optimised = compile_device(kernel.llvm_ir, self._target.gpu)
            return Unit(ptx.encode(), optimised, kernel.plan.to_json())

        return self._cached(kernel.llvm_ir, make)

    def _cached(self, text: str, make: Callable[[], Unit]) -> Unit:
        if (data := cache.load(key := cache.cache_key(text, repr(self._target)))) is not None:
            return Unit.from_bytes(data)
        cache.store(key, (unit := make()).to_bytes())
        return unit


def _bytes_of(tensors: Sequence[object]) -> Shape:
    return tuple(tensor.nbytes for tensor in tensors)  # type: ignore[attr-defined]
