"""Times contenders in one process, so that none gains from the machine's moods or another's.

A round gives each a turn, and every other round runs backwards. A speed is the median of the rounds' ratios,
so a slow spell of the machine falls on both sides of a ratio or is outvoted.

Thread pools spin for a while after a call, and would take cores from the next one's turn. So a turn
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
    return compare_all(ours, {"theirs": theirs}, rounds)["theirs"]


def compare_all(ours, others, rounds):
    """A Timing for each of the `others`, which are calls by name."""
    turns = {call: [] for call in (ours, *others.values())}
    for number in range(rounds):
        for call in reversed(turns) if number % 2 else turns:
            turns[call].append(take_turn(call))

    def timing(theirs):
        ratios = [b / a for a, b in zip(turns[ours], turns[theirs], strict=True)]
        return Timing(*map(statistics.median, (turns[ours], turns[theirs], ratios)))

    return {name: timing(call) for name, call in others.items()}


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
