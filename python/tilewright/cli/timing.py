"""Timing calls."""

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
