"""The passes by name. MLIR can run a Python pass, but can't look one up in a pipeline string."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from tilewright.errors import Error
from tilewright.targets import Target

_LEVELS = ("graph", "lowering", "kernel", "gpu")
MAX_OPT_LEVEL = 2


@dataclass(frozen=True)
class Pass:
    """`function` changes a module in place. It may have the parameters `target`, and `option` for the
    text in `name{text}`."""

    name: str
    summary: str
    function: Callable[..., None]
    opt_level: int = 0

    def arguments(self, target: Target, option: str) -> dict[str, object]:
        parameters = inspect.signature(self.function).parameters
        if option and "option" not in parameters:
            raise Error(f"{self.name} takes no options")
        return {key: value for key, value in (("target", target), ("option", option)) if key in parameters}


_passes: dict[str, Pass] = {}
_Function = TypeVar("_Function", bound=Callable[..., None])


def register(name: str) -> Callable[[_Function], _Function]:
    """Make a function a pass. The first line of its docstring is its summary."""

    def add(function: _Function) -> _Function:
        _passes[name] = Pass(name, summary_of(function), function)
        return function

    return add


def summary_of(function: object) -> str:
    return (function.__doc__ or "").strip().partition("\n")[0]


def check_opt_level(level: int) -> int:
    if not isinstance(level, int) or not 0 <= level <= MAX_OPT_LEVEL:
        raise Error(f"opt_level is a whole number from 0 to {MAX_OPT_LEVEL}, not {level!r}")
    return level


@cache
def all_passes() -> dict[str, Pass]:
    for level in _LEVELS:
        package = importlib.import_module(f"tilewright.passes.{level}")
        for found in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{found.name}")
    return _passes
