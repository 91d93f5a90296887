// RUN: tilewright-opt %s | tilewright-opt | FileCheck %s

!x = tensor<?x8xf32, ["n"]>
!y = tensor<?xf32, ["n"]>

// CHECK-LABEL: @reduction
// CHECK-NEXT: "loop.block"
// CHECK-NEXT: ^bb0(%[[I:.*]]: index, %[[K:.*]]: index, %[[RUNNING:.*]]: f32):
// CHECK-NEXT: "loop.load"(%arg0, %[[I]], %[[K]]) : (tensor<?x8xf32, ["n"]>, index, index) -> f32
// CHECK-NEXT: %[[TERM:.*]] = "loop.term"
// CHECK-NEXT: arith.mulf %[[RUNNING]], %[[TERM]]
// CHECK-NEXT: vector.yield
// CHECK-NEXT: {axes = ["i", "k"], init = 1.000000e+00 : f32, name = "C", reduce = [8]}
func.func @reduction(%x: !x) -> !y {
  %C = "loop.block"() ({
  ^bb0(%i: index, %k: index, %running: f32):
    %a = "loop.load"(%x, %i, %k) : (!x, index, index) -> f32
    %term = "loop.term"(%a) : (f32) -> f32
    %next = arith.mulf %running, %term : f32
    vector.yield %next : f32
  }) {name = "C", axes = ["i", "k"], reduce = [8], init = 1.0 : f32} : () -> !y
  return %C : !y
}

// CHECK-LABEL: @explicit
// CHECK-NEXT: %[[N:.*]] = "loop.symbol"() {name = "n"} : () -> index
// CHECK: %[[OLD:.*]] = "loop.read"(%[[I:.*]]) : (index) -> f32
// CHECK-NEXT: "loop.write"(%[[OLD]], %[[I]])
// CHECK-NEXT: "loop.out_of_range"(%[[I]], %[[N]])
// CHECK: {loops = ["n"], name = "S"}
func.func @explicit(%x: !x) -> !y {
  %n = "loop.symbol"() {name = "n"} : () -> index
  %S = "loop.block"() ({
  ^bb0(%i: index):
    %old = "loop.read"(%i) : (index) -> f32
    "loop.write"(%old, %i) : (f32, index) -> ()
    "loop.out_of_range"(%i, %n) : (index, index) -> ()
    vector.yield
  }) {name = "S", loops = ["n"]} : () -> !y
  return %S : !y
}
