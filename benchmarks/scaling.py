"""Compiles a transformer, and then one with ten times the layers. Linear cost grows as the nodes do.

Each compile is a fresh process with an empty cache. Its layers are narrow, so the graph is what costs, and
not the weights. Times are CPU times, the workers' included. A model of one layer gives the fixed cost, and
the last row leaves that out. Each figure is the least of a few rounds.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from compile_cost import measure
from tables import print_heading, print_row, status_of

# The smaller model adds little to the fixed cost, so the ratio is only good to about a fifth.
ROUNDS, MOST_OVER_LINEAR = 3, 1.2

WIDTH, HEADS = 32, 4
WEIGHTS = {
    **dict.fromkeys(["wq", "wk", "wv", "wo"], (WIDTH, WIDTH)),
    **dict.fromkeys(["bq", "bk", "bv", "bo", "gain1", "gain2", "shift1", "shift2", "bdown"], (WIDTH,)),
    "up": (WIDTH, 4 * WIDTH),
    "bup": (4 * WIDTH,),
    "down": (4 * WIDTH, WIDTH),
}
# As exporters write a layer of BERT, with shapes worked out in the graph. `$` stands for the layer's number.
PROJECTION = """
    {0}0$ = MatMul(x$, w{0}$)  {0}1$ = Add({0}0$, b{0}$)  {0}2$ = Reshape({0}1$, split$)
    {0}$ = Transpose<perm = {1}>({0}2$)"""
LAYER = f"""
    shape$ = Shape(x$)  rows$ = Gather(shape$, leading)  split$ = Concat<axis = 0>(rows$, heads)
    {PROJECTION.format("q", [0, 2, 1, 3])}
    {PROJECTION.format("k", [0, 2, 3, 1])}
    {PROJECTION.format("v", [0, 2, 1, 3])}
    scores$ = MatMul(q$, k$)  scaled$ = Mul(scores$, half)  masked$ = Add(scaled$, mask)
    shares$ = Softmax(masked$)  mixed$ = MatMul(shares$, v$)  joined$ = Transpose<perm = [0, 2, 1, 3]>(mixed$)
    flat$ = Reshape(joined$, shape$)  o0$ = MatMul(flat$, wo$)  o1$ = Add(o0$, bo$)  o2$ = Add(o1$, x$)
    h$ = LayerNormalization(o2$, gain1$, shift1$)
    u0$ = MatMul(h$, up$)  u1$ = Add(u0$, bup$)  u2$ = Gelu(u1$)
    d0$ = MatMul(u2$, down$)  d1$ = Add(d0$, bdown$)  d2$ = Add(d1$, h$)
    NEXT = LayerNormalization(d2$, gain2$, shift2$)"""


def transformer(layers: int) -> onnx.ModelProto:
    body = "".join(LAYER.replace("$", f"_{k}").replace("NEXT", f"x_{k + 1}") for k in range(layers))
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 20]>
        encoder (float[batch, seq, {WIDTH}] x_0, float[batch, 1, 1, seq] mask)
            => (float[batch, seq, {WIDTH}] x_{layers})
            <int64[2] leading = {{0, 1}}, int64[2] heads = {{{HEADS}, {WIDTH // HEADS}}},
             float half = {{0.5}}>
        {{ {body} }}""")
    random = np.random.default_rng(0)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(random.standard_normal(shape, "float32") / 8, f"{name}_{k}")
        for k in range(layers)
        for name, shape in WEIGHTS.items()
    )
    return model


def cost_of(layers: int) -> np.ndarray:
    """Nodes, CPU seconds and megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model := transformer(layers), path := str(Path(folder, "model.onnx")))
        cost = measure(path, {}, folder)
    return np.array([len(model.graph.node), cost.cpu_seconds, cost.peak_bytes / 1e6])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=48, help="of the smaller model (default: 48)")
    few = parser.parse_args().layers
    if few < 2:
        parser.error("--layers must be at least 2")
    counts = 1, few, 10 * few
    costs = np.min([list(map(cost_of, counts)) for _ in range(ROUNDS)], axis=0)
    print_heading("layers", "ONNX nodes", "CPU time", "memory")
    for layers, (nodes, seconds, megabytes) in zip(counts, costs, strict=True):
        print_row(layers, f"{nodes:,.0f}", f"{seconds:.1f} s", f"{megabytes:,.0f} MB")
    fixed, small, large = costs
    growth = (large - fixed) / (small - fixed)
    for label, ratios in ("ratio", large / small), ("ratio, less one layer's cost", growth):
        print_row(label, *(f"{ratio:.1f}" for ratio in ratios))
    is_linear = growth[1] <= MOST_OVER_LINEAR * growth[0]
    return status_of([] if is_linear else ["the time grows faster than the graph"])


if __name__ == "__main__":
    sys.exit(main())
