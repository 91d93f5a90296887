"""Adds an op with a kernel of its own, from outside the package: L1 distances between two sets of points."""

from functools import cache

import numpy as np

import tilewright as tw
from tilewright import graph, loop


@cache
def kernel(dtype: str) -> tw.Module:
    """Its sizes are symbols, which each call reads off its arguments and checks."""
    a, b = loop.placeholder(("n", "d"), dtype, "A"), loop.placeholder(("d", "m"), dtype, "B")
    k = loop.reduce_axis("d")
    distances = loop.compute(("n", "m"), lambda i, j: loop.sum(abs(a[i, k] - b[k, j]), k), name="D")
    sch = tw.Schedule(loop.function([a, b], [distances]))
    i, j, k = sch.get_loops(sch.get_block("D"))
    jo, ji = sch.split(j, [None, 16])
    sch.reorder(i, jo, k, ji)
    sch.vectorize(ji)
    sch.parallel(i)
    return sch.mod


def l1_distances(a: graph.Expr, b: graph.Expr) -> graph.Expr:
    """From each row of `a` to each row of `b`. `let` gives a Var, whose type picks the kernel."""
    return graph.let(a, lambda points: graph.call_dps(kernel(points.dtype), points, graph.transpose(b)))


def main() -> None:
    bb = graph.Builder()
    points = graph.Var("points", graph.Tensor(("count", "features"), "float32"))
    centers = graph.Var("centers", graph.Tensor(("clusters", "features"), "float32"))
    with bb.function("main", [points, centers]):
        distances = bb.emit(l1_distances(points * 2, centers), "distances")
        print(distances)
        bb.emit_func_output(graph.min(distances, axis=1))
    nearest, random = tw.compile(bb.get()), np.random.default_rng(0)
    for count, clusters, features in (100, 37, 8), (3, 64, 129), (1, 1, 1):
        x, y = (random.standard_normal((rows, features), "float32") for rows in (count, clusters))
        np.testing.assert_allclose(nearest(x, y), abs(2 * x[:, None] - y).sum(2).min(1), rtol=1e-5)
        print(f"{count} points, {clusters} centers, {features} features: as numpy")


if __name__ == "__main__":
    main()
