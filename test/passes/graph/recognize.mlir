// RUN: tilewright-opt --recognize %s | FileCheck %s

!x = tensor<?x8xf32, ["n"]>
!row = tensor<8xf32>
!column = tensor<?x1xf32, ["n"]>
!s = tensor<f32>

// CHECK-LABEL: @gelu
// CHECK-NEXT: %0 = "graph.gelu"(%arg0)
// CHECK-NEXT: return %0
func.func @gelu(%x: !x) -> !x {
  %root = "graph.constant"() {value = dense<1.41421356> : !s} : () -> !s
  %one = "graph.constant"() {value = dense<1.0> : !s} : () -> !s
  %half = "graph.constant"() {value = dense<0.5> : !s} : () -> !s
  %0 = "graph.divide"(%x, %root) : (!x, !s) -> !x
  %1 = "graph.erf"(%0) : (!x) -> !x
  %2 = "graph.add"(%1, %one) : (!x, !s) -> !x
  %3 = "graph.multiply"(%x, %2) : (!x, !x) -> !x
  %4 = "graph.multiply"(%3, %half) : (!x, !s) -> !x
  return %4 : !x
}

// CHECK-LABEL: @another_scale
// CHECK-NOT: graph.gelu
// CHECK: graph.erf
func.func @another_scale(%x: !x) -> !x {
  %root = "graph.constant"() {value = dense<1.4142> : !s} : () -> !s
  %one = "graph.constant"() {value = dense<1.0> : !s} : () -> !s
  %half = "graph.constant"() {value = dense<0.5> : !s} : () -> !s
  %0 = "graph.divide"(%x, %root) : (!x, !s) -> !x
  %1 = "graph.erf"(%0) : (!x) -> !x
  %2 = "graph.add"(%1, %one) : (!x, !s) -> !x
  %3 = "graph.multiply"(%x, %2) : (!x, !x) -> !x
  %4 = "graph.multiply"(%3, %half) : (!x, !s) -> !x
  return %4 : !x
}

// CHECK-LABEL: @layer_norm
// CHECK-NEXT: %0 = "graph.layer_norm"(%arg0, %arg1, %arg2) {epsilon = 2.500000e-01 : f64}
// CHECK-NEXT: return %0
func.func @layer_norm(%x: !x, %scale: !row, %bias: !row) -> !x {
  %epsilon = "graph.constant"() {value = dense<0.25> : !s} : () -> !s
  %0 = "graph.reduce_mean"(%x) {axes = [1]} : (!x) -> !column
  %1 = "graph.subtract"(%x, %0) : (!x, !column) -> !x
  %2 = "graph.multiply"(%1, %1) : (!x, !x) -> !x
  %3 = "graph.reduce_mean"(%2) {axes = [1]} : (!x) -> !column
  %4 = "graph.add"(%3, %epsilon) : (!column, !s) -> !column
  %5 = "graph.sqrt"(%4) : (!column) -> !column
  %6 = "graph.divide"(%1, %5) : (!x, !column) -> !x
  %7 = "graph.multiply"(%6, %scale) : (!x, !row) -> !x
  %8 = "graph.add"(%7, %bias) : (!x, !row) -> !x
  return %8 : !x
}

// CHECK-LABEL: @given_statistics
// CHECK-NEXT: graph.subtract
// CHECK-NEXT: graph.sqrt
// CHECK-NEXT: graph.divide
func.func @given_statistics(%x: !x, %mean: !column, %variance: !column) -> !x {
  %0 = "graph.subtract"(%x, %mean) : (!x, !column) -> !x
  %1 = "graph.sqrt"(%variance) : (!column) -> !column
  %2 = "graph.divide"(%0, %1) : (!x, !column) -> !x
  return %2 : !x
}
