// RUN: tilewright-opt %S/Inputs/row_sums.mlir --target=cuda:sm_80 --default-schedule --bufferize-kernels --remap-loops --flatten-buffers \
// RUN:   --group-launches --privatize-buffers --reduce-across-threads --pipeline-copies --place-buffers --map-threads --place-barriers | FileCheck %s

// One between the warps' results and their sum. The shuffles need none.
// CHECK-NOT: gpu.barrier
// CHECK-COUNT-5: gpu.shuffle
// CHECK: memref.store {{.*}} : memref<2xf32>
// CHECK: gpu.barrier
// CHECK: memref.load {{.*}} : memref<2xf32>
