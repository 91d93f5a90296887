"""Times each graph pass on 1,000 and on 10,000 ops. A pass that takes linear time has a ratio near 10.

The times are this process's CPU time, so they leave out the kernels that folding compiles.
"""

import gc
import time
from collections.abc import Callable, Iterator

import numpy as np

import tilewright as tw
from tilewright import graph, passes
from tilewright.dialects.context import mlir_context
from tilewright.graph import pattern
from tilewright.passes.manager import run_in_place
from tilewright.passes.pipelines import LOWER_GRAPH, OPTIMIZE
from tilewright.targets import host_target

SIZES = (1_000, 10_000)
OPS_A_LAYER = 20
ALONE = ("to-a-normal-form", "annotate-spans", "bind-params{scale=2}", "rewrite-fma", "to-non-dataflow")
ROWS = graph.Tensor(("n", 4))


def network(ops: int) -> tw.Module:
    """One long chain, in which every layer has a dataflow block, a call and a branch."""
    bb, x, flag = graph.Builder(), graph.Var("x", ROWS), graph.Var("flag", graph.Tensor((), "bool"))
    scale = graph.Var("scale", graph.Tensor(()))
    with bb.function("activate", [x]) as activate:
        bb.emit_func_output(graph.tanh(x))
    with bb.function("main", [x, scale, flag]):
        y = x
        for layer in range(ops // OPS_A_LAYER):
            with bb.dataflow():
                hidden = graph.softmax(y @ np.full((4, 4), layer, "float32")) * scale + y
                y = bb.emit_output(graph.transpose(graph.exp(graph.transpose(hidden))) - 1)
            y = bb.emit(activate(y))
            y = bb.emit(graph.if_(flag, -y, y))
        bb.emit_func_output(y)
    return bb.get()


def seconds(work: Callable[..., object], *arguments: object) -> float:
    gc.collect()
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def apply(module: tw.Module, step: str) -> None:
    with mlir_context():
        run_in_place(module, [step], host_target())


def untyped_chain(ops: int) -> tw.Module:
    first = 'func.func @main(%x: tensor<4xf32>) {\n%0 = "graph.exp"(%x) : (tensor<4xf32>) -> tensor<*xf32>'
    rest = [f'%{k + 1} = "graph.exp"(%{k}) : (tensor<*xf32>) -> tensor<*xf32>' for k in range(ops - 1)]
    return tw.parse("\n".join([first, *rest, "return }"]))


def fuse_by_pattern(module: tw.Module) -> tw.Module:
    a, b, c = pattern.wildcard(), pattern.wildcard(), pattern.wildcard()
    return pattern.rewrite(module, (a * b).used_once() + c, lambda m: graph.ewise_fma(m[a], m[b], m[c]))


def measure(ops: int) -> Iterator[tuple[str, float]]:
    built: list[tw.Module] = []
    yield "Builder", seconds(lambda: built.append(network(ops)))
    (module,) = built
    yield "Visitor", seconds(graph.Visitor(), module)
    yield "pattern.rewrite (a Mutator)", seconds(fuse_by_pattern, module)
    yield "structural_equal", seconds(graph.structural_equal, module, module)
    yield "(verifying)", seconds(passes.run, module, "infer-type")
    yield "infer-type", seconds(apply, untyped_chain(ops), "infer-type")
    for step in ALONE:
        yield step, seconds(apply, module.copy(), step)
    for step in *OPTIMIZE, *LOWER_GRAPH, "emit-host":
        yield step, seconds(apply, module, step)


def main() -> None:
    list(measure(2 * OPS_A_LAYER))  # Imports and caches.
    print(f"{'':28}{SIZES[0]:>8,} ops{SIZES[1]:>8,} ops   ratio")
    for (name, small), (_, large) in zip(*map(measure, SIZES), strict=True):
        print(f"{name:28}{small * 1e3:9.0f} ms{large * 1e3:9.0f} ms{large / small:8.1f}", flush=True)


if __name__ == "__main__":
    main()
