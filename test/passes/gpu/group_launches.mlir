// RUN: tilewright-opt %S/Inputs/row_sums.mlir --target=cuda:sm_80 --default-schedule --bufferize-kernels --remap-loops --flatten-buffers \
// RUN:   --group-launches | FileCheck %s

// A block for each row, whose 256 elements are a vector for each of 64 threads.
// CHECK: scf.execute_region
// CHECK: {loop.kind = "reduce", user.thread = "threadIdx.x"}
// CHECK: user.thread = "blockIdx.x"
// CHECK: {loop.block_shape = [64, 1, 1]}
// CHECK-NOT: scf.execute_region
