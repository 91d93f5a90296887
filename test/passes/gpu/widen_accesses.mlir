// RUN: tilewright-opt %S/Inputs/product.mlir --target=cuda:sm_80 --default-schedule --bufferize-kernels --remap-loops --flatten-buffers \
// RUN:   --group-launches --privatize-buffers --reduce-across-threads --pipeline-copies --place-buffers --map-threads --place-barriers --widen-accesses | FileCheck %s

// Rows past the last are filled with zeros, by a copy of no bytes.
// CHECK: nvvm.cp.async.shared.global %{{.*}}, %{{.*}}, 16, cache = cg, %
// CHECK: nvvm.mma.sync
// CHECK: vector.store {{.*}} {alignment = 8 : i64} : memref<?xf32>, vector<2xf32>
// CHECK-NOT: "vectorize"
