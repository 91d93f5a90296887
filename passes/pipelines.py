"""The way down, as pipelines. Each has a name that stands for it in `tilewright-opt`."""

# Graph ops to better graph ops.
OPTIMIZE = (
    "set-mode",
    "drop-gradient-marks",
    "lambda-lift",
    "inline",
    "expand-dense",
    "insert-checks",
    "simplify",
    "graph-cse",
    "recognize",
    "fuse-attention",
    "select-implementations",
    "merge-products",
    "winograd",
    "choose-layouts",
    "sink-views",
    "graph-cse",
    "hoist-packing",
    "fold-constants",
    "vary-by-rows",
    "graph-dce",
)

# Graph ops to calls of loop functions, with their memory planned.
LOWER_GRAPH = ("recompute-masks", "limit-sizes", "fuse", "legalize", "explicit-memory", "plan-memory")

# What is left of upstream's dialects to the llvm dialect.
TO_LLVM = (
    "canonicalize",
    "cse",
    "arith-expand",
    "convert-math-to-llvm",
    "convert-math-to-libm",
    "convert-scf-to-cf",
    "convert-vector-to-llvm",
    "finalize-memref-to-llvm",
    "convert-func-to-llvm",
    "convert-arith-to-llvm",
    "convert-cf-to-llvm",
    "convert-ub-to-llvm",
    "reconcile-unrealized-casts",
)

# A module of kernels alone, to the llvm dialect.
LOWER_KERNEL = (
    "default-schedule",
    "bufferize-kernels",
    "remap-loops",
    "flatten-buffers",
    "prefetch-loads",
    "specialize-tails",
    "vectorize-loops",
    "expand-math",
    "unroll-loops",
    "kernel-abi",
    "outline-parallel",
    *TO_LLVM,
)
LOWER_PLAIN_KERNEL = ("loop-to-linalg", *LOWER_KERNEL[1:])

# A module of one kernel, to device code and a plan of its launches.
LOWER_GPU_KERNEL = (
    "default-schedule",
    "bufferize-kernels",
    "remap-loops",
    "flatten-buffers",
    "group-launches",
    "privatize-buffers",
    "reduce-across-threads",
    "pipeline-copies",
    "place-buffers",
    "map-threads",
    "place-barriers",
    "widen-accesses",
    "expand-math",
    "outline-launches",
    "lower-to-nvvm",
)

# The passes of `compile` that correctness doesn't need, with the lowest opt level at which each runs.
OPT_LEVELS = {
    "simplify": 1,
    "graph-cse": 1,
    "fold-constants": 1,
    "graph-dce": 1,
    "recognize": 2,
    "fuse-attention": 2,
    "merge-products": 2,
    "winograd": 2,
    "choose-layouts": 2,
    "sink-views": 2,
    "hoist-packing": 2,
    "vary-by-rows": 2,
    "recompute-masks": 2,
}
REQUIRED = {"infer-type", *OPTIMIZE, *LOWER_GRAPH, "emit-host"} - OPT_LEVELS.keys()

PIPELINES = {
    "optimize": OPTIMIZE,
    "lower-graph": LOWER_GRAPH,
    "lower-kernel": LOWER_KERNEL,
    "lower-gpu-kernel": LOWER_GPU_KERNEL,
}
