"""`Schedule`: the steps that users and the default rules take."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tilewright.dialects.context import mlir_context
from tilewright.dialects.loop.analysis import read_blocks
from tilewright.dialects.loop.bounds import check_bounds
from tilewright.dialects.loop.ops import has_blocks
from tilewright.dialects.module import Module, functions
from tilewright.errors import Error, ScheduleError
from tilewright.schedule import primitives
from tilewright.schedule.model import Loop, Model
from tilewright.schedule.script import apply_script, write_script
from tilewright.schedule.trace import KINDS, BlockRV, Handle, Instruction, LoopRV, Trace


class Schedule:
    """Reshapes the loops of a module's loop functions, with the method names of TVM's `tir.Schedule`.

    A step that could change a result is refused with a `ScheduleError`, and changes nothing.
    """

    def __init__(self, mod: Module):
        if not isinstance(mod, Module):
            raise Error(f"Schedule takes a Module, not {type(mod).__name__}")
        self._original = mod.copy()
        self._models: dict[str, Model] = {}
        self._insts: list[Instruction] = []
        # The function, and the block's name or the loop's identity.
        self._handles: dict[Handle, tuple[str, Any]] = {}
        self._outputs: list[Handle] = []

    @property
    def trace(self) -> Trace:
        return Trace(self._insts, _script=partial(_script, dict(self._models)))

    @property
    def mod(self) -> Module:
        """The program as scheduled. `compile` lays no default over main, or a function that a step named."""
        result = self._original.copy()
        with mlir_context():
            found = functions(result)
            names = [n for n in found if n in self._models or (n == "main" and has_blocks(found[n]))]
            for name in names:
                check_bounds(found[name])
            apply_script(result, names, self.trace.as_transform())
        return result

    def get_block(self, name: str, func_name: str = "main") -> BlockRV:
        with self._step("GetBlock", [], [name, func_name]):
            model = self._model(func_name)
            if not isinstance(name, str) or name not in model.blocks:
                raise ScheduleError(f"there is no such block; the blocks are {', '.join(model.blocks)}")
            self._models[func_name] = model
            block = BlockRV(f"b{len(self._handles)}")
            self._give(block, func_name, name)
            return block

    def get_loops(self, block: BlockRV) -> list[LoopRV]:
        """The loops around a block, outermost first."""
        with self._step("GetLoops", [block]):
            function, name = self._resolve(block, BlockRV)
            return self._give_loops(function, self._models[function].all_loops(name))

    def split(self, loop: LoopRV, factors: Sequence[int | None]) -> list[LoopRV]:
        """Make one loop for each factor. One may be None, for the rest. They need not divide the extent.

        for i in range(100)   ->   for io in range(13): for ii in range(min(8, 100 - 8*io))
        """
        given = factors if isinstance(factors, Sequence) else [factors]
        plain = [int(factor) if isinstance(factor, np.integer) else factor for factor in given]
        with self._step("Split", [loop, *plain]):
            function, found = self._loop(loop)
            model, parts = primitives.split(self._models[function], found, plain)
            self._commit(function, model)
            return self._give_loops(function, parts)

    def reorder(self, *loops: LoopRV) -> None:
        """Put some loops of one block in this order, in the places that they hold between them."""
        with self._step("Reorder", loops):
            found = [self._loop(loop) for loop in loops]
            if len(names := {function for function, _ in found}) > 1:
                raise ScheduleError("the loops are in different functions")
            for function in names:
                self._commit(
                    function, primitives.reorder(self._models[function], [loop for _, loop in found])
                )

    def parallel(self, loop: LoopRV) -> None:
        """Share a spatial loop among threads. Parallel loops directly inside each other count as one."""
        self._mark("Parallel", loop)

    def vectorize(self, loop: LoopRV) -> None:
        """Run an innermost loop, of any extent, in vectors. A sum along it is added up in another order."""
        self._mark("Vectorize", loop)

    def unroll(self, loop: LoopRV) -> None:
        self._mark("Unroll", loop)

    def compute_at(self, block: BlockRV, loop: LoopRV) -> None:
        """Compute a block inside a loop around its readers: in each iteration, just the part that they need.

        for i: for j: B[i, j] = ...         for i:
        for i: for j: C[i, j] = B[i, j]  ->     for j: B[j] = ...
                                                for j: C[i, j] = B[j]
        """
        with self._step("ComputeAt", [block, loop]):
            (function, name), (other, found) = self._resolve(block, BlockRV), self._loop(loop)
            if function != other:
                raise ScheduleError("the block and the loop are in different functions")
            self._commit(function, primitives.compute_at(self._models[function], name, found))

    def _mark(self, kind: str, loop: LoopRV) -> None:
        with self._step(kind, [loop]):
            function, found = self._loop(loop)
            self._commit(function, primitives.mark(self._models[function], found, kind.lower()))

    @contextmanager
    def _step(self, name: str, inputs: Sequence[Any], attrs: Sequence[Any] = ()) -> Iterator[None]:
        """Record the step if it succeeds, and name it in the error if it doesn't."""
        self._outputs = []
        try:
            yield
        except ScheduleError as error:
            raise ScheduleError(f"{KINDS[name].format_call(inputs, attrs)}: {error}") from None
        self._insts.append(Instruction(KINDS[name], tuple(inputs), tuple(attrs), tuple(self._outputs)))

    def _commit(self, function: str, model: Model) -> None:
        primitives.check(model)
        self._models[function] = model

    def _model(self, name: str) -> Model:
        if isinstance(name, str) and name in self._models:
            return self._models[name]
        with mlir_context():
            kernels = {key: f for key, f in functions(self._original).items() if has_blocks(f)}
            if not isinstance(name, str) or name not in kernels:
                raise ScheduleError(
                    f"there is no such loop function; the module has {', '.join(kernels) or 'none'}"
                )
            return Model.unscheduled(read_blocks(kernels[name]))

    def _give(self, handle: Handle, function: str, meaning: str | int) -> None:
        self._handles[handle] = function, meaning
        self._outputs.append(handle)

    def _give_loops(self, function: str, loops: Sequence[Loop]) -> list[LoopRV]:
        handles = [LoopRV(f"l{len(self._handles) + k}") for k in range(len(loops))]
        for handle, loop in zip(handles, loops, strict=True):
            self._give(handle, function, loop.identity)
        return handles

    def _resolve(self, handle: object, kind: type[Handle]) -> tuple[str, Any]:
        if not isinstance(handle, kind):
            raise ScheduleError(f"expected a {'block' if kind is BlockRV else 'loop'}, not {handle!r}")
        if handle not in self._handles:
            raise ScheduleError(f"{handle} belongs to another schedule")
        return self._handles[handle]

    def _loop(self, handle: LoopRV) -> tuple[str, Loop]:
        function, identity = self._resolve(handle, LoopRV)
        loop = self._models[function].find_loop(identity)
        if loop is None:
            raise ScheduleError(f"{handle} is stale: an earlier step replaced it; call get_loops again")
        return function, loop


def _script(models: dict[str, Model]) -> str:
    with mlir_context():
        return write_script(models)


def model_of(schedule: Schedule, function: str) -> Model:
    """For rules, which decide their steps by what the blocks read."""
    return schedule._model(function)


def loop_of(schedule: Schedule, handle: LoopRV) -> Loop:
    return schedule._loop(handle)[1]
