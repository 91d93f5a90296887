"""The passes by name. MLIR can run a Python pass, but can't look one up in a pipeline string."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

_LEVELS = ("graph", "lowering", "kernel")


@dataclass(frozen=True)
class Pass:
    """`function` changes a module in place. It is also given the target, if it has such a parameter."""

    name: str
    summary: str
    function: Callable[..., None]
    takes_target: bool


_passes: dict[str, Pass] = {}
_Function = TypeVar("_Function", bound=Callable[..., None])


def register(name: str) -> Callable[[_Function], _Function]:
    """Make a function a pass. The first line of its docstring is its summary."""

    def add(function: _Function) -> _Function:
        summary = (function.__doc__ or "").strip().partition("\n")[0]
        _passes[name] = Pass(name, summary, function, "target" in inspect.signature(function).parameters)
        return function

    return add


@cache
def all_passes() -> dict[str, Pass]:
    for level in _LEVELS:
        package = importlib.import_module(f"tilewright.passes.{level}")
        for found in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{found.name}")
    return _passes
