"""One rewrite, a*b + c to a fused multiply-add, written as a mutator and as a pattern.

Both are passes by name too: tilewright-opt --load examples/custom_pass.py --fma-by-pattern model.mlir
"""

import numpy as np

import tilewright as tw
from tilewright import graph, passes
from tilewright.graph import pattern


class FuseMultiplyAdd(graph.Mutator):
    def visit_add(self, add):
        for term, other in add.args, add.args[::-1]:
            product = self.lookup(term)
            if product is not None and product.op == "multiply" and self.use_count(term) == 1:
                return graph.ewise_fma(*product.args, other)
        return add


@passes.module_pass("fma-by-mutator")
def fma_by_mutator(module: tw.Module) -> tw.Module:
    """Fuse multiplications into additions, with a mutator."""
    return FuseMultiplyAdd()(module)


@passes.module_pass("fma-by-pattern")
def fma_by_pattern(module: tw.Module) -> tw.Module:
    """Fuse multiplications into additions, with a pattern."""
    a, b, c = pattern.wildcard(), pattern.wildcard(), pattern.wildcard()
    return pattern.rewrite(module, (a * b).used_once() + c, lambda m: graph.ewise_fma(m[a], m[b], m[c]))


def polynomial(x):
    return 4 + (x * 2 + 3) * x


def main() -> None:
    bb, x = graph.Builder(), graph.Var("x", graph.Tensor(("n",), "float32"))
    with bb.function("main", [x]):
        bb.emit_func_output(polynomial(x))
    module, data = bb.get(), np.linspace(-1, 1, 100, dtype="float32")
    for rewrite in fma_by_mutator, fma_by_pattern:
        fused = rewrite(module)
        assert len(pattern.find(fused, pattern.op("ewise_fma"))) == 2
        assert graph.structural_equal(fused, passes.run(module, "rewrite-fma"))
        np.testing.assert_allclose(tw.compile(fused)(data), polynomial(data), rtol=1e-6)
    print(fused)
    print("Both agree with numpy and with the built-in pass. Against the original, the first change is")
    print(graph.structural_equal(module, fused).difference)


if __name__ == "__main__":
    main()
