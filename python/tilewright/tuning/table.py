"""The table of tasks: live on a terminal while tuning goes on, and as plain text at the end."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tilewright.durations import format_seconds
from tilewright.printable import printable
from tilewright.tuning.progress import TaskProgress, TuneResult

COLUMNS = ("kernel", "result", "calls", "share", "trials", "failed", "default", "tuned", "GFLOP/s", "gain")
_NAME_COLUMNS = 2
_REDRAW_SECONDS = 0.5


def by_share(result: TuneResult) -> list[TaskProgress]:
    return sorted(result.tasks, key=lambda task: -task.share)


def cells(progress: TaskProgress) -> list[str]:
    task = progress.task
    outputs = ", ".join(str(each.type) for each in task.args_info if each.role == "output")
    known = [task.name, outputs, str(task.calls)]
    if not progress.default_seconds:
        return known + ["-"] * (len(COLUMNS) - len(known))
    times = map(format_seconds, (progress.default_seconds, progress.seconds))
    counts = f"{progress.share:.1%}", str(progress.trials), str(progress.failures)
    return [*known, *counts, *times, f"{progress.flops_a_second / 1e9:.1f}", f"{progress.gain:.2f}x"]


def summary(result: TuneResult) -> list[str]:
    earlier = sum(task.earlier_trials for task in result.tasks)
    line = f"{result.trials:,} trials in {result.seconds:.0f} of {result.budget:.0f} s"
    line += f", after {earlier:,} in the database" if earlier else ""
    line += f"; the kernels are {result.gain:.2f}x as fast"
    line += "" if result.model_gain is None else f" alone, and {result.model_gain:.2f}x in the model"
    problems: dict[str, list[str]] = {}
    for task in result.tasks:
        if task.problem is not None:
            problems.setdefault(task.problem, []).append(task.task.name)
    skipped = [
        f"not tuned: {names[0] if len(names) == 1 else f'{len(names)} kernels'}: {problem}"
        for problem, names in problems.items()
    ]
    return [line, *skipped, *result.notes]


def lines(result: TuneResult, most_tasks: int | None = None) -> list[str]:
    rows = [list(COLUMNS), *map(cells, by_share(result)[:most_tasks])] if result.tasks else []
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = [
        "  ".join(
            c.ljust(w) if k < _NAME_COLUMNS else c.rjust(w)
            for k, (c, w) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    return aligned + list(map(printable, summary(result)))


@contextmanager
def live_table(result: TuneResult, wanted: bool) -> Iterator[Callable[[], None]]:
    """Gives a function that redraws it. Nothing draws in the background, where it would disturb a trial."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console, due = Console(stderr=True), 0.0
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:

        def redraw() -> None:
            nonlocal due
            if time.monotonic() >= due:
                shown = _narrowed(lines(result, max(console.height - 6, 1)), result, console.width)
                live.update(Text("\n".join(shown), no_wrap=True, overflow="crop"), refresh=True)
                due = time.monotonic() + _REDRAW_SECONDS

        yield redraw


def _narrowed(table: list[str], result: TuneResult, width: int) -> list[str]:
    """On a narrow terminal the names give way, and the figures stay."""
    count = len(table) - len(summary(result))
    if not count or (excess := len(table[0]) - width) <= 0:
        return table
    figures = table[0].index("  " + COLUMNS[_NAME_COLUMNS])
    return [row[: max(figures - excess, 0)] + row[figures:] for row in table[:count]] + table[count:]
