// RUN: tilewright-opt --kernel-abi --outline-parallel %s | FileCheck %s

// Two parallel loops, one directly inside the other, are one job. With little work it asks for one thread.
// CHECK-LABEL: func.func @kernel(
// CHECK-NOT: scf.for
// CHECK: constant @kernel.task0
// CHECK: %[[ENOUGH:.*]] = arith.cmpi uge, %{{.*}}, %c200000
// CHECK: %[[ASKED:.*]] = llvm.load
// CHECK: %[[THREADS:.*]] = arith.select %[[ENOUGH]], %[[ASKED]], %c1_i64
// CHECK: call @tw_parallel_for(%[[THREADS]],
// CHECK-NEXT: return
// CHECK-LABEL: func.func private @kernel.task0
// CHECK: scf.for
// CHECK: memref.store
// CHECK-NOT: loop.kind
// CHECK-NOT: task1
func.func @kernel(%out: memref<?xf32>) attributes {loop.symbols = ["n"], loop.work = "n"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1.0 : f32
  %n = "loop.symbol"() {name = "n"} : () -> index
  scf.for %i = %c0 to %n step %c1 {
    scf.for %j = %c0 to %c4 step %c1 {
      %row = arith.muli %i, %c4 : index
      %at = arith.addi %row, %j : index
      memref.store %one, %out[%at] : memref<?xf32>
    } {loop.kind = "parallel"}
  } {loop.kind = "parallel"}
  return
}
