// RUN: tilewright-opt %S/Inputs/row_sums.mlir --target=cuda:sm_80 --default-schedule --bufferize-kernels --remap-loops --flatten-buffers \
// RUN:   --group-launches --privatize-buffers --reduce-across-threads --pipeline-copies --place-buffers | FileCheck %s

// CHECK: scf.execute_region
// CHECK: %[[POOL:.*]] = memref.alloc() : memref<32xi8>
// CHECK: memref.view %[[POOL]][%c0{{.*}}][] : memref<32xi8> to memref<1xf32>
// CHECK: memref.view %[[POOL]][%c16{{.*}}][] : memref<32xi8> to memref<2xf32>
