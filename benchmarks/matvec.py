"""Products of a few rows with a matrix that is too large for any cache, against the memory's bandwidth.

python benchmarks/matvec.py --threads 1 2
"""

import argparse
import functools
import statistics

import numpy as np

import tilewright as tw
from tilewright import graph
from tilewright.backend.roofline import memory_bandwidth
from tilewright.cli.timing import time_calls
from tilewright.runtime.memory import allocate

SIZE = 8192
PRODUCTS = {
    "x @ constant": lambda x, given, constant: x @ constant,
    "x @ input": lambda x, given, constant: x @ given,
    "x @ input.T": lambda x, given, constant: graph.dense(x, given),
    "input @ x.T": lambda x, given, constant: graph.dense(given, x),
}


def compiled(product, rows, matrix, target, threads):
    x, given = graph.Var("x", graph.Tensor((rows, SIZE))), graph.Var("given", graph.Tensor(matrix.shape))
    bb = graph.Builder()
    with bb.function("main", [x, given]):
        bb.emit_func_output(PRODUCTS[product](x, given, matrix))
    return tw.compile(bb.get(), target, threads)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--products", nargs="+", choices=PRODUCTS, default=PRODUCTS)
    parser.add_argument("--rows", nargs="+", default=["1", "4", "n"], help="n is a symbol, and runs as 1")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    matrix = allocate((SIZE, SIZE), "float32")
    np.random.default_rng(0).random(dtype="float32", out=matrix)
    print("threads  product       rows   GB/s  measured  share")
    for threads in arguments.threads:
        for product in arguments.products:
            for rows in arguments.rows:
                x = np.ones((int(rows) if rows.isdigit() else 1, SIZE), "float32")
                call = functools.partial(
                    compiled(product, rows, matrix, arguments.target, threads), x, matrix
                )
                rounds = [
                    (
                        memory_bandwidth("cpu", threads),
                        matrix.nbytes / statistics.median(time_calls(call, 0.1, 3)),
                    )
                    for _ in range(arguments.rounds)
                ]
                limit, ours = np.median(rounds, axis=0) / 1e9
                share = statistics.median(b / a for a, b in rounds)
                print(
                    f"{threads:7}  {product:13} {rows:>4} {ours:6.1f} {limit:9.1f} {share:6.0%}", flush=True
                )


if __name__ == "__main__":
    main()
