// RUN: tilewright-opt --target cpu:haswell --default-schedule %S/../../schedule/Inputs/matmul.mlir \
// RUN:   | FileCheck %s --check-prefix=PRODUCT
// RUN: tilewright-opt --target cpu:haswell --default-schedule %S/../../schedule/Inputs/chain.mlir \
// RUN:   | FileCheck %s --check-prefix=CHAIN

// A product keeps a tile of sums in registers: rows are unrolled and columns are vectors, inside k.
// PRODUCT: scf.for {{.*}} to %c12 step %c6 iter_args
// PRODUCT: scf.for {{.*}} to %c20 step %c1 iter_args
// PRODUCT: loop.block = "C"
// PRODUCT: } {loop.kind = "vectorize"}
// PRODUCT: } {loop.kind = "unroll"}
// PRODUCT: } {loop.kind = "parallel"}

// A producer is computed inside its consumer's loop, a row at a time.
// CHAIN: scf.for {{.*}} to %c12 step %c1 iter_args
// CHAIN-NOT: to %c12 step
// CHAIN: loop.block = "B"
// CHAIN: } {loop.kind = "vectorize"}
// CHAIN-NOT: to %c12 step
// CHAIN: loop.block = "C"
// CHAIN: } {loop.kind = "vectorize"}
// CHAIN: } {loop.kind = "parallel"}
