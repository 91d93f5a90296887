// RUN: tilewright-opt %S/../../schedule/Inputs/chain.mlir --loop-to-linalg --bufferize-kernels | FileCheck %s

// The result becomes an argument, and only the block that is no result gets memory of its own.
// CHECK-LABEL: @main(%arg0: memref<?xf32>, %arg1: memref<?xf32>) attributes
// CHECK-DAG: %[[A:.*]] = memref.reinterpret_cast %arg0 {{.*}} to memref<12x16xf32>
// CHECK-DAG: %[[C:.*]] = memref.reinterpret_cast %arg1 {{.*}} to memref<12x16xf32>
// CHECK: %[[B:.*]] = memref.alloc() {{.*}}memref<12x16xf32>
// CHECK-NOT: memref.alloc
// CHECK: memref.load %[[A]][
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: memref.store {{.*}}, %[[B]][
// CHECK-NOT: memref.alloc
// CHECK: memref.load %[[B]][
// CHECK-NEXT: arith.negf
// CHECK-NEXT: memref.store {{.*}}, %[[C]][
// CHECK-NOT: linalg.
