"""One step of a trace, and the registry of the kinds of step."""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from tilewright.errors import ScheduleError


class Handle:
    """Stands for something in the schedule that returned it, and in that schedule's copies."""

    prefix: ClassVar[str]

    def __init__(self, description: str = "?"):
        self.description = description

    def __repr__(self) -> str:
        return self.description


class BlockRV(Handle):
    prefix = "b"


class LoopRV(Handle):
    prefix = "l"


class ExprRV(Handle):
    """A sampled integer. `Schedule.get` gives its value."""

    prefix = "v"


@dataclass(frozen=True, eq=False)
class InstructionKind:
    """A primitive of `Schedule`. Its method's signature gives its Python and JSON forms.

    The parameters named in `inputs` may hold handles. If the last has a star, each item is an input.
    The others are attributes, except `decision`. A pure step changes no IR, so it can go if nothing uses it.
    """

    name: str
    is_pure: bool
    inputs: tuple[str, ...]
    method: Callable[..., Any]

    _registry: ClassVar[dict[str, InstructionKind]] = {}

    @classmethod
    def register(cls, kind: InstructionKind) -> None:
        cls._registry[kind.name] = kind

    @classmethod
    def get(cls, name: str) -> InstructionKind:
        """TVM's newer "GetSBlock" is "GetBlock"."""
        if (kind := cls._registry.get("GetBlock" if name == "GetSBlock" else name)) is None:
            raise ScheduleError(f'there is no instruction "{name}"; there are {", ".join(cls._registry)}')
        return kind

    def __repr__(self) -> str:
        return f"InstructionKind({self.name!r})"

    @cached_property
    def signature(self) -> inspect.Signature:
        whole = inspect.signature(self.method)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    @cached_property
    def attrs(self) -> tuple[str, ...]:
        inputs = {name.lstrip("*") for name in self.inputs}
        return tuple(name for name in self.signature.parameters if name not in inputs and name != "decision")

    @property
    def is_sampling(self) -> bool:
        return "decision" in self.signature.parameters

    def flatten(self, arguments: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
        """A call's inputs and attributes."""
        inputs: list[Any] = []
        for name in self.inputs:
            value = arguments[name.lstrip("*")]
            if name.startswith("*") and not isinstance(value, list):
                raise ScheduleError(f"{name[1:]} must be a list")
            inputs += value if name.startswith("*") else [value]
        return inputs, [arguments[name] for name in self.attrs]

    def call_arguments(self, inputs: Sequence[Any], attrs: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The reverse of `flatten`. Attributes that are left out at the end take their defaults."""
        fixed = [name for name in self.inputs if not name.startswith("*")]
        spread = self.inputs[-1][1:] if len(fixed) < len(self.inputs) else None
        named = dict(zip(fixed, inputs, strict=False)) | dict(zip(self.attrs, attrs, strict=False))
        positional, rest = [], list(inputs[len(fixed) :])
        if spread and self.signature.parameters[spread].kind is inspect.Parameter.VAR_POSITIONAL:
            positional = rest
        elif spread:
            named[spread] = rest
        try:
            self.signature.bind(*positional, **named)
            well_formed = len(attrs) <= len(self.attrs) and (spread or not rest)
        except TypeError:
            well_formed = False
        if not well_formed:
            raise ScheduleError(
                f"{self.name} takes the inputs {list(self.inputs)} and attributes {list(self.attrs)}"
            )
        return positional, {name: named[name] for name in self.signature.parameters if name in named}

    def format_call(
        self, positional: Sequence[Any], named: Mapping[str, Any], name_of: Callable[[Handle], str]
    ) -> str:
        def text(value: Any) -> str:
            if isinstance(value, list | tuple):
                return f"[{', '.join(map(text, value))}]"
            if isinstance(value, str):
                return json.dumps(value, ensure_ascii=False)
            if isinstance(value, float) and not math.isfinite(value):
                return f'float("{value}")'
            return name_of(value) if isinstance(value, Handle) else repr(value)

        arguments = [*map(text, positional), *(f"{key}={text(value)}" for key, value in named.items())]
        return f"sch.{self.method.__name__}({', '.join(arguments)})"


@dataclass(frozen=True, eq=False)
class Instruction:
    """Instructions are compared by identity, so that each can have its own decision."""

    kind: InstructionKind
    inputs: list[Any]
    attrs: list[Any]
    outputs: list[Handle]


def map_handles(value: Any, change: Callable[[Handle], Any]) -> Any:
    if isinstance(value, list | tuple):
        return [map_handles(item, change) for item in value]
    return change(value) if isinstance(value, Handle) else value
