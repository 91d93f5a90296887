"""A schedule's state, and the decorator that makes a method one recorded step on it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from tilewright.dialects.context import mlir_context
from tilewright.dialects.loop.ops import has_blocks
from tilewright.dialects.module import Module, functions
from tilewright.errors import Error, ScheduleError
from tilewright.schedule.instruction import (
    BlockRV,
    ExprRV,
    Handle,
    Instruction,
    InstructionKind,
    LoopRV,
    map_handles,
)
from tilewright.schedule.legality import settle
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Loop
from tilewright.schedule.trace import as_outputs

# The name that `get_block` takes for a whole function, as in TVM.
ROOT = "root"


@dataclass
class State:
    models: dict[str, Model] = field(default_factory=dict)
    insts: list[Instruction] = field(default_factory=list)
    decisions: dict[Instruction, Any] = field(default_factory=dict)
    # A block's function and name, a loop's function and identity, or an integer.
    meanings: dict[Handle, Any] = field(default_factory=dict)

    def copy(self) -> "State":
        return replace(self, **{name: value.copy() for name, value in vars(self).items()})


class Recorder:
    """All of `Schedule` but its primitives."""

    def __init__(self, mod: Module, seed: int | None):
        if not isinstance(mod, Module):
            raise Error(f"Schedule takes a Module, not {type(mod).__name__}")
        self._original, self._state = mod.copy(), State()
        self._decision: Any = None
        self.seed(seed)

    def seed(self, seed: int | None) -> None:
        """Restart the samplers' random numbers. None or -1 takes them from the system."""
        if not isinstance(seed, int | np.integer | None):
            raise Error(f"a seed is an integer or None, not {type(seed).__name__}")
        self._random = Random(None if seed is None or seed == -1 else int(seed))

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        saved = self._state.copy()
        try:
            yield
        except BaseException:
            self._state = saved
            raise

    def _model(self, function: str) -> Model:
        if not isinstance(function, str) or function not in self._state.models:
            kernels = {name: f for name, f in functions(self._original).items() if has_blocks(f)}
            if not isinstance(function, str) or function not in kernels:
                raise ScheduleError(
                    f"there is no such loop function; the module has {', '.join(kernels) or 'none'}"
                )
            self._state.models[function] = Model.unscheduled(kernels[function])
        return self._state.models[function]

    def _commit(self, function: str, model: Model) -> None:
        self._state.models[function] = settled = settle(model)
        # A later block could take the name of one that is gone, and must not answer to its handles.
        for handle, meaning in self._state.meanings.items():
            if (
                isinstance(handle, BlockRV)
                and meaning[0] == function
                and meaning[1] not in (*settled.blocks, ROOT)
            ):
                self._state.meanings[handle] = function, None

    def _meaning(self, handle: object, kind: type[Handle]) -> Any:
        if not isinstance(handle, kind):
            wanted = {BlockRV: "a block", LoopRV: "a loop", ExprRV: "a sampled value"}[kind]
            raise ScheduleError(f"expected {wanted}, not {handle!r}")
        if handle not in self._state.meanings:
            raise ScheduleError(f"{handle} belongs to another schedule")
        return self._state.meanings[handle]

    def _block(self, handle: BlockRV, allow_root: bool = False) -> tuple[str, Model, str]:
        function, name = self._meaning(handle, BlockRV)
        model = self._state.models[function]
        if name is None:
            raise ScheduleError(f"block {handle} is stale: an earlier step removed it")
        if name not in model.blocks and not allow_root:
            raise ScheduleError("the root block is the whole function; only get_child_blocks takes it")
        return function, model, name

    def _loop(self, handle: LoopRV) -> tuple[str, Model, Loop]:
        function, identity = self._meaning(handle, LoopRV)
        model = self._state.models[function]
        if identity < 0:
            raise ScheduleError(f"{handle} is a sampled location that is no loop; only compute_at takes it")
        if (loop := model.find_loop(identity)) is None:
            raise ScheduleError(f"loop {handle} is stale: an earlier step replaced it; call get_loops again")
        return function, model, loop

    def _loops(self, handles: Sequence[LoopRV]) -> tuple[str, Model, list[Loop]]:
        found = [self._loop(handle) for handle in handles]
        if len({function for function, _, _ in found}) != 1:
            raise ScheduleError("give at least one loop, and all from one function")
        return *found[0][:2], [loop for _, _, loop in found]

    def _block_and_loop(self, block: BlockRV, loop: LoopRV) -> tuple[str, Model, str, Loop]:
        (function, model, name), (other, _, found) = self._block(block), self._loop(loop)
        if function != other:
            raise ScheduleError("the block and the loop are in different functions")
        return function, model, name, found

    def _values(self, value: Any) -> Any:
        """With each sampled handle replaced by its integer."""
        return map_handles(value, lambda handle: self._meaning(handle, ExprRV))

    def _new_block(self, function: str, name: str) -> BlockRV:
        self._state.meanings[handle := BlockRV(f'"{name}"')] = function, name
        return handle

    def _new_loop(self, function: str, identity: int, name: str) -> LoopRV:
        self._state.meanings[handle := LoopRV(name)] = function, identity
        return handle

    def _new_loops(self, function: str, loops: Sequence[Loop]) -> list[LoopRV]:
        return [self._new_loop(function, loop.identity, loop.name) for loop in loops]

    def _new_value(self, value: int | None) -> ExprRV:
        self._state.meanings[handle := ExprRV(str(value))] = value
        return handle


_Self = TypeVar("_Self", bound=Recorder)
_Result = TypeVar("_Result")
_Parameters = ParamSpec("_Parameters")
_Method = Callable[Concatenate[_Self, _Parameters], _Result]


def primitive(
    name: str, *inputs: str, pure: bool = False, prepare: Callable[[Any, dict[str, Any]], None] | None = None
) -> Callable[[_Method[_Self, _Parameters, _Result]], _Method[_Self, _Parameters, _Result]]:
    """Declare a step: see `InstructionKind`. `prepare` rewrites arguments that a trace couldn't store."""

    def declare(method: _Method[_Self, _Parameters, _Result]) -> _Method[_Self, _Parameters, _Result]:
        kind = InstructionKind(name, pure, inputs, method)
        InstructionKind.register(kind)

        @functools.wraps(method)
        def step(self: _Self, /, *args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
            bound = kind.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            arguments = {key: _plain(value) for key, value in bound.arguments.items()}
            try:
                with mlir_context(), self._all_or_nothing():
                    for key in ("block", "block_or_loop"):
                        # As in TVM, a name stands for the block of main that has it.
                        if isinstance(arguments.get(key), str):
                            arguments[key] = _block_named(self, arguments[key])
                    if prepare is not None:
                        prepare(self, arguments)
                    recorded, self._decision = kind.flatten(arguments), None
                    bound.arguments.update(arguments)
                    result: Any = method(self, *bound.args, **bound.kwargs)
                    _expect_storable([recorded[1], self._decision])
            except Error as error:
                raise ScheduleError(f"{kind.format_call(args, kwargs, repr)}: {error}") from None
            self._state.insts.append(inst := Instruction(kind, *recorded, as_outputs(result)))
            if self._decision is not None:
                self._state.decisions[inst] = self._decision
            return result  # type: ignore[no-any-return]

        return step

    return declare


def _block_named(sch: Recorder, name: str) -> BlockRV:
    kind = InstructionKind.get("GetBlock")
    handle: BlockRV = kind.method(sch, name, "main")
    sch._state.insts.append(Instruction(kind, [], [name, "main"], [handle]))
    return handle


def _expect_storable(value: Any) -> None:
    """Each form of a trace has to hold it, even where the step made no use of it."""
    if isinstance(value, list):
        for item in value:
            _expect_storable(item)
    elif not (isinstance(value, str | float | None) or (isinstance(value, int) and abs(value) < 2**63)):
        raise ScheduleError(f"a trace holds 64-bit numbers, strings and lists, not {value!r}")


def _plain(value: Any) -> Any:
    """As JSON would give it back."""
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
