// RUN: tilewright-opt --fuse --split-input-file %s | FileCheck %s

!t = tensor<4x4xf32>

// CHECK-LABEL: @equal_layers
// CHECK-NEXT: %0 = call @fused_matmul_relu(%arg0, %arg1)
// CHECK-NEXT: %1 = call @fused_matmul_relu(%0, %arg1)
// CHECK: func.func private @fused_matmul_relu({{.*}} attributes {graph.kernel}
// CHECK-NOT: func.func private
func.func @equal_layers(%x: !t, %w: !t) -> !t {
  %0 = "graph.matmul"(%x, %w) : (!t, !t) -> !t
  %1 = "graph.relu"(%0) : (!t) -> !t
  %2 = "graph.matmul"(%1, %w) : (!t, !t) -> !t
  %3 = "graph.relu"(%2) : (!t) -> !t
  return %3 : !t
}

// -----

!t = tensor<4x4xf32>

// A product reads its operands many times: it takes in a transpose, but no arithmetic.
// CHECK-LABEL: @before_a_product
// CHECK-NEXT: %0 = call @fused_exp(%arg0)
// CHECK-NEXT: call @fused_transpose_matmul(
func.func @before_a_product(%x: !t) -> !t {
  %0 = "graph.exp"(%x) : (!t) -> !t
  %1 = "graph.transpose"(%x) {axes = [1, 0]} : (!t) -> !t
  %2 = "graph.matmul"(%0, %1) : (!t, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @around_a_reduction
// CHECK-NEXT: call @fused_tanh_softmax_log(%arg0)
// CHECK-NEXT: return
func.func @around_a_reduction(%x: !t) -> !t {
  %0 = "graph.tanh"(%x) : (!t) -> !t
  %1 = "graph.softmax"(%0) {axis = 1} : (!t) -> !t
  %2 = "graph.log"(%1) : (!t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @a_value_that_escapes
// CHECK-NEXT: %0 = call @fused_sin(%arg0)
// CHECK-NEXT: %1 = call @fused_cos(%0)
func.func @a_value_that_escapes(%x: !t) -> (!t, !t) {
  %0 = "graph.sin"(%x) : (!t) -> !t
  %1 = "graph.cos"(%0) : (!t) -> !t
  return %0, %1 : !t, !t
}

// A view is free, but an input that main returns has to be copied.
// CHECK-LABEL: @main
// CHECK-NEXT: %0 = call @fused_sqrt(%arg0)
// CHECK-NEXT: %1 = "graph.reshape"(%0)
// CHECK-NEXT: %2 = call @fused_broadcast_to(%arg0)
// CHECK-NEXT: return %1, %2
func.func @main(%x: !t) -> (tensor<16xf32>, !t) {
  %0 = "graph.sqrt"(%x) : (!t) -> !t
  %1 = "graph.reshape"(%0) {shape = [16]} : (!t) -> tensor<16xf32>
  return %1, %x : tensor<16xf32>, !t
}

// -----

!small = tensor<16x16xf32>
!panel = tensor<1x16x16xf32>
!large = tensor<256x256xf32>
!panels = tensor<16x256x16xf32>

// Each product reads a small transpose as it lies. A large one is copied first.
// CHECK-LABEL: @transposed_operands
// CHECK-NEXT: call @fused_transpose_matmul_packed(%arg0, %arg1)
// CHECK-NEXT: call @fused_transpose_matmul_packed(%arg0, %arg2)
// CHECK-NEXT: %[[COPY:.*]] = call @fused_transpose(%arg3)
// CHECK-NEXT: call @fused_matmul_packed(%[[COPY]], %arg4)
func.func @transposed_operands(%x: !small, %a: !panel, %b: !panel, %y: !large, %c: !panels)
    -> (!small, !small, !large) {
  %0 = "graph.transpose"(%x) {axes = [1, 0]} : (!small) -> !small
  %1 = "graph.matmul_packed"(%0, %a) {columns = "16"} : (!small, !panel) -> !small
  %2 = "graph.matmul_packed"(%0, %b) {columns = "16"} : (!small, !panel) -> !small
  %3 = "graph.transpose"(%y) {axes = [1, 0]} : (!large) -> !large
  %4 = "graph.matmul_packed"(%3, %c) {columns = "256"} : (!large, !panels) -> !large
  return %1, %2, %4 : !small, !small, !large
}

// -----

// A softmax would walk each of its rows several times, a cache line for each number.
// CHECK-LABEL: @transposed_rows
// CHECK-NEXT: %[[COPY:.*]] = call @fused_transpose(%arg0)
// CHECK-NEXT: call @fused_softmax(%[[COPY]])
func.func @transposed_rows(%x: tensor<64x32xf32>) -> tensor<32x64xf32> {
  %0 = "graph.transpose"(%x) {axes = [1, 0]} : (tensor<64x32xf32>) -> tensor<32x64xf32>
  %1 = "graph.softmax"(%0) {axis = 1} : (tensor<32x64xf32>) -> tensor<32x64xf32>
  return %1 : tensor<32x64xf32>
}
