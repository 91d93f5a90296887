// RUN: tilewright-opt %S/Inputs/row_sums.mlir --target=cuda:sm_80 --default-schedule --bufferize-kernels --remap-loops --flatten-buffers \
// RUN:   --group-launches --privatize-buffers --reduce-across-threads --pipeline-copies --place-buffers --map-threads --place-barriers --widen-accesses --outline-launches | FileCheck %s

// CHECK: tw.launch_plan = "{{.*}}main_0{{.*}}[64, 1, 1], 32]]]"
// CHECK: gpu.func @main_0
// CHECK: gpu.block_id x upper_bound 8
// CHECK: gpu.thread_id x upper_bound 64
// CHECK: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
// CHECK-NOT: memref
