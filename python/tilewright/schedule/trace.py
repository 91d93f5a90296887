"""The record of a schedule's steps, in forms that can be stored and replayed.

The JSON form is TVM's pair, `[instructions, decisions]`. That is version 1 of the format. A later version
will add its number as a third element.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilewright.errors import Error, ScheduleError

if TYPE_CHECKING:
    from tilewright.schedule.schedule import Schedule


@dataclass(frozen=True, eq=False, repr=False)
class Handle:
    name: str

    def __repr__(self) -> str:
        return self.name


class BlockRV(Handle):
    """Stands for a block in the schedule that returned it."""


class LoopRV(Handle):
    """Stands for a loop in the schedule that returned it, until a step replaces that loop."""


@dataclass(frozen=True)
class InstructionKind:
    """A method of `Schedule`. A last input named `*x` is its varargs, and one named `x[]` a list."""

    name: str
    method: str
    inputs: tuple[str, ...] = ()
    attrs: tuple[str, ...] = ()
    returns_list: bool = False

    def arguments(self, inputs: Sequence[Any], attrs: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments of the method's call."""
        rest = self.inputs[-1] if self.inputs and not self.inputs[-1].isidentifier() else ""
        fixed = self.inputs[: len(self.inputs) - bool(rest)]
        if (
            len(attrs) != len(self.attrs)
            or len(inputs) < len(fixed)
            or (len(inputs) > len(fixed) and not rest)
        ):
            raise ScheduleError(
                f"{self.name} takes the inputs {list(self.inputs)} and attributes {list(self.attrs)}"
            )
        named = dict(zip(fixed, inputs, strict=False)) | dict(zip(self.attrs, attrs, strict=True))
        if rest.endswith("[]"):
            named[rest.removesuffix("[]")] = list(inputs[len(fixed) :])
        return (list(inputs[len(fixed) :]) if rest.startswith("*") else []), named

    def format_call(self, inputs: Sequence[Any], attrs: Sequence[Any]) -> str:
        positional, named = self.arguments(inputs, attrs)
        texts = [*map(_python, positional), *(f"{key}={_python(value)}" for key, value in named.items())]
        return f"sch.{self.method}({', '.join(texts)})"


def _python(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


KINDS = {
    kind.name: kind
    for kind in (
        InstructionKind("GetBlock", "get_block", attrs=("name", "func_name")),
        InstructionKind("GetLoops", "get_loops", ("block",), returns_list=True),
        InstructionKind("Split", "split", ("loop", "factors[]"), returns_list=True),
        InstructionKind("Reorder", "reorder", ("*loops",)),
        InstructionKind("Parallel", "parallel", ("loop",)),
        InstructionKind("Vectorize", "vectorize", ("loop",)),
        InstructionKind("Unroll", "unroll", ("loop",)),
        InstructionKind("ComputeAt", "compute_at", ("block", "loop")),
    )
}


@dataclass(frozen=True)
class Instruction:
    kind: InstructionKind
    inputs: tuple[Any, ...]
    attrs: tuple[Any, ...]
    outputs: tuple[Handle, ...]


class Trace:
    """Get one from `Schedule.trace`."""

    def __init__(self, insts: Sequence[Instruction], *, _script: Callable[[], str] | None = None):
        self.insts = tuple(insts)
        self._script = _script

    def as_json(self) -> list[Any]:
        """Plain lists, for `json.dump`."""
        steps = [
            [i.kind.name, [_name_of(x) for x in i.inputs], list(i.attrs), [x.name for x in i.outputs]]
            for i in self.insts
        ]
        return [steps, []]

    def as_python(self) -> list[str]:
        """One line for each step, to run with a schedule named `sch`."""
        lines = []
        for inst in self.insts:
            results = ", ".join(output.name for output in inst.outputs)
            results += "," * (inst.kind.returns_list and len(inst.outputs) == 1)
            lines.append(f"{results} = " * bool(results) + inst.kind.format_call(inst.inputs, inst.attrs))
        return lines

    def as_transform(self) -> str:
        """The transform-dialect script that applies the schedule to the output of `loop-to-linalg`."""
        if self._script is None:
            raise Error("only a trace that came from a schedule knows the program that it transforms")
        return self._script()

    def __str__(self) -> str:
        return "\n".join(self.as_python())

    @staticmethod
    def apply_json_to_schedule(json_obj: Any, sch: Schedule) -> None:
        """Replay what `as_json` gave. The steps before one that fails stay applied."""
        match json_obj:
            case [[*steps], []]:
                handles: dict[str, Handle] = {}
                for number, step in enumerate(steps):
                    try:
                        _replay(step, sch, handles)
                    except ScheduleError as error:
                        raise ScheduleError(f"step {number} of the trace: {error}") from None
            case [[*_], [*_], version]:
                raise ScheduleError(f"the trace has format version {version}; upgrade Tilewright to read it")
            case _:
                raise ScheduleError("a trace in JSON is [instructions, decisions], with no decisions")


def _name_of(value: Any) -> Any:
    return value.name if isinstance(value, Handle) else value


def _replay(step: Any, sch: Schedule, handles: dict[str, Handle]) -> None:
    match step:
        case [str(name), [*inputs], [*attrs], [*outputs]] if all(isinstance(x, str) for x in outputs):
            if name not in KINDS:
                raise ScheduleError(f'there is no instruction "{name}"; there are {", ".join(KINDS)}')
        case _:
            raise ScheduleError("an instruction is [kind, inputs, attributes, outputs]")
    for value in inputs:
        if isinstance(value, str) and value not in handles:
            raise ScheduleError(f'no earlier step gives "{value}"')
    kind = KINDS[name]
    positional, named = kind.arguments([handles[x] if isinstance(x, str) else x for x in inputs], attrs)
    returned = getattr(sch, kind.method)(*positional, **named)
    results = returned if kind.returns_list else [] if returned is None else [returned]
    if len(results) != len(outputs):
        raise ScheduleError(f"{name} gives {len(results)} results here, but the trace has {len(outputs)}")
    handles.update(zip(outputs, results, strict=True))
