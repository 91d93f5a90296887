// RUN: tilewright-opt %S/Inputs/product.mlir --target=cuda:sm_80 --default-schedule --bufferize-kernels --remap-loops --flatten-buffers \
// RUN:   --group-launches --privatize-buffers | FileCheck %s

// Each lane has its 8 of a warp's 256 sums. The operands' tiles stay whole.
// CHECK: memref.alloca() : memref<8xf32>
// CHECK-COUNT-2: memref.alloc() {user.storage_scope = "shared"}
// CHECK-NOT: memref.alloc
