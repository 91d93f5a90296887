// RUN: tilewright-opt %S/Inputs/product.mlir --target=cuda:sm_80 --default-schedule --bufferize-kernels --remap-loops --flatten-buffers \
// RUN:   --group-launches --privatize-buffers --reduce-across-threads --pipeline-copies | FileCheck %s

// CHECK-COUNT-2: memref.alloc() {loop.pipelined, user.storage_scope = "shared"}
// CHECK: nvvm.cp.async.commit.group
// CHECK: nvvm.cp.async.wait.group 0
// CHECK-NEXT: gpu.barrier
// CHECK: nvvm.cp.async.commit.group
// CHECK: nvvm.mma.sync
