"""The time of each schedule step on a 1024x1024x1024 product: the median over replays of one trace.

    python benchmarks/schedule_steps.py

The exit status is 1 if a step is over the bar.
"""

import statistics
import sys
import time
from collections import defaultdict

import tilewright as tw
from tilewright import loop

MOST_SECONDS, REPLAYS, N = 0.005, 41, 1024


class Timed:
    """A schedule that notes how long each of its steps takes."""

    def __init__(self, module, times):
        self._schedule, self._times = tw.Schedule(module, seed=0), times

    def __getattr__(self, name):
        def step(*arguments):
            start = time.perf_counter()
            result = getattr(self._schedule, name)(*arguments)
            self._times[name].append(time.perf_counter() - start)
            return result

        return step


def tiled(sch):
    c = sch.get_block("C")
    i, j, k = sch.get_loops(c)
    io, ii = sch.split(i, [None, 6])
    jo, ji = sch.split(j, sch.sample_perfect_tile(j, 2))
    sch.reorder(jo, io, k, ii, ji)
    sch.transform_layout(c, ("read", 1), lambda k, j: (j // 16, k, j % 16))
    outer = sch.fuse(jo, io)
    sch.reverse_compute_at(sch.cache_write(c, 0, "local"), outer)
    rows = sch.cache_read(c, 0, "local")
    sch.compute_at(rows, outer)
    sch.compute_inline(rows)
    sch.parallel(outer)
    sch.vectorize(ji)
    sch.unroll(ii)
    sch.decompose_reduction(c, k)


def factored(sch):
    c = sch.get_block("C")
    sch.pad_einsum(c, [6, 16, 5])
    sch.rfactor(sch.split(sch.get_loops(c)[2], [None, 5])[1], 0)


def main():
    a, b, k = loop.placeholder((N, N), name="A"), loop.placeholder((N, N), name="B"), loop.reduce_axis(N)
    c = loop.compute((N, N), lambda i, j: loop.sum(a[i, k] * b[k, j], k), name="C")
    module, times = loop.function([a, b], [c]), defaultdict(list)
    for _ in range(REPLAYS):
        tiled(Timed(module, times))
        factored(Timed(module, times))
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, seconds in sorted(medians.items(), key=lambda entry: entry[1]):
        print(f"{name:22} {seconds * 1e3:5.2f} ms")
    return int(max(medians.values()) > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
