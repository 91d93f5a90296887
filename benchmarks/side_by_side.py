"""Times two contenders in one process, so that neither gains from the machine's moods or the other's.

A round gives each a turn, and who goes first alternates. The speed is the median of the rounds' ratios,
so a slow spell of the machine falls on both sides of a ratio or is outvoted.

Both thread pools spin for a while after a call, and would take cores from the other's turn. So a turn
starts only once the process has gone idle, and its first call, which wakes the pool and refills the
caches, is discarded. The calls that count then run back to back, with the pool spinning as it would in use.
"""

import statistics
import time
from dataclasses import dataclass

from tilewright.cli.timing import time_calls

TURN_SECONDS = 0.25
FEWEST_CALLS = 3
IDLE_SECONDS = 0.02
LONGEST_WAIT_SECONDS = 2


@dataclass(frozen=True)
class Timing:
    """Medians over the rounds: each one's seconds a call, and theirs over ours."""

    ours: float
    theirs: float
    speed: float


def compare(ours, theirs, rounds):
    turns = {ours: [], theirs: []}
    for number in range(rounds):
        for call in (theirs, ours) if number % 2 else (ours, theirs):
            turns[call].append(take_turn(call))
    ratios = [b / a for a, b in zip(turns[ours], turns[theirs], strict=True)]
    return Timing(*map(statistics.median, (turns[ours], turns[theirs], ratios)))


def take_turn(call):
    wait_until_idle()
    call()
    return statistics.median(time_calls(call, TURN_SECONDS, FEWEST_CALLS))


def wait_until_idle():
    """Sleep until no thread of this process is using a core."""
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(IDLE_SECONDS)
        if time.process_time() - before < IDLE_SECONDS / 10:
            return
