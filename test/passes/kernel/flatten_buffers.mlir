// RUN: tilewright-opt --flatten-buffers --canonicalize %s | FileCheck %s

// A small buffer goes on the stack, in rows of whole vectors, and a large one on the heap. The loop counts its steps.
// CHECK-LABEL: @kernel
// CHECK: %[[SMALL:.*]] = memref.alloca() {{.*}} : memref<96xf32>
// CHECK: %[[LARGE:.*]] = memref.alloc() : memref<120000xf32>
// CHECK: scf.for %[[I:.*]] = %c0 to %c3 step %c1
// CHECK: %[[ROW:.*]] = arith.muli %[[I]], %c32
// CHECK: %[[AT:.*]] = arith.addi %[[ROW]], %c1
// CHECK: memref.load %[[SMALL]][%[[AT]]]
// CHECK: memref.load %[[LARGE]][
func.func @kernel(%raw: memref<?xf32>) attributes {loop.symbols = [], loop.work = "1"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c12 = arith.constant 12 : index
  %out = memref.reinterpret_cast %raw to offset: [0], sizes: [12], strides: [1] : memref<?xf32> to memref<12xf32>
  %small = memref.alloc() : memref<12x5xf32>
  %large = memref.alloc() : memref<12x10000xf32>
  scf.for %i = %c0 to %c12 step %c4 {
    %a = memref.load %small[%i, %c1] : memref<12x5xf32>
    %b = memref.load %large[%i, %c0] : memref<12x10000xf32>
    %sum = arith.addf %a, %b : f32
    memref.store %sum, %out[%i] : memref<12xf32>
  }
  return
}
