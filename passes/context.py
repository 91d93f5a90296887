"""`PassContext`: which passes run, and who watches them."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Self

from tilewright.dialects.module import Module
from tilewright.errors import Error
from tilewright.passes.pipelines import LOWER_KERNEL, REQUIRED
from tilewright.passes.registry import MAX_OPT_LEVEL, all_passes, check_opt_level

_entered: ContextVar[tuple[PassContext, ...]] = ContextVar("pass_contexts", default=())


class Instrument:
    """Watches each pass that runs, those that other passes run included. The module is a copy, to keep."""

    def before_pass(self, name: str, module: Module) -> None:
        """Override either method, or both."""

    def after_pass(self, name: str, module: Module) -> None:
        """Not called for a pass that fails."""


class PassContext:
    """Settings for the passes that this thread runs inside the `with` block, those of `compile` included.

    A pass is skipped if it is `disabled` or its level is above `opt_level`. Level 0 only runs what
    correctness needs, 1 simplifies and folds, and 2 also recognizes compound ops and picks layouts.
    The innermost context alone counts. `compile` lowers kernels in other processes, out of its reach.
    """

    def __init__(
        self,
        opt_level: int = MAX_OPT_LEVEL,
        disabled: Iterable[str] = (),
        instruments: Iterable[Instrument] = (),
    ):
        if isinstance(disabled, str) or not isinstance(disabled, Iterable):
            raise Error(f"disabled is a list of the names of passes, not {disabled!r}")
        self.opt_level, self.disabled = check_opt_level(opt_level), frozenset(map(_optional, disabled))
        self.instruments = tuple(instruments) if isinstance(instruments, Iterable) else (instruments,)
        for each in self.instruments:
            if not isinstance(each, Instrument):
                raise Error(f"an instrument is an instance of passes.Instrument, not {each!r}")

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _entered.set(_entered.get()[:-1])


def _optional(name: str) -> str:
    if name in REQUIRED:
        raise Error(f"{name} can't be disabled: nothing compiles without it")
    if name in LOWER_KERNEL:
        raise Error(f"{name} can't be disabled: it runs on kernels, which a PassContext doesn't reach")
    if not isinstance(name, str) or name not in all_passes():
        raise Error(f"there is no pass {name!r} to disable; `tilewright-opt --list-passes` lists them")
    return name


def current_context() -> PassContext:
    return (_entered.get() or (PassContext(),))[-1]
