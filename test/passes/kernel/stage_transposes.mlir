// RUN: tilewright-opt --vectorize-loops --target=cpu:haswell %s | FileCheck %s

// Four rows of the operand are loaded whole, and two rounds of shuffles turn them over.
// CHECK-LABEL: @transpose
// CHECK-COUNT-4: vector.load %arg0
// CHECK-COUNT-8: vector.shuffle
// CHECK: %[[TILE:.*]] = memref.alloca
// CHECK: scf.for
// CHECK: vector.load %[[TILE]]
// CHECK-NOT: memref.load
func.func @transpose(%x: memref<?xf32>, %out: memref<?xf32>) attributes {loop.symbols = [], loop.work = "1"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  scf.for %i = %c0 to %c4 step %c1 {
    scf.for %j = %c0 to %c4 step %c1 {
      %row = arith.muli %j, %c4 : index
      %from = arith.addi %row, %i : index
      %column = arith.muli %i, %c4 : index
      %to = arith.addi %column, %j : index
      %value = memref.load %x[%from] : memref<?xf32>
      memref.store %value, %out[%to] : memref<?xf32>
    } {loop.kind = "vectorize"}
  }
  return
}
