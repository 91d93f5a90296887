"""The progress bar of a long compile."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """A `progress` for `compile`. The bar shows only on a terminal, after a moment, and leaves no trace."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("compiling"), BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    console = Console(stderr=True)
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task("", total=None)

    def report(done: int, total: int) -> None:
        # More kernels may be found, and a full bar would stop the clock.
        bar.update(task, completed=done, total=total + (done == total), description=f"{done}/{total} kernels")

    delay = threading.Timer(_QUIET_SECONDS, bar.start)
    delay.start()
    try:
        yield report
    finally:
        delay.cancel()
        delay.join()
        if bar.live.is_started:
            bar.stop()
