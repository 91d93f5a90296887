// RUN: tilewright-opt --target cpu:haswell --vectorize-loops %s | FileCheck %s

// CHECK-LABEL: @short
// CHECK-NOT: scf.for
// CHECK: vector.store {{.*}} vector<5xf32>
func.func @short(%out: memref<?xf32>, %value: f32) attributes {loop.symbols = [], loop.work = "1"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  scf.for %i = %c0 to %c5 step %c1 {
    memref.store %value, %out[%i] : memref<?xf32>
  } {loop.kind = "vectorize"}
  return
}

// CHECK-LABEL: @symbolic
// CHECK: scf.for
// CHECK: vector.store {{.*}} vector<8xf32>
// CHECK: vector.create_mask
// CHECK: vector.maskedstore
func.func @symbolic(%out: memref<?xf32>, %value: f32) attributes {loop.symbols = ["n"], loop.work = "n"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "loop.symbol"() {name = "n"} : () -> index
  scf.for %i = %c0 to %n step %c1 {
    memref.store %value, %out[%i] : memref<?xf32>
  } {loop.kind = "vectorize"}
  return
}

// CHECK-LABEL: @reduction
// CHECK: scf.for {{.*}} iter_args
// CHECK: arith.addf {{.*}} : vector<
// CHECK: vector.reduction <add>
// CHECK: memref.store
func.func @reduction(%x: memref<?xf32>, %out: memref<?xf32>) attributes {loop.symbols = [], loop.work = "1"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  scf.for %k = %c0 to %c256 step %c1 {
    %a = memref.load %x[%k] : memref<?xf32>
    %sum = memref.load %out[%c0] : memref<?xf32>
    %next = arith.addf %sum, %a : f32
    memref.store %next, %out[%c0] : memref<?xf32>
  } {loop.kind = "vectorize"}
  return
}
