"""The record of a schedule's steps, in forms that can be stored and replayed.

The JSON form is TVM's pair, `[instructions, decisions]`. That is version 1 of the format. A later version
will add its number as a third element.
"""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tilewright.dialects.context import mlir_context
from tilewright.errors import Error, ScheduleError
from tilewright.schedule.instruction import Handle, Instruction, InstructionKind, map_handles
from tilewright.schedule.model import Model
from tilewright.schedule.transform_form import write_transform_form

if TYPE_CHECKING:
    from tilewright.schedule.schedule import Schedule

DecisionProvider = Callable[[Instruction, list[Any], list[Any], Any], Any]


class Trace:
    """Instructions in order, and the decisions of those that sample."""

    def __init__(self, insts: Iterable[Instruction] = (), decisions: Mapping[Instruction, Any] | None = None):
        self.insts, self.decisions = list(insts), dict(decisions or {})
        # What a schedule made of the steps, while they are as it recorded them.
        self._outcome: tuple[list[Instruction], dict[Instruction, Any], Mapping[str, Model]] | None = None

    def append(self, inst: Instruction, decision: Any = None) -> None:
        self.insts.append(inst)
        if decision is not None:
            self.decisions[inst] = decision

    def pop(self) -> Instruction | None:
        if not self.insts:
            return None
        self.decisions.pop(self.insts[-1], None)
        return self.insts.pop()

    def get_decision(self, inst: Instruction) -> Any:
        return self.decisions.get(inst)

    def with_decision(self, inst: Instruction, decision: Any, remove_postproc: bool = False) -> Trace:
        if inst not in self.insts or not inst.kind.is_sampling:
            raise ScheduleError("only a sampling instruction of this trace can be given a decision")
        return _of(self._steps(remove_postproc), {**self.decisions, inst: decision})

    def simplified(self, remove_postproc: bool = False) -> Trace:
        """Without the pure instructions whose results nothing uses."""
        kept, used = [], set[Handle]()
        for inst in reversed(self._steps(remove_postproc)):
            if not inst.kind.is_pure or not used.isdisjoint(inst.outputs):
                kept.append(inst)
                map_handles(inst.inputs, used.add)
        return _of(kept[::-1], self.decisions)

    def apply_to_schedule(
        self, sch: Schedule, remove_postproc: bool = False, decision_provider: DecisionProvider | None = None
    ) -> None:
        """Sample anew where there is no decision. If a step fails, the schedule is left as it was.

        `decision_provider(inst, inputs, attrs, decision)` can replace each sampling instruction's decision.
        """
        if not hasattr(sch, "_all_or_nothing"):
            raise Error(f"a trace applies to a Schedule, not to a {type(sch).__name__}")
        handles: dict[Handle, Handle] = {}
        with sch._all_or_nothing():
            for number, inst in enumerate(self._steps(remove_postproc)):
                with _step(number):
                    inputs = map_handles(inst.inputs, lambda handle: _look_up(handles, handle))
                    positional, named = inst.kind.call_arguments(inputs, inst.attrs)
                    if inst.kind.is_sampling:
                        named["decision"] = self.decisions.get(inst)
                        if decision_provider is not None:
                            named["decision"] = decision_provider(inst, inputs, inst.attrs, named["decision"])
                    results = as_outputs(getattr(sch, inst.kind.method.__name__)(*positional, **named))
                    if len(results) != len(inst.outputs):
                        raise ScheduleError(
                            f"{inst.kind.name} gives {len(results)} results here, "
                            f"but {len(inst.outputs)} in the trace"
                        )
                    handles.update(zip(inst.outputs, results, strict=True))

    @staticmethod
    def apply_json_to_schedule(json_obj: Any, sch: Schedule) -> None:
        """Replay what `as_json` gave."""
        _from_json(json_obj).apply_to_schedule(sch)

    def as_json(self, remove_postproc: bool = False) -> list[Any]:
        """Plain lists, for `json.dump`."""
        steps, decisions = [], []
        for number, (inst, name_of) in enumerate(self._named(remove_postproc)):
            inputs = map_handles(_quoted(inst.inputs), name_of)
            steps.append(
                [inst.kind.name, inputs, map_handles(inst.attrs, name_of), map_handles(inst.outputs, name_of)]
            )
            if self.decisions.get(inst) is not None:
                decisions.append([number, map_handles(self.decisions[inst], name_of)])
        return [steps, decisions]

    def as_python(self, remove_postproc: bool = False) -> list[str]:
        """One line for each step, to run with a schedule named `sch`."""
        lines = []
        for inst, name_of in self._named(remove_postproc):
            positional, named = inst.kind.call_arguments(inst.inputs, inst.attrs)
            if self.decisions.get(inst) is not None:
                named["decision"] = self.decisions[inst]
            results = ", ".join(map(name_of, inst.outputs))
            returns_list = typing.get_origin(inst.kind.signature.return_annotation) is list
            results += "," * (returns_list and len(inst.outputs) == 1)
            lines.append(f"{results} = " * bool(results) + inst.kind.format_call(positional, named, name_of))
        return lines

    def as_transform(self) -> str:
        """A transform-dialect script of the whole trace, for `tilewright-opt --apply-schedule`.

        A trace that is as its schedule gave it also has the loop steps written out in upstream's ops.
        """
        unchanged = self._outcome is not None and self._outcome[:2] == (self.insts, self.decisions)
        with mlir_context():
            return write_transform_form(
                self.as_json(), self._outcome[2] if unchanged and self._outcome else None
            )

    def show(self) -> None:
        print(self)

    def __str__(self) -> str:
        return "\n".join(self.as_python())

    def _steps(self, remove_postproc: bool) -> list[Instruction]:
        kinds = [inst.kind.name for inst in self.insts]
        return self.insts[
            : kinds.index("EnterPostproc") if remove_postproc and "EnterPostproc" in kinds else None
        ]

    def _named(self, remove_postproc: bool) -> Iterator[tuple[Instruction, Callable[[Handle], str]]]:
        names: dict[Handle, str] = {}
        for number, inst in enumerate(self._steps(remove_postproc)):
            with _step(number):
                map_handles(inst.inputs, lambda handle: _look_up(names, handle))
            for output in inst.outputs:
                names[output] = f"{output.prefix}{len(names)}"
            yield inst, names.__getitem__


def recorded(
    insts: Iterable[Instruction], decisions: Mapping[Instruction, Any], models: Mapping[str, Model]
) -> Trace:
    trace = Trace(insts, decisions)
    trace._outcome = list(trace.insts), dict(trace.decisions), models
    return trace


def as_outputs(returned: Handle | list[Handle] | None) -> list[Handle]:
    return [] if returned is None else list(returned) if isinstance(returned, list) else [returned]


def _of(insts: list[Instruction], decisions: Mapping[Instruction, Any]) -> Trace:
    return Trace(insts, {inst: decisions[inst] for inst in insts if decisions.get(inst) is not None})


def _look_up(known: Mapping[Any, Any], handle: Handle | str) -> Any:
    if handle not in known:
        raise ScheduleError(f"no earlier step gives {handle}")
    return known[handle]


@contextmanager
def _step(number: int) -> Iterator[None]:
    try:
        yield
    except ScheduleError as error:
        raise ScheduleError(f"step {number} of the trace: {error}") from None


def _quoted(value: Any) -> Any:
    """Among inputs a bare string is the name of a handle, so a real one has quotes in it."""
    if isinstance(value, list | tuple):
        return [_quoted(item) for item in value]
    return f'"{value}"' if isinstance(value, str) else value


def _unquoted(value: Any, handles: Mapping[str, Handle], depth: int = 0) -> Any:
    if isinstance(value, list | tuple) and depth < 3:
        return [_unquoted(item, handles, depth + 1) for item in value]
    if not isinstance(value, str):
        return value
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] == '"' else _look_up(handles, value)


class _Named(Handle):
    """A result that a stored trace names. What it is shows when its step runs."""

    prefix = "x"


def _from_json(json_obj: Any) -> Trace:
    match json_obj:
        case [[*steps], [*decisions]]:
            pass
        case [[*_], [*_], version]:
            raise ScheduleError(f"the trace has format version {version}; upgrade Tilewright to read it")
        case _:
            raise ScheduleError("a trace in JSON is a list of two lists, [instructions, decisions]")
    trace, handles = Trace(), dict[str, Handle]()
    for number, step in enumerate(steps):
        with _step(number):
            match step:
                case [str(name), [*inputs], [*attrs], [*names]] if all(
                    isinstance(each, str) for each in names
                ):
                    inputs, outputs = _unquoted(inputs, handles), list[Handle](map(_Named, names))
                    trace.append(Instruction(InstructionKind.get(name), inputs, attrs, outputs))
                    handles.update(zip(names, outputs, strict=True))
                case _:
                    raise ScheduleError("an instruction is a list of [kind, inputs, attributes, outputs]")
    for entry in decisions:
        match entry:
            case [int(number), decision] if 0 <= number < len(steps) and trace.insts[number].kind.is_sampling:
                trace.decisions[trace.insts[number]] = decision
            case _:
                raise ScheduleError(f"the decision {entry!r} is not [the number of a sampling step, a value]")
    return trace
