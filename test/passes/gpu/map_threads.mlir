// RUN: tilewright-opt %S/Inputs/row_sums.mlir --target=cuda:sm_80 --default-schedule --bufferize-kernels --remap-loops --flatten-buffers \
// RUN:   --group-launches --privatize-buffers --reduce-across-threads --pipeline-copies --place-buffers --map-threads | FileCheck %s

// No bound loop is left but the six around everything.
// CHECK-NOT: user.thread
// CHECK: gpu.shuffle
// CHECK: {user.thread = "threadIdx.z"}
// CHECK-NEXT: {user.thread = "threadIdx.y"}
// CHECK-NEXT: {user.thread = "threadIdx.x"}
// CHECK-NEXT: {user.thread = "blockIdx.z"}
// CHECK-NEXT: {user.thread = "blockIdx.y"}
// CHECK-NEXT: {user.thread = "blockIdx.x"}
