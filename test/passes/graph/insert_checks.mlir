// RUN: tilewright-opt --insert-checks --split-input-file --verify-diagnostics %s | FileCheck %s

!n = tensor<?xf32, ["n"]>
!m = tensor<?xf32, ["m"]>

// CHECK-LABEL: @once_for_two_ops
// CHECK-NEXT: "graph.require"() {left = "n", relation = "==", right = "m"}
// CHECK-NEXT: graph.add
// CHECK-NEXT: graph.multiply
func.func @once_for_two_ops(%x: !n, %y: !m) -> (!m, !m) {
  %0 = "graph.add"(%x, %y) : (!n, !m) -> !m
  %1 = "graph.multiply"(%x, %y) : (!n, !m) -> !m
  return %0, %1 : !m, !m
}

// CHECK-LABEL: @proved_or_dead
// CHECK-NEXT: graph.add
// CHECK-NEXT: return
func.func @proved_or_dead(%x: !n, %y: !m) -> !n {
  %dead = "graph.add"(%x, %y) : (!n, !m) -> !m
  %0 = "graph.add"(%x, %x) : (!n, !n) -> !n
  return %0 : !n
}

// CHECK-LABEL: @indices
// CHECK-NEXT: "graph.check_indices"(%arg1) {extents = ["n"]}
// CHECK-NEXT: graph.take
func.func @indices(%x: !n, %i: tensor<2xi32>) -> tensor<2xf32> {
  %0 = "graph.take"(%x, %i) {axis = 0} : (!n, tensor<2xi32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @constant_indices
// CHECK-NEXT: graph.constant
// CHECK-NEXT: graph.take
func.func @constant_indices(%x: tensor<4xf32>) -> tensor<2xf32> {
  %i = "graph.constant"() {value = dense<[-4, 3]> : tensor<2xi64>} : () -> tensor<2xi64>
  %0 = "graph.take"(%x, %i) {axis = 0} : (tensor<4xf32>, tensor<2xi64>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @constant_index_out_of_range(%x: tensor<4xf32>) -> tensor<f32> {
  %i = "graph.constant"() {value = dense<4> : tensor<i64>} : () -> tensor<i64>
  // expected-error @below {{index 4 is out of range}}
  %0 = "graph.take"(%x, %i) {axis = 0} : (tensor<4xf32>, tensor<i64>) -> tensor<f32>
  return %0 : tensor<f32>
}
