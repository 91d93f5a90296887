"""Timing calls, and printing times."""

import time
from collections.abc import Callable


def time_calls(call: Callable[[], object], seconds: float, fewest: int = 1) -> list[float]:
    """The seconds that each call took, of as many as start within `seconds`."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < fewest:
        call()
        times.append(time.perf_counter() - start)
    return times


def format_seconds(seconds: float) -> str:
    """Three significant digits, in the unit that suits."""
    rounded = float(f"{seconds:.3g}")
    unit, scale = ("s", 1) if rounded >= 1 else ("ms", 1e3) if rounded >= 1e-3 else ("us", 1e6)
    return f"{rounded * scale:g} {unit}"
