// RUN: tilewright-opt --prefetch-loads %s | FileCheck %s

// A step reads two lines of the panel, 4 steps ahead of which is 128 elements on. The row moves too slowly.
// CHECK-LABEL: @product
// CHECK: scf.for
// CHECK: arith.constant 128
// CHECK: memref.prefetch %[[PANEL:.*]][
// CHECK: arith.constant 144
// CHECK: memref.prefetch %[[PANEL]][
// CHECK-NOT: memref.prefetch
func.func @product(%row: memref<?xf32>, %panel: memref<?xf32>, %out: memref<?xf32>) attributes {loop.symbols = [], loop.work = "1"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  scf.for %k = %c0 to %c32 step %c1 {
    scf.for %j = %c0 to %c32 step %c1 {
      %start = arith.muli %k, %c32 : index
      %at = arith.addi %start, %j : index
      %a = memref.load %row[%k] : memref<?xf32>
      %b = memref.load %panel[%at] : memref<?xf32>
      %product = arith.mulf %a, %b : f32
      memref.store %product, %out[%j] : memref<?xf32>
    }
  } {user.prefetch = 4}
  return
}
