"""Takes a plain matrix product to the speed of numpy's, one step at a time, on one thread.

Each schedule takes turns with numpy, and the ratio is the median over the rounds.
"""

import os
import statistics
import time

# Before numpy starts its BLAS.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["VECLIB_MAXIMUM_THREADS"] = "1"

import numpy as np

import tilewright as tw
from tilewright import loop

N = 1024
# Twelve vectors of sums suit AVX2's sixteen registers, and NEON's too. For AVX-512, try 6 by 64.
ROWS, COLUMNS = 6, 16


def matmul() -> tw.Module:
    a, b = loop.placeholder((N, N), name="A"), loop.placeholder((N, N), name="B")
    k = loop.reduce_axis(N)
    c = loop.compute((N, N), lambda i, j: loop.sum(a[i, k] * b[k, j], k), name="C")
    return loop.function([a, b], [c])


def steps(sch: tw.Schedule):
    c = sch.get_block("C")
    i, j, k = sch.get_loops(c)
    yield "as written"
    io, ii = sch.split(i, [None, ROWS])
    jo, ji = sch.split(j, [None, COLUMNS])
    sch.reorder(jo, io, k, ii, ji)
    yield "tiled"
    sch.vectorize(ji)
    sch.unroll(ii)
    yield "vectorized and unrolled"
    result = sch.cache_write(c, 0, "local")
    sch.reverse_compute_at(result, io)
    *_, rows, columns = sch.get_loops(result)
    sch.unroll(rows)
    sch.vectorize(columns)
    yield "sums kept in registers"
    panel = sch.cache_read(c, 1, "local")
    sch.compute_at(panel, jo)
    sch.vectorize(sch.get_loops(panel)[-1])
    yield "B packed, a panel at a time"


def seconds(function, *arguments) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main() -> None:
    a, b = np.random.default_rng(0).standard_normal((2, N, N), "float32")
    sch = tw.Schedule(matmul())
    for label in steps(sch):
        ours = tw.compile(sch.mod, threads=1)
        np.testing.assert_allclose(ours(a, b), a @ b, atol=1e-3)
        rounds, deadline = [], time.perf_counter() + 2
        while time.perf_counter() < deadline:
            rounds.append((seconds(ours, a, b), seconds(np.matmul, a, b)))
        speed = 2e-9 * N**3 / statistics.median(mine for mine, _ in rounds)
        ratio = statistics.median(theirs / mine for mine, theirs in rounds)
        print(f"{label:30} {speed:6.1f} GFLOP/s {ratio:6.2f}x numpy", flush=True)
    print()
    sch.show()


if __name__ == "__main__":
    main()
