"""Runs a function in a worker process whose memory and processor time are capped."""

import math
import resource
import signal
from functools import partial

from tilewright.backend.isolation import Isolated

MEMORY_BYTES = 3 << 30
# Only for a process that sleeps for ever. The cap on time counts work, so a busy machine can't trip it.
_WAIT_SECONDS = 600


class Capped:
    """A worker that dies, or passes its time, makes `call` raise an Error. The next call has a new one."""

    def __init__(self):
        self._worker = Isolated()

    def call(self, function, job, seconds=20):
        return self._worker.call(partial(_capped, function, seconds), job, _WAIT_SECONDS, math.inf)

    def close(self):
        self._worker.close()


def _capped(function, seconds, job):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return function(job)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
