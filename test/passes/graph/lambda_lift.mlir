// RUN: tilewright-opt --lambda-lift --split-input-file %s | FileCheck %s

// A value is captured, and a constant is copied in.
// CHECK-LABEL: @local
// CHECK-NEXT: %0 = builtin.unrealized_conversion_cast %arg0
// CHECK-NEXT: "graph.closure"(%0) {callee = @local.closure}
// CHECK: func.func private @local.closure
// CHECK-NEXT: %0 = "graph.get"(%arg1)
// CHECK-NEXT: %1 = "graph.constant"
// CHECK-NEXT: "graph.ewise_fma"(%arg2, %1, %0)
!t = tensor<4xf32>
!fn = (!t) -> !t
func.func @local(%x: !t) -> !fn {
  %two = "graph.constant"() {value = dense<2.0> : !t} : () -> !t
  %0 = "graph.lambda"() ({
  ^bb0(%self: !fn, %y: !t):
    %sum = "graph.ewise_fma"(%y, %two, %x) : (!t, !t, !t) -> !t
    vector.yield %sum : !t
  }) : () -> !fn
  return %0 : !fn
}

// -----

// A size that no captured value has travels as a shape.
// CHECK-LABEL: @choice
// CHECK-NEXT: "graph.shape"() : () -> !graph.shape<["n"]>
// CHECK: "graph.branch"(%arg0, %1) {otherwise = @choice.otherwise, then = @choice.then}
// CHECK: func.func private @choice.then(%arg0: tensor<i64>, %arg1: !graph.shape<["n"]>)
// CHECK-NEXT: graph.size_value
!int = tensor<i64>
func.func @choice(%c: tensor<i1>, %k: !int, %x: tensor<?xf32, ["n"]>) -> !int {
  %0 = "graph.if"(%c) ({
    %n = "graph.size_value"() {value = "n"} : () -> !int
    vector.yield %n : !int
  }, {
    vector.yield %k : !int
  }) : (tensor<i1>) -> !int
  return %0 : !int
}

// -----

// CHECK-LABEL: @grow
// CHECK: "graph.call"(%0) {callee = @grow.loop}
// CHECK: func.func private @grow.loop
// CHECK-NEXT: graph.less
// CHECK: graph.branch
// CHECK: func.func private @grow.then
// CHECK-NEXT: graph.exp
// CHECK: %[[AGAIN:.*]] = "graph.call"({{.*}}) {callee = @grow.loop}
// CHECK-NEXT: return %[[AGAIN]]
!f = tensor<f32>
func.func @grow(%x: !f, %limit: !f) -> !f {
  %0 = "graph.while"(%x) ({
  ^bb0(%state: !f):
    %go = "graph.less"(%state, %limit) : (!f, !f) -> tensor<i1>
    vector.yield %go : tensor<i1>
  }, {
  ^bb0(%state: !f):
    %next = "graph.exp"(%state) : (!f) -> !f
    vector.yield %next : !f
  }) : (!f) -> !f
  return %0 : !f
}
