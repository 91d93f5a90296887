// RUN: tilewright-opt --loop-to-linalg %s | FileCheck %s

!x = tensor<?x8xf32, ["n"]>
!y = tensor<?xf32, ["n"]>

// A reduction is a fill and a generic, which write into the caller's tensor.
// CHECK-LABEL: @row_sums
// CHECK-SAME: loop.symbols = ["n"]
// CHECK: "loop.output"() {index = 0 : i64}
// CHECK: %[[ZEROS:.*]] = linalg.fill {loop.init = "C"}
// CHECK: linalg.generic
// CHECK-SAME: iterator_types = ["parallel", "reduction"]
// CHECK-SAME: outs(%[[ZEROS]] : tensor<?xf32>)
// CHECK-SAME: loop.block = "C"
// CHECK-NEXT: ^bb0(%[[IN:.*]]: f32, %[[SUM:.*]]: f32):
// CHECK: arith.addf %[[SUM]], %[[IN]]
func.func @row_sums(%x: !x) -> !y {
  %C = "loop.block"() ({
  ^bb0(%i: index, %k: index, %sum: f32):
    %a = "loop.load"(%x, %i, %k) : (!x, index, index) -> f32
    %next = arith.addf %sum, %a : f32
    vector.yield %next : f32
  }) {name = "C", reduce = [8], init = 0.0 : f32} : () -> !y
  return %C : !y
}

// An index that is no plain axis is computed in the body.
// CHECK-LABEL: @reversed
// CHECK: linalg.generic
// CHECK: linalg.index 0
// CHECK: tensor.extract
func.func @reversed(%x: tensor<8xf32>) -> tensor<8xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %c7 = arith.constant 7 : index
    %j = arith.subi %c7, %i : index
    %a = "loop.load"(%x, %j) : (tensor<8xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B"} : () -> tensor<8xf32>
  return %B : tensor<8xf32>
}
