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

// Four passes read the same 1024 elements, and each fetches 256 of the next 1024, 8 elements a step.
// CHECK-LABEL: @passes
// CHECK: scf.for
// CHECK-DAG: arith.constant 1024
// CHECK-DAG: arith.constant 256
// CHECK-DAG: arith.constant 8
// CHECK: scf.for
// CHECK: memref.prefetch
// CHECK-NOT: memref.prefetch
func.func @passes(%panel: memref<?xf32>, %out: memref<?xf32>) attributes {loop.symbols = [], loop.work = "1"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  scf.for %pass = %c0 to %c4 step %c1 {
    scf.for %k = %c0 to %c32 step %c1 {
      %at = arith.muli %k, %c32 : index
      %b = memref.load %panel[%at] : memref<?xf32>
      memref.store %b, %out[%pass] : memref<?xf32>
    } {user.prefetch = 4, user.prefetch_next = 1}
  }
  return
}
