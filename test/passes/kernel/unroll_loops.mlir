// RUN: tilewright-opt --unroll-loops --canonicalize %s | FileCheck %s

// CHECK-LABEL: @constant
// CHECK-NOT: scf.
// CHECK: memref.store %arg1, %arg0[%c0]
// CHECK-NEXT: memref.store %arg1, %arg0[%c1]
// CHECK-NEXT: return
func.func @constant(%out: memref<?xf32>, %value: f32) attributes {loop.symbols = [], loop.work = "1"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  scf.for %i = %c0 to %c2 step %c1 {
    memref.store %value, %out[%i] : memref<?xf32>
  } {loop.kind = "unroll"}
  return
}

// CHECK-LABEL: @bounded
// CHECK-NOT: scf.for
// CHECK: scf.if
// CHECK-NEXT: memref.store %arg1, %arg0[%c0]
// CHECK: scf.if
// CHECK-NEXT: memref.store %arg1, %arg0[%c1]
// CHECK-NOT: memref.store
func.func @bounded(%out: memref<?xf32>, %value: f32) attributes {loop.symbols = ["n"], loop.work = "n"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %n = "loop.symbol"() {name = "n"} : () -> index
  %size = arith.minsi %n, %c2 : index
  scf.for %i = %c0 to %size step %c1 {
    memref.store %value, %out[%i] : memref<?xf32>
  } {loop.kind = "unroll"}
  return
}
