// RUN: tilewright-opt --simplify %s | FileCheck %s

!v = tensor<4xf32>
!s = tensor<f32>
!square = tensor<4x4xf32>

// CHECK-LABEL: @ops_that_do_nothing
// CHECK-NEXT: return %arg0
func.func @ops_that_do_nothing(%x: !v, %fill: !s, %empty: tensor<0xf32>) -> !v {
  %one = "graph.constant"() {value = dense<1.0> : !s} : () -> !s
  %zero = "graph.constant"() {value = dense<0.0> : !s} : () -> !s
  %0 = "graph.multiply"(%one, %x) : (!s, !v) -> !v
  %1 = "graph.subtract"(%0, %zero) : (!v, !s) -> !v
  %2 = "graph.cast"(%1) {dtype = "float32"} : (!v) -> !v
  %3 = "graph.slice"(%2) {starts = [0], sizes = [4], steps = [1]} : (!v) -> !v
  %4 = "graph.pad"(%3, %fill) {before = [0], after = [0]} : (!v, !s) -> !v
  %5 = "graph.concat"(%empty, %4) {axis = 0} : (tensor<0xf32>, !v) -> !v
  %6 = "graph.reshape"(%5) {shape = [2, 2]} : (!v) -> tensor<2x2xf32>
  %7 = "graph.reshape"(%6) {shape = [4]} : (tensor<2x2xf32>) -> !v
  return %7 : !v
}

// CHECK-LABEL: @ops_that_only_keep_the_type
// CHECK: graph.divide
// CHECK-NEXT: graph.add
// CHECK-NEXT: graph.slice
// CHECK-NEXT: graph.pad
// CHECK-NEXT: graph.broadcast_to
// CHECK-NEXT: graph.transpose
func.func @ops_that_only_keep_the_type(%x: !v) -> !square {
  %one = "graph.constant"() {value = dense<1.0> : !s} : () -> !s
  %zero = "graph.constant"() {value = dense<0.0> : !s} : () -> !s
  %0 = "graph.divide"(%one, %x) : (!s, !v) -> !v
  // Turns -0.0 into 0.0.
  %1 = "graph.add"(%0, %zero) : (!v, !s) -> !v
  %2 = "graph.slice"(%1) {starts = [3], sizes = [4], steps = [-1]} : (!v) -> !v
  %3 = "graph.pad"(%2, %one) {before = [1], after = [-1]} : (!v, !s) -> !v
  %4 = "graph.broadcast_to"(%3) {shape = [4, 4]} : (!v) -> !square
  %5 = "graph.transpose"(%4) {axes = [1, 0]} : (!square) -> !square
  return %5 : !square
}

// CHECK-LABEL: @transposes_compose
// CHECK-NEXT: "graph.transpose"(%arg0) {axes = [2, 1, 0]}
// CHECK-NEXT: return
func.func @transposes_compose(%x: tensor<2x3x4xf32>) -> tensor<4x3x2xf32> {
  %0 = "graph.transpose"(%x) {axes = [1, 2, 0]} : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %1 = "graph.transpose"(%0) {axes = [1, 0, 2]} : (tensor<3x4x2xf32>) -> tensor<4x3x2xf32>
  return %1 : tensor<4x3x2xf32>
}

// CHECK-LABEL: @merge_transpose_split
// CHECK-NEXT: "graph.transpose"(%arg0) {axes = [2, 0, 1]}
// CHECK-NEXT: return
func.func @merge_transpose_split(%x: tensor<2x3x4xf32>) -> tensor<4x2x3xf32> {
  %0 = "graph.reshape"(%x) {shape = [6, 4]} : (tensor<2x3x4xf32>) -> tensor<6x4xf32>
  %1 = "graph.transpose"(%0) {axes = [1, 0]} : (tensor<6x4xf32>) -> tensor<4x6xf32>
  %2 = "graph.reshape"(%1) {shape = [4, 2, 3]} : (tensor<4x6xf32>) -> tensor<4x2x3xf32>
  return %2 : tensor<4x2x3xf32>
}

// CHECK-LABEL: @powers
// CHECK: "graph.multiply"(%arg0, %arg0)
// CHECK-NEXT: graph.power
func.func @powers(%x: !v) -> !v {
  %two = "graph.constant"() {value = dense<2.0> : !s} : () -> !s
  %0 = "graph.power"(%x, %two) : (!v, !s) -> !v
  %1 = "graph.power"(%two, %0) : (!s, !v) -> !v
  return %1 : !v
}
