// RUN: tilewright-opt %S/Inputs/row_sums.mlir --target=cuda:sm_80 --default-schedule --bufferize-kernels --remap-loops --flatten-buffers \
// RUN:   --group-launches --privatize-buffers --reduce-across-threads | FileCheck %s

// Five shuffles within each warp, and then a place for each of the two warps.
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-NOT: gpu.shuffle
// CHECK: memref.alloc() : memref<2xf32>
// CHECK-NOT: "reduce"
