// RUN: tilewright-opt --infer-type --split-input-file --verify-diagnostics %s | FileCheck %s

!x = tensor<?x4xf32, ["n"]>
!k = tensor<?x4xf32, ["k"]>
!open = tensor<*xf32>

// CHECK-LABEL: @main
// CHECK-SAME: -> tensor<?x4xf32, ["_s0"]>
// CHECK: "graph.call"{{.*}} -> tensor<?x4xf32, ["2*n"]>
// CHECK: "graph.exp"{{.*}} -> tensor<?x4xf32, ["2*n"]>
// CHECK-NOT: *x
func.func @main(%x: !x, %c: tensor<i1>) -> !open {
  %0 = builtin.unrealized_conversion_cast %x : !x to tuple<!x>
  %1 = "graph.call"(%0) {callee = @twice} : (tuple<!x>) -> !open
  %2 = "graph.if"(%c) ({
    %3 = "graph.exp"(%1) : (!open) -> !open
    vector.yield %3 : !open
  }, {
    vector.yield %x : !x
  }) : (tensor<i1>) -> !open
  return %2 : !open
}

// CHECK: @twice({{.*}}) -> tensor<?x4xf32, ["2*k"]>
// CHECK-NOT: *x
func.func private @twice(%x: !k) -> !open {
  %0 = "graph.concat"(%x, %x) {axis = 0} : (!k, !k) -> !open
  %1 = builtin.unrealized_conversion_cast %0 : !open to tuple<!open>
  %2 = "graph.get"(%1) {index = 0} : (tuple<!open>) -> !open
  return %2 : !open
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %0 = "graph.exp"(%x) : (tensor<2x3xf32>) -> tensor<*xf32>
  // expected-error @below {{can't multiply (2, 3) by (2, 3)}}
  %1 = "graph.matmul"(%0, %0) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{graph.exp gives float32(2) here, not tensor<*xf64>}}
  %0 = "graph.exp"(%x) : (tensor<2xf32>) -> tensor<*xf64>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{doesn't follow from its operands: write it out}}
  %0 = "graph.match_shape"(%x) : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<*xf32>) {
  // expected-error @below {{expected a ranked tensor}}
  %0 = "graph.exp"(%x) : (tensor<*xf32>) -> tensor<*xf32>
  return
}

// -----

// expected-error @below {{@f calls itself, so write its result type}}
func.func @f(%t: tuple<>) -> tensor<*xf32> {
  %0 = "graph.call"(%t) {callee = @f} : (tuple<>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
