"""How much memory the plan gives a model's intermediate tensors, beside the most that are ever live at once.

    python benchmarks/memory_plan.py

The exit status is 1 if a plan is over the bar.
"""

import itertools
import sys

import tilewright as tw
import zoo
from tilewright import symbolic
from tilewright.cli.terminal import exit_status
from tilewright.dialects.context import mlir_context
from tilewright.dialects.functions import input_names, input_types
from tilewright.dialects.module import main_function
from tilewright.dialects.types import type_of
from tilewright.passes.lowering.plan_memory import lifetimes, plan

MOST_RATIO = 1.15


def planned_and_live(main, inputs):
    pairs = zip(input_names(main), input_types(main), strict=True)
    sizes = {
        str(dim): n for name, tensor in pairs for dim, n in zip(tensor.shape, inputs[name].shape, strict=True)
    }
    changes = []
    for op, (first, last) in lifetimes(main).items():
        size = symbolic.evaluate(type_of(op.result).nbytes, sizes)
        changes += [(first, size), (last + 1, -size)]
    live = max(itertools.accumulate(change for _, change in sorted(changes)))
    return symbolic.evaluate(plan(main)[0], sizes), live


def main():
    print("| model | input | planned | live at the peak | ratio |\n| --- | ---: | ---: | ---: | ---: |")
    ratios = []
    for model in (zoo.fetch(name, zoo.FOLDER) for name in zoo.MODELS):
        module = tw.passes.run(tw.from_onnx(model.path), "optimize,lower-graph")
        for case, inputs in model.cases.items():
            with mlir_context():
                planned, live = planned_and_live(main_function(module), inputs)
            ratios.append(planned / live)
            print(
                f"| {model.name} | {case} | {planned / 1e6:.2f} MB | {live / 1e6:.2f} MB | {ratios[-1]:.2f} |"
            )
    return int(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(exit_status(main))
