"""Times the passes of this process: `enable()`, run or compile something, and `print(render())`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

__all__ = ["clear", "disable", "enable", "render"]


@dataclass
class _Row:
    seconds: float = 0
    runs: int = 0
    inner: dict[str, _Row] = field(default_factory=dict)


_top: dict[str, _Row] = {}
_running: ContextVar[_Row | None] = ContextVar("running_pass", default=None)
_enabled = False


def enable() -> None:
    global _enabled
    _enabled = True


def disable() -> None:
    """Stop timing. What was measured stays until `clear`."""
    global _enabled
    _enabled = False


def clear() -> None:
    _top.clear()


def render() -> str:
    """A row for each pass, under whatever ran it. Its own time leaves out the rows under it."""
    total = sum(row.seconds for row in _top.values())

    def line(name: str, row: _Row) -> str:
        own = row.seconds - sum(each.seconds for each in row.inner.values())
        share = row.seconds / (total or 1)
        return f"  {row.runs or '':>4}  {max(own, 0):8.4f}  {row.seconds:8.4f} ({share:6.1%})  {name}"

    def lines(rows: dict[str, _Row], indent: str) -> Iterator[str]:
        for name, row in list(rows.items()):
            yield line(indent + name, row)
            yield from lines(row.inner, indent + "  ")

    heading = "  Runs  Own Time  ----Wall Time----  ----Name----"
    return "\n".join([heading, *lines(_top, ""), line("Total", _Row(total, 0, _top))])


@contextmanager
def timed(name: str) -> Iterator[None]:
    if not _enabled:
        yield
        return
    outer = _running.get()
    row = (_top if outer is None else outer.inner).setdefault(name, _Row())
    token, start = _running.set(row), time.perf_counter()
    try:
        yield
    finally:
        row.seconds += time.perf_counter() - start
        row.runs += 1
        _running.reset(token)
