"""Passes that users write."""

import functools
import re
from collections.abc import Callable

from tilewright.dialects.module import Module, typed_copy
from tilewright.errors import Error
from tilewright.passes.manager import Sequential
from tilewright.passes.pipelines import LOWER_KERNEL, PIPELINES
from tilewright.passes.registry import Pass, all_passes, check_opt_level, summary_of

_defined: set[str] = set()


def module_pass(name: str, *, opt_level: int = 0) -> Callable[[Callable[..., Module]], Sequential]:
    """Make a function from a module to a module a pass, which pipelines and `tilewright-opt --load` can name.

    It may also have the parameters `target`, and `option` for the text in `name{text}`. The first line of
    its docstring is its summary. Defining the name again replaces the pass.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-zA-Z][\w.-]+", name):
        raise Error(f'a pass needs a name that can be a flag, as in @module_pass("my-pass"), not {name!r}')
    if name in PIPELINES or name in LOWER_KERNEL or (name in all_passes() and name not in _defined):
        raise Error(f"{name} is one of Tilewright's passes: choose another name")
    check_opt_level(opt_level)

    def define(function: Callable[..., Module]) -> Sequential:
        if not callable(function):
            raise Error(f"a pass is a function from a module to a module, not {function!r}")

        @functools.wraps(function, updated=())
        def in_place(module: Module, **arguments: object) -> None:
            # Later passes change the module, so the user only ever holds copies.
            result = function(module.copy(), **arguments)
            if not isinstance(result, Module):
                raise Error(f"the pass {name} must return a Module, not {type(result).__name__}")
            result = typed_copy(result)
            module.mlir, module.weights = result.mlir, result.weights

        _defined.add(name)
        all_passes()[name] = Pass(name, summary_of(function), in_place, opt_level)
        return Sequential([name])

    return define
