// RUN: tilewright-opt --specialize-tails %s | FileCheck %s

// CHECK-LABEL: @ragged
// CHECK: %[[FULL:.*]] = arith.cmpi eq
// CHECK-NEXT: scf.if %[[FULL]]
// CHECK: scf.for {{.*}} to %c8
// CHECK: } {loop.kind = "vectorize"}
// CHECK-NEXT: } else {
// CHECK: scf.for {{.*}} to %{{[0-9]+}} step
// CHECK: } {loop.kind = "vectorize"}
func.func @ragged(%out: memref<?xf32>, %value: f32) attributes {loop.symbols = ["n"], loop.work = "n"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %n = "loop.symbol"() {name = "n"} : () -> index
  %tiles = arith.ceildivsi %n, %c8 : index
  scf.for %tile = %c0 to %tiles step %c1 {
    %start = arith.muli %tile, %c8 : index
    %left = arith.subi %n, %start : index
    %size = arith.minsi %left, %c8 : index
    scf.for %i = %c0 to %size step %c1 {
      %at = arith.addi %start, %i : index
      memref.store %value, %out[%at] : memref<?xf32>
    } {loop.kind = "vectorize"}
  }
  return
}

// CHECK-LABEL: @whole
// CHECK-NOT: scf.if
func.func @whole(%out: memref<?xf32>, %value: f32) attributes {loop.symbols = [], loop.work = "1"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    memref.store %value, %out[%i] : memref<?xf32>
  } {loop.kind = "vectorize"}
  return
}
